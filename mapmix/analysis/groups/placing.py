"""Each row's probability of each group, for the fitted rows and for new ones alike.

In a draw, a row falls in a cluster as the model says. A cluster that straddles several pieces is
divided among them by Bayes' rule, so

    P(piece a | x) = mean over draws of  sum_c P(c | x) n_ac f_a(x) / sum_b n_bc f_b(x)

where n_ac rows of piece a are in cluster c, and f_a is the density of piece a. A cluster of
background rows is in no piece, and so passes each of its rows to the nearest.

Where groups overlap, each one's clusters hold a few of the other's rows. That is the doubt itself,
and dividing those clusters would remove it, so such rows do not count in n_ac.
"""

import numpy as np

from mapmix.analysis.groups.pieces import cross_table
from mapmix.analysis.groups.sources import Source
from mapmix.arrays import Floats, Ints

_STRAY_COUNT = 1e-3  # added to every n_ac
_NEGLIGIBLE = -300.0  # a log share; products of lower ones would be slow subnormal numbers
_A_FEW = 0.2  # of the cluster's rows, and of the group's


def group_probabilities(source: Source, pieces: Ints, groups: Ints, rows: Floats) -> Floats:
    """(row, group), where ``groups`` gives the group of each piece."""
    if groups.max() == 0 or len(rows) == 0:
        return np.ones((len(rows), groups.max() + 1))
    densities = as_shares(source.piece_terms(pieces, rows))
    total, in_group = np.zeros_like(densities), np.eye(groups.max() + 1)[groups]
    for labels, terms in source.cluster_terms(rows):
        counts = cross_table(pieces + 1, labels, terms.shape[1])[1:]
        held = in_group.T @ counts  # (group, cluster)
        crossed = held < _A_FEW * np.minimum(held.sum(axis=0), held.sum(axis=1, keepdims=True))
        kept = np.where(crossed[groups], 0, counts) + _STRAY_COUNT
        shares = as_shares(terms).T
        shares /= kept.T @ densities.T
        total += (kept @ shares).T
    by_group = (total * densities) @ in_group
    return np.asarray(by_group / by_group.sum(axis=1, keepdims=True))


def as_shares(log_terms: Floats) -> Floats:
    """A row too remote for any density to be told from 0 is shared equally."""
    # In place, with the rows running fastest: on a long table, fresh memory costs more than sums.
    terms = np.fmax(log_terms, -1e300, order="F")
    terms -= terms.max(axis=1, keepdims=True)
    np.exp(terms, out=terms, where=terms > _NEGLIGIBLE)
    np.maximum(terms, 0, out=terms)
    terms /= terms.sum(axis=1, keepdims=True)
    return np.asarray(terms)
