"""From a table and formulas to a model with every choice made, and how its results are named."""
