"""Block-diagonal Gaussian mixtures, fitted by EM and selected by BIC.

fit        the way in: it reads the settings, scales the table, searches, and reports a result
given      the same result, from stated parameters
search/    which models to fit, from where, and whether with noise
problem    one run of EM on the scaled table, scored as selection says
chunked    the same run, with each E-step summed over a table's chunks
pool       the rows of a long table that starts are made from
selection  BIC, and each departure from it
steps/     the compiled E and M steps
"""
