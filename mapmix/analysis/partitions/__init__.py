"""Summaries of draws of a partition, from any sampler."""
