"""Lists of kernel calls that run with no Python between them."""
