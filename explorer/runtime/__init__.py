"""How work is run, whatever it is: caches, garbage collection, waiting and worker processes."""
