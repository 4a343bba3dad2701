"""Each column's location, scale and resolution, from which the Normal priors are learned.

Rounded values tie, and a Gaussian can reward a tie without limit by shrinking onto it. The floors
here keep the density of a cluster of tied rows below 1 / h, for a column rounded in steps of h.
"""

from dataclasses import dataclass

import numpy as np

from mapmix.arrays import Floats, Ints
from mapmix.data.table import LARGEST_VALUE


@dataclass(frozen=True, eq=False)
class ColumnScales:
    """The floors are in standardised units, (x - centre) / spread."""

    centre: Floats  # a winsorised mean
    spread: Floats  # a winsorised standard deviation
    least_variance: Floats  # (h / 2)^2
    ties: Floats  # the most rows that share a value

    @property
    def least_squares(self) -> Floats:
        """What rounding hides from the largest set of ties: h^2 / 12 a row."""
        return self.ties * self.least_variance / 3

    def standardise(self, X: Floats) -> Floats:
        return (X - self.centre) / self.spread

    def typical_variance(self, squares: Floats, freedom: Floats) -> Floats:
        """The geometric mean of the clusters' variances, from (cluster, column) sums of squares.

        The whole table's variance, 1, counts as one more row, and so serves when there are none.
        """
        variances = squares / np.maximum(freedom, 1)[:, None] + self.least_variance + 1e-12
        return np.asarray(np.exp(freedom @ np.log(variances) / (freedom.sum() + 1)))


def column_scales(X: Floats) -> ColumnScales:
    return ColumnScales(*np.array([_one_column(column) for column in X.T]).T)


def _one_column(column: Floats) -> tuple[float, float, float, float]:
    values, counts = np.unique(column, return_counts=True)
    # Any scale serves a constant, as long as it survives beside the value.
    centre, spread, step = values[0], max(abs(values[0]), 1.0), 1.0
    if 0 < (extent := values[-1] - values[0]) < 1 / LARGEST_VALUE:
        raise ValueError(f"a column varies by only {extent:.3g}, too little to square; rescale it")
    if extent > 0:
        # Trimming distinct values, not rows, leaves some spread however many rows are tied.
        trimmed = min(-(-len(values) // 50), (len(values) - 2) // 2)
        offsets = np.clip(column, values[trimmed], values[-1 - trimmed]) - values[trimmed]
        centre, spread = values[trimmed] + offsets.mean(), offsets.std()
        step = _usual_step(values, counts) / spread
    return centre, spread, step**2 / 4, float(counts.max())


def _usual_step(values: Floats, counts: Ints) -> float:
    """The median gap between values. A few untied ones, such as imputations, do not hide a grid."""
    tied = counts > 1
    if tied.sum() > 1 and counts[tied].sum() > counts.sum() / 2:
        values = values[tied]
    gaps = np.diff(values)
    return float(np.partition(gaps, (len(gaps) - 1) // 2)[(len(gaps) - 1) // 2])
