"""Read and check a chip file; lay the chip out as nodes, links and resources."""
