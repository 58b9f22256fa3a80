"""A variant of a chip, held against its baseline."""
