"""Rewrite any model's layers: for several chips, for training, for serving, or for a prompt in chunks."""
