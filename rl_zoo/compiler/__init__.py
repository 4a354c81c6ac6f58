"""From torch code to a program of the engine: record, fuse, lower and verify. It knows no algorithm."""
