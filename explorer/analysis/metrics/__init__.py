"""A run's, a chip's and a model's figures, as the JSON gives them."""
