"""What is worked out from a run. Numbers only: their sentences are in `explorer.wording`."""
