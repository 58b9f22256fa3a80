"""Decide which tensors stay in SRAM, and where in it they lie."""
