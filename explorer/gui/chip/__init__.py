"""The view of the chip, and of the system round it."""
