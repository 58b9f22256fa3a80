"""The parts that transformers and their hybrids are built from."""
