"""Markov chains over partitions, hyperparameters and missing cells."""
