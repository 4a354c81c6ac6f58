"""What is particular to each kind of env."""
