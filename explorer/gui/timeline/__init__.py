"""The timeline, and the plots that follow it."""
