"""SB3's networks and batches as the kernels see them."""
