"""A partition in compiled form, and the greedy moves on it. Samplers and searches share these."""
