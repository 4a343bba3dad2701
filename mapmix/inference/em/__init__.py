"""Block-diagonal Gaussian mixtures, fitted by EM and selected by BIC.

One fit:     rows -> expectation (with missing, pooled) <-> maximisation, looped in iterate.
The search:  starts and block_search feed refine (one K) and search (all K); fit is the way in.
"""
