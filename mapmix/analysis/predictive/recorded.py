"""Between the working scale that a model sees and the values that a user records."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mapmix.arrays import Floats, Ints
from mapmix.data.prepared import PreparedTable
from mapmix.models.algebra import cluster_rows

_FEWEST_POINTS, _POINTS_IN_ALL = 4, 16_000  # so that many rows cost little more than a few


@dataclass(frozen=True, eq=False)
class WorkingPoints:
    """Points of the working scale, over which a weighted mean gives each recorded row's density.

    A row that stands for a range gets a Latin hypercube of them, the same for every row.
    """

    points: Floats  # (point x row, column)
    log_weights: Floats  # (point, row)

    @classmethod
    def of(cls, data: PreparedTable, rows: Floats, count: int) -> WorkingPoints:
        if not (treatments := data.rescaling):
            return cls(rows, np.zeros((1, len(rows))))
        low, high = (treatments.working(rows, end)[0] for end in (0.25, 0.75))
        if np.array_equal(low, high, equal_nan=True):
            count = 1
        count = min(count, max(_FEWEST_POINTS, _POINTS_IN_ALL // len(rows)))
        strata = np.tile((np.arange(count) + 0.5) / count, (rows.shape[1], 1))
        places = np.random.default_rng(0).permuted(strata, axis=1).T.repeat(len(rows), axis=0)
        points, log_weights = treatments.working(np.tile(rows, (count, 1)), places)
        return cls(points, log_weights.reshape(count, -1) - np.log(count))

    def averaged(self, log_terms: Floats) -> Floats:
        """From (cluster, point x row) to (cluster, row)."""
        by_point = log_terms.reshape(-1, *self.log_weights.shape) + self.log_weights
        return by_point[:, 0] if len(self.log_weights) == 1 else log_sum(by_point.swapaxes(0, 1))


@dataclass(frozen=True, eq=False)
class ResampledClusters:
    """Each cluster's recorded rows, with weights from the Bayesian bootstrap.

    On the way back from a log scale a cluster's own moments can be infinite. These never are.
    """

    rows: list[Floats]
    weights: list[Floats]

    @classmethod
    def of(cls, rows: Floats, labels: Ints, rng: np.random.Generator) -> ResampledClusters:
        members = list(cluster_rows(rows, labels))
        return cls(members, [rng.dirichlet(np.ones(len(own))) for own in members])

    @cached_property
    def means(self) -> Floats:
        return np.array([w @ rows for w, rows in zip(self.weights, self.rows, strict=True)])

    @property
    def covariances(self) -> Floats:
        each = zip(self.weights, self.rows, self.means, strict=True)
        return np.array([(rows - mean).T * w @ (rows - mean) for w, rows, mean in each])

    def log_density(self, X: Floats) -> Floats:
        """(row, cluster): the log share of the one cell that each row of X has."""
        places = np.argmax(~np.isnan(X), axis=1)
        cells, each = X[np.arange(len(X)), places], zip(self.weights, self.rows, strict=True)
        with np.errstate(divide="ignore"):
            return np.log([w @ (rows[:, places] == cells) for w, rows in each]).T


def log_sum(log_terms: Floats) -> Floats:
    """logsumexp over the first axis, without the overhead that SciPy's has on every call."""
    top = np.maximum(log_terms.max(axis=0), np.finfo(float).min)
    with np.errstate(divide="ignore"):
        return np.asarray(top + np.log(np.exp(log_terms - top).sum(axis=0)))
