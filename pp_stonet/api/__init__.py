"""The functions that fit a table or a user's model."""
