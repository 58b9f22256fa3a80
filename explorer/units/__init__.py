"""Quantities and number formats: read as people type them, and written for display."""
