"""Rows that repeat. Copies are no evidence of a cluster, but ties that come of rounding are.

``without_copies`` finds the single rows that were entered again, for learning a prior.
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


def without_copies(features: Floats) -> Ints:
    """The rows to learn from: all but the repeats of a row that rounding cannot explain.

    A row entered twice would teach that clusters can be points. On a grid, though, equal rows are
    natural and have neighbours, so a row counts at most once more than all its neighbours together.
    """
    scales = column_scales(features)
    if (scales.ties == 1).any():
        return np.arange(len(features))
    from scipy.spatial import KDTree

    in_steps = scales.standardise(features) / np.sqrt(4 * scales.least_variance)
    order, starts = equal_rows(in_steps)
    counts = np.diff(starts, append=len(order))
    repeated, allowed = counts > 1, np.ones(len(counts))
    rows = in_steps[order[starts[repeated]]]
    near = KDTree(in_steps).query_ball_point(rows, 1.5, p=np.inf, return_length=True)
    allowed[repeated] += near - counts[repeated]
    earlier_copies = np.arange(len(order)) - np.repeat(starts, counts)
    return np.sort(order[earlier_copies < np.repeat(allowed, counts)])


def times_copied(weights: Floats, n_levels: Floats) -> float:
    """The distinct rows' mean weight if they repeat by copying, as in a bootstrap sample; else 1.

    Rounding ties far more cells than rows, which leaves each column with few distinct values.
    """
    untied_columns = (n_levels > 0.8 * len(weights)).sum()
    copied = len(weights) >= 20 and untied_columns >= 2 and weights.mean() >= 1.5
    return float(weights.mean()) if copied else 1.0
