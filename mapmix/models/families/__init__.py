"""The families of clusters: a file for each, with its kernel."""
