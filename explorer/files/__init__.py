"""Read users' files as people save them, and write files whole or not at all."""
