"""Whether intervals and selections are right, where the truth is known or the case is hard."""
