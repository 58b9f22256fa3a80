"""Chip Explorer. Its public surface is the `chip-explorer` command, its JSON and its file formats."""

__all__: list[str] = []
