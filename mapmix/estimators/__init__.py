"""The scikit-learn estimators: thin front doors to the library."""
