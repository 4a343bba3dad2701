"""The compiled predictive of DiagonalNormal and ExponentialGamma, in O(d) a cluster.

In both, each column has a precision with a Gamma posterior. Rows arrive in units where the prior's
rate is 1, and adding a row (step = +1) or removing one (step = -1) changes a column's rate by

    gain (x - mean)^2,    gain = step kappa / (kappa + step),  kappa = kappa0 + k

An exponential cell arrives as its square root, with the mean known to be 0: kappa0 is infinite.
The predictive raises each rate's growth to the posterior shape. Columns of one shape form a run,
whose growths are multiplied so that they share one logarithm.
"""

import math
from typing import NamedTuple

import numpy as np

from mapmix.arrays import Floats, Ints
from mapmix.compiled.elementary import log1p
from mapmix.compiled.jit import compiled_methods, inlined
from mapmix.compiled.lanes import LaneArray, Lanes, broadcast, count, lookup, maximum, where
from mapmix.models.component import CANCELLATION

# A cluster's fields. Two for each column follow from COLUMNS on.
LOG_RATES, JOIN_CONSTANT, STAY_CONSTANT, COLUMNS = range(4)
MEAN, INVERSE_RATE = range(2)


@compiled_methods
class ScaleKernel(NamedTuple):
    edges: Ints  # run r is columns edges[r] up to edges[r + 1]
    shapes: Floats  # the prior's, for each run
    shape_per_row: float
    kappa0: float
    constants: Floats  # by cluster size: the terms of the log predictive that depend on it alone

    def _empty(self) -> Floats:
        return np.append(np.zeros(COLUMNS), np.tile([0.0, 1.0], self.edges[-1]))

    def log_predictive(self, cluster: LaneArray, x: Floats, size: Lanes, step: Lanes) -> Lanes:
        result = where(step > 0, cluster[JOIN_CONSTANT], cluster[STAY_CONSTANT])
        gain = step
        if self.kappa0 < math.inf:
            gain = step * (self.kappa0 + size) / (self.kappa0 + (size + step))
        for run in range(len(self.shapes)):
            logged, growth = broadcast(0.0), _growth(cluster, x, self.edges[run], gain)
            result = where(growth > CANCELLATION - 1, result, math.nan)
            for j in range(self.edges[run] + 1, self.edges[run + 1]):
                logged, growth = _compound(logged, growth, _growth(cluster, x, j, gain))
            shape = self.shapes[run] + self.shape_per_row * (size + step)
            result -= step * shape * (logged + log1p(growth))
        return result

    def update(self, cluster: LaneArray, x: Floats, size: Lanes, step: Lanes) -> None:
        new_size, share, gain = size + step, broadcast(0.0), step
        if self.kappa0 < math.inf:
            share = step / (self.kappa0 + new_size)
            gain = share * (self.kappa0 + size)
        logged, growth = cluster[LOG_RATES], broadcast(0.0)
        for j in range(len(x)):
            column, more = COLUMNS + 2 * j, _growth(cluster, x, j, gain)
            cluster[column + MEAN] += share * (x[j] - cluster[column + MEAN])
            cluster[column + INVERSE_RATE] /= 1 + more
            logged, growth = _compound(logged, growth, more)
        cluster[LOG_RATES] = logged + log1p(growth)
        penalty = self.shape_per_row * cluster[LOG_RATES]
        cluster[JOIN_CONSTANT] = lookup(self.constants, new_size) - penalty
        cluster[STAY_CONSTANT] = lookup(self.constants, maximum(new_size - 1, 0.0)) - penalty


@inlined
def _growth(cluster: LaneArray, x: Floats, j: int, gain: Lanes) -> Lanes:
    """The fraction by which column j's rate changes."""
    offset = x[np.uint64(j)] - cluster[COLUMNS + 2 * j + MEAN]
    return (offset * gain) * (offset * cluster[COLUMNS + 2 * j + INVERSE_RATE])


@inlined
def _compound(logged: Lanes, growth: Lanes, more: Lanes) -> tuple[Lanes, Lanes]:
    """Multiply exp(logged) (1 + growth) by 1 + more, taking a logarithm only to stay accurate."""
    together = growth * (1 + more) + more
    if count(maximum(-together, together * 1e-290) > 0.999) == 0:  # not near -1, nor overflow
        return logged, together
    return logged + log1p(growth), where(more > CANCELLATION - 1, more, math.nan)
