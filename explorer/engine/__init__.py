"""Run a program on a machine's resources and return a read-only trace. Knows no model."""
