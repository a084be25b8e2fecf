"""Short NumPyro models to read, run and copy. They are not installed."""
