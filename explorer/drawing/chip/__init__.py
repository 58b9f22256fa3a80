"""A chip at an instant, from the whole die down to one matrix unit."""
