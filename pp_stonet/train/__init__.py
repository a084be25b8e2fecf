"""Sparse estimates by stochastic approximation."""
