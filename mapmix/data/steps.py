"""How finely a column was recorded."""

import numpy as np

from mapmix.arrays import Floats


def recording_step(column: Floats) -> float:
    """The least gap between a column's values, or 0 if it has only one. NaN cells are ignored.

    Where most values are tied, a stray one between two others says nothing about the step, which
    is then the lower quartile of the gaps between tied values.

    >>> recording_step(np.array([1, 1, 1, 1.5, 1.5, 1.52, 2, 2, 2]))
    0.5
    """
    values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    between_ties = np.sort(np.diff(values[counts > 1]))
    if 2 * len(values) <= counts.sum() and len(between_ties) > 1:
        return float(between_ties[len(between_ties) // 4])
    return float(np.diff(values).min()) if len(values) > 1 else 0.0
