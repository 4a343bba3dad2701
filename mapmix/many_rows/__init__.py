"""Tables too long to model row by row, in memory or across machines.

subset    the rows on which the posterior is sampled: a random sample, and more of any rare group
placing   any row's group, from a fit to such a subset
result    every row labelled where it lies
sampled   those three in turn, for ``mm.cluster``
summed    the same result for EM, which fits every row and needs a subset only to describe them
"""
