"""The Fit, its DataTree, the verdict, and saving."""
