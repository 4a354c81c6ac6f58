"""Collecting experience through programs, in place of SB3's loops, while none of the user's callbacks looks on."""
