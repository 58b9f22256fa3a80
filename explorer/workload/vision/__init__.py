"""Convolutions, and the image classifiers built from them."""
