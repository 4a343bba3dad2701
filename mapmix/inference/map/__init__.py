"""The most probable partition: a local search, and in ``exact`` the proofs."""
