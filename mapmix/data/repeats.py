"""Rows that repeat. Copies are no evidence of a cluster, but ties that come of rounding are.

``copied_from`` finds the single rows that were entered again, which a sampler counts once.
``times_copied`` finds whether the table as a whole was, for counting its rows in a penalty.
"""

import numpy as np

from mapmix.arrays import Floats, Ints
from mapmix.data.scales import column_scales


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


def times_copied(weights: Floats, n_levels: Floats) -> float:
    """The distinct rows' mean weight if they repeat by copying, as in a bootstrap sample; else 1.

    Rounding ties far more cells than rows, which leaves each column with few distinct values.
    """
    untied_columns = (n_levels > 0.8 * len(weights)).sum()
    copied = len(weights) >= 20 and untied_columns >= 2 and weights.mean() >= 1.5
    return float(weights.mean()) if copied else 1.0
