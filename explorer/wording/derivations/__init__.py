"""How each figure was reached, term by term."""
