"""Finding agents' logs and reading them into one neutral form."""
