"""Questions about a run's trace: the state at an instant, curves over time and single tasks."""
