"""One module per command. Each parses, calls and prints, and imports torch only once its flags are read."""
