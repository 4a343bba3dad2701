"""Which models to fit and from where: the number of components, the blocks, and the starts."""
