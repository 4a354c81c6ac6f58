"""Config, run folders, errors and saved state: what every other package builds on."""
