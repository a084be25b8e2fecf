"""The Fit, its DataTree, and saving."""
