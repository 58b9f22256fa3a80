"""One run over many values: its axes, its workers and cache, and what its points say."""
