"""Runs along a time axis: tracks, lanes, the pipeline's schedule and the SRAM map."""
