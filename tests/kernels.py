"""One cluster in a family's compiled kernel, stepped from Python."""

import numpy as np

from mapmix.compiled.jit import compiled
from mapmix.compiled.lanes import aligned_zeros, as_lanes, broadcast, lane_numbers, where


def log_marginal(family, rows):
    return family.log_marginals(rows, np.zeros(len(rows), dtype=np.int64))[0] if len(rows) else 0.0


@compiled
def _step(kernel, fields, x, size, step):
    """The predictive, and then the update, in lane 2 alone."""
    cluster, steps = as_lanes(fields), where(lane_numbers() == 2, step, 0.0)
    sizes = where(lane_numbers() == 2, size, 0.0)
    predictive = kernel.log_predictive(cluster, x, sizes, where(steps < 0, steps, broadcast(1.0)))
    kernel.update(cluster, x, sizes, steps)
    return predictive[2]


class Cluster:
    """One cluster, held by a family's compiled kernel."""

    def __init__(self, family, X):
        self.kernel, self.rows, empty, self.log_base = family.encode(X)
        self.fields, self.size = aligned_zeros(len(empty)), 0.0
        self.fields[:] = empty[:, None]
        self.move(0, 0.0)

    def move(self, row, step):
        predictive = _step(self.kernel, self.fields, self.rows[row], self.size, step)
        self.size += step
        return predictive + self.log_base[row]
