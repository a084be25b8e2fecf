"""Scores on real tables beside the peers', and time and memory."""
