"""Layers and action distributions."""
