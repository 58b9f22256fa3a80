"""What limits a run, and what would help most."""
