"""What the reports say, apart from how they are laid out."""
