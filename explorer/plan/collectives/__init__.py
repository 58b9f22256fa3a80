"""Collective algorithms, and their traffic over the links between chips."""
