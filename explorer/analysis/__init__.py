"""Read a run's traces: totals, bottlenecks, curves over time, and the state at an instant."""
