"""Chains over all the weights, started from the sparse estimates."""
