"""Several runs side by side, on one footing, with the causes of their difference."""
