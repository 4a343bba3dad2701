"""Whether clusters have the geometry of a MAP partition."""
