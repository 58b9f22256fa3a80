"""A model as a graph of operators, and how to find one by name."""
