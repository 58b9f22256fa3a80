"""Recommendation models and their embedding tables."""
