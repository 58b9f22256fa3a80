"""Cut a kernel into blocks: the space to search, and the user's pins."""
