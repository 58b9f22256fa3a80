"""The Tiling panel."""
