"""Share a model among chips: the plans that are possible, their estimates, and the search over them."""
