"""A chip: its description, its floorplan and resources, and the system that many of them make."""
