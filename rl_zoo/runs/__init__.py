"""Run folders: their paths and records, finding them, and the files that they depend on."""
