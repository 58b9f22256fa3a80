"""The list of layers and operators."""
