"""Everything that fits or refits."""
