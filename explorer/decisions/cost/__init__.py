"""What a system costs to buy and to run."""
