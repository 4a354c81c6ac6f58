"""From YAML, Python files and flags to a RunConfig."""
