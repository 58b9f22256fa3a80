"""A system of chips at an instant."""
