"""Run a plan on the engine: each kernel, their schedule, the pipeline and the power cap."""
