"""The probability of the data under a model, with the partition summed out."""
