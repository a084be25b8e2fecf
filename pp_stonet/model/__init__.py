"""The generative model: the StoNet block, its priors, response families, and how to run them."""
