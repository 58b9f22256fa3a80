"""The panels that need one file each."""
