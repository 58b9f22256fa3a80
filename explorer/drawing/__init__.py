"""Paint on a QPainter, for the window and for reports alike."""
