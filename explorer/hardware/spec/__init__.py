"""Read chip files and `--set` into checked figures: the keys, their layering and their defaults."""
