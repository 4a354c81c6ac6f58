"""Envs that step many sub-envs or agents in one call, and the vector env that adapts them."""
