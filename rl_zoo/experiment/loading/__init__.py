"""Reading and writing model zips."""
