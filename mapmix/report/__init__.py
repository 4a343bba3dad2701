"""What the command line says about a fit: a few facts for the terminal, and an HTML page."""
