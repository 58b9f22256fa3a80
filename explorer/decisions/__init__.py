"""Help to choose: compare chips, sweep a run, change a chip and price it."""
