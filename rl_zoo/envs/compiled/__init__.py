"""Envs whose steps are numba functions over a state array."""
