"""Migrations of saved fits, and the retired parts of models that only old files need."""
