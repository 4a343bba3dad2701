"""How the hot loops are compiled. Nothing here is statistics."""
