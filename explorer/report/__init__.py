"""Exports: choose a writer by a file's ending, and frame what it shows."""
