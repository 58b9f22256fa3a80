"""Decide parallelism, placement and tilings; lower them to programs; try them on the engine."""
