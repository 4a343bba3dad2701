"""The compiled predictive of Normal and NormalInverseGamma, in O(d) a cluster.

Rows arrive in coordinates where mu0 = 0, sigma0 = I and psi0 = diag(p). Given k rows, axis j of mu
has variance lambda w_j, with w_j = p_j / (1 + k p_j). A row adds

    q = sum_j (x_j - mean_j)^2 / (1 + w_j)

to the cluster's sum of squares Q. For a row already in the cluster, 1 - w_j replaces 1 + w_j.
"""

import math
from typing import NamedTuple

import numpy as np

from mapmix.arrays import Floats
from mapmix.compiled.elementary import log, log1p
from mapmix.compiled.jit import compiled_methods
from mapmix.compiled.lanes import LaneArray, Lanes, broadcast, lookup, maximum, where
from mapmix.models.component import CANCELLATION

# A cluster's fields. RATE is beta0 + Q / 2. Three fields for each axis follow from AXES on.
RATE, JOIN_CONSTANT, STAY_CONSTANT, AXES = range(4)
MEAN, JOIN_PRECISION, STAY_PRECISION = range(3)


@compiled_methods
class NormalKernel(NamedTuple):
    spreads: Floats  # p
    beta0: float  # infinite for Normal
    constants: Floats  # by cluster size: the terms of the log predictive that depend on it alone

    def _empty(self) -> Floats:
        fields = np.zeros(AXES + 3 * len(self.spreads))
        fields[RATE] = self.beta0
        return fields

    def added_squares(self, cluster: LaneArray, x: Floats, step: Lanes) -> Lanes:
        squares = broadcast(0.0)
        for j in range(len(self.spreads)):
            axis = AXES + 3 * j
            offset = x[j] - cluster[axis + MEAN]
            join, stay = cluster[axis + JOIN_PRECISION], cluster[axis + STAY_PRECISION]
            squares += offset * offset * where(step > 0, join, stay)
        return squares

    def log_predictive(self, cluster: LaneArray, x: Floats, size: Lanes, step: Lanes) -> Lanes:
        squares = self.added_squares(cluster, x, step)
        constant = where(step > 0, cluster[JOIN_CONSTANT], cluster[STAY_CONSTANT])
        if self.beta0 == math.inf:
            return constant - squares * 0.5
        # A Student t: the rate changes by this fraction, and is raised to the new shape.
        growth = squares * (0.5 * step / cluster[RATE])
        shape = self.beta0 + 1 + (size + step) * (len(self.spreads) / 2)
        constant = where(growth > CANCELLATION - 1, constant, math.nan)
        return constant - step * shape * log1p(growth)

    def update(self, cluster: LaneArray, x: Floats, size: Lanes, step: Lanes) -> None:
        new_size, log_rate = size + step, broadcast(0.0)
        if self.beta0 < math.inf:
            change = step * self.added_squares(cluster, x, step) * 0.5
            cluster[RATE] += where(step == 0, 0.0, change)
            log_rate = log(cluster[RATE]) * (len(self.spreads) / 2)
        for j in range(len(self.spreads)):
            axis, p = AXES + 3 * j, self.spreads[j]
            information = 1 + new_size * p
            cluster[axis + MEAN] += step * (x[j] - cluster[axis + MEAN]) * (p / information)
            cluster[axis + JOIN_PRECISION] = information / (information + p)
            cluster[axis + STAY_PRECISION] = information / (1 + (new_size - 1) * p)
        cluster[JOIN_CONSTANT] = lookup(self.constants, new_size) - log_rate
        cluster[STAY_CONSTANT] = lookup(self.constants, maximum(new_size - 1, 0.0)) - log_rate
