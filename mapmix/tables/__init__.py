"""Tables as people save them: from a file to rows of cells, a header, numbers and their roles."""
