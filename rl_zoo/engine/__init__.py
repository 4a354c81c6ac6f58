"""Numeric kernels compiled by numba. Nothing here imports SB3."""
