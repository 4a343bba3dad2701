"""What to say about a fit: a dozen lines for the terminal, and an HTML page to hand over."""
