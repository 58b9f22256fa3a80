"""Models as graphs of operators: presets, single operators, and a reader for each file format."""
