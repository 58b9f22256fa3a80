"""Turn a tiled kernel or an exchange into a program for the engine."""
