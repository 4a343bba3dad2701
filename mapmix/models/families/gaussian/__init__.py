"""The Normal families."""
