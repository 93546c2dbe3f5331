"""What users write: settings and eval declarations."""
