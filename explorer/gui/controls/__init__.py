"""The bars that choose the run, and the transport that plays it."""
