"""How far a result can be trusted: what was measured on its chip, and the range where nothing was."""
