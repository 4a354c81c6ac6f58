"""One run, from its settings to its saved agent."""
