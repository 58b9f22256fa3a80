"""Thin commands. Qt is imported only to draw."""
