"""Fused loops: a chain of elementwise operations, with a reduction at its end, as one piece of machine code."""
