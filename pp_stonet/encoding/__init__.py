"""From a frame's columns to the arrays that a model takes, and back to the user's units."""
