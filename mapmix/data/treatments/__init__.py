"""How each column is treated when no family is named.

``kinds`` tells what a column is, ``scales`` puts its numbers on a scale where a cluster can be
Gaussian, and ``plan`` holds those choices for a table and applies them to any rows.
"""
