"""Stepping a vector env many times in a row, with a program between the steps."""
