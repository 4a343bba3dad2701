"""Each column's location, scale and resolution, which place the Normal hyperpriors."""

from dataclasses import dataclass

import numpy as np

from mapmix.arrays import Floats
from mapmix.data.intervals import recording_step
from mapmix.data.table import LARGEST_VALUE

_FINEST_STEP = 1e-6  # of a column's spread; finer differences are lost in a covariance matrix


@dataclass(frozen=True, eq=False)
class ColumnScales:
    centre: Floats  # a winsorised mean
    spread: Floats  # a winsorised standard deviation
    step: Floats  # of recording, in spreads
    ties: Floats  # the most rows that share a value

    @property
    def floor(self) -> Floats:
        """The least variance, in spreads squared, that is worth having.

        A Gaussian can reward a tie without limit by shrinking onto it. At h^2 / (2 pi), for a step
        h, its density reaches 1 / h and so gives the tied value a probability of 1.
        """
        return self.step**2 / (2 * np.pi)

    def standardise(self, X: Floats) -> Floats:
        return (X - self.centre) / self.spread


def column_scales(X: Floats) -> ColumnScales:
    """Missing cells play no part."""
    return ColumnScales(*np.array([_one_column(column[~np.isnan(column)]) for column in X.T]).T)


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
        step = max(recording_step(column) / spread, _FINEST_STEP)
    return centre, spread, step, float(counts.max())
