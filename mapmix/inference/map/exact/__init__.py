"""The MAP partition with a proof: recursions over subsets or intervals, and column generation."""
