"""Rewrite a forward graph: for training, for serving, in chunks, or for the gather-based GEMM."""
