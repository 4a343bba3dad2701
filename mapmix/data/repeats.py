"""Rows that repeat. Copies are no evidence of a cluster, but ties that come of rounding are.

``copied_from`` finds the single rows that were entered again, which a sampler counts once.
``times_copied`` finds whether the table as a whole was, for counting its rows in a penalty.
"""

import numpy as np

from mapmix.arrays import Floats, Ints
from mapmix.data.scales import column_scales

_LEAST_COPYING = 1.5  # a bootstrap sample has 1.58 copies of each row in it
_ROWS_TO_TELL, _ROWS_TO_ASK = 20, 2000


def equal_rows(values: Floats) -> tuple[Ints, Ints]:
    """An order that sorts the rows, stably, and where each run of equal rows starts in it."""
    order = np.argsort(values[:, 0])
    if (np.diff(values[order, 0]) > 0).all():
        return order, np.arange(len(order))
    order = np.lexsort(values.T[::-1])
    rows = values[order]
    same = (rows[1:] == rows[:-1]) | (np.isnan(rows[1:]) & np.isnan(rows[:-1]))
    return order, np.flatnonzero(np.append(True, ~same.all(axis=1)))


def copied_from(X: Floats, least: float) -> Ints:
    """For each row, the first equal one if it is a copy, or else itself.

    On a grid, equal rows are natural and have neighbours, so a row counts at most once more than
    all its neighbours together. Fewer than ``least`` copies in all are not reported.
    """
    source, (order, starts) = np.arange(len(X)), equal_rows(X)
    if len(X) - len(starts) < max(least, 1):
        return source
    from scipy.spatial import KDTree

    scales, counts = column_scales(X), np.diff(starts, append=len(order))
    in_steps, repeated, allowed = (
        scales.standardise(X) / scales.step,
        counts > 1,
        np.ones(len(counts)),
    )
    rows = in_steps[order[starts[repeated]]]
    near = KDTree(in_steps).query_ball_point(rows, 1.5, p=np.inf, return_length=True)
    allowed[repeated] += near - counts[repeated]
    firsts = np.repeat(starts, counts)
    is_copy = source - firsts >= np.repeat(allowed, counts)
    if is_copy.sum() >= least:
        source[order[is_copy]] = order[firsts[is_copy]]
    return source


def times_copied(X: Floats, counts: Floats) -> float:
    """How many times over the rows were copied, as in a bootstrap sample; 1 if they were not.

    Rounding ties rows where they are dense. A lone row, with no other at the adjacent values, is
    tied only by copying, so the lone rows' counts tell.
    """
    if X.shape[1] == 0:
        return 1.0
    order, starts = equal_rows(X)
    X, counts = X[order[starts]], np.add.reduceat(counts[order], starts)
    if len(X) < _ROWS_TO_TELL or counts.mean() < _LEAST_COPYING:
        return 1.0
    from scipy.spatial import KDTree

    ranks = np.column_stack([np.unique(column, return_inverse=True)[1] for column in X.T])
    some = slice(None, None, 1 + len(X) // _ROWS_TO_ASK)
    gaps = KDTree(ranks).query(ranks[some], [2], p=np.inf, distance_upper_bound=1.5)[0][:, 0]
    lone = counts[some][np.isinf(gaps)]
    if len(lone) < max(_ROWS_TO_TELL / 2, len(gaps) / 4) or lone.mean() < _LEAST_COPYING:
        return float(np.gcd.reduce(counts.astype(np.int64)))
    # Uneven copying leaves less evidence than even, but a few piles of rows are not copying.
    uneven = design_effect(np.minimum(lone, np.quantile(lone, 0.95)))
    return max(float(min(lone.mean(), counts.mean())), uneven)


def design_effect(weights: Floats) -> float:
    """The weight that is worth one independent row, by Kish's formula: sum w^2 / sum w."""
    return float(weights @ (weights / weights.sum()))
