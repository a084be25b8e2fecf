"""NumPyro kernels that join pure steps with their adaptation. A `Chain` is what a fit saves."""
