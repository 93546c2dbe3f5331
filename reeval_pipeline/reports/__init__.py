"""What people and their scripts read."""
