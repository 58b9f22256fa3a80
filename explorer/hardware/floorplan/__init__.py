"""Lay a chip out as nodes and wires, which the engine routes over and the window draws."""
