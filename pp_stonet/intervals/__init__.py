"""Intervals from the posterior and from Eve's law."""
