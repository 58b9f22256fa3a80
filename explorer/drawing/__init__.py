"""Paint a chip, a timeline or a tiling at a given time, on any QPainter."""
