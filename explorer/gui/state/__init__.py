"""What the views share and listen to. Knows no Qt."""
