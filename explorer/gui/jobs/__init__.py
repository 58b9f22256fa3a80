"""Work that is done off the GUI thread. All of it is a `Job` on a `Worker`; the other modules say what runs when."""
