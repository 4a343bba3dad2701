"""Results on disk: described as plain data, and written whole or not at all."""
