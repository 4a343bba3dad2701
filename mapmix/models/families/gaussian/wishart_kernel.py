"""The compiled predictive of Normal-inverse-Wishart priors on independent blocks of columns.

Rows arrive in coordinates where mu0 = 0 and nu0 sigma0 = I. In each block a cluster of k rows keeps
its posterior mean and its scale matrix S, the latter as S^-1 = U' diag(precision) U with U unit
lower-triangular. Adding a row (step = +1) or removing one (step = -1) changes S by rank one:

    S' = S + gain (x - mean)(x - mean)',    gain = step kappa / (kappa + step),  kappa = kappa0 + k

so |S'| / |S| = 1 + gain q, with q = (x - mean)' S^-1 (x - mean). The predictive is a ratio of
marginals, and so needs only q: a row's own cluster is never changed just to weigh the row.
"""

import math
from typing import NamedTuple

import numpy as np

from mapmix.arrays import Floats, Ints
from mapmix.compiled.elementary import log, log1p, plus_dot
from mapmix.compiled.jit import compiled_methods
from mapmix.compiled.lanes import LaneArray, Lanes, broadcast, lookup, maximum, skip, where
from mapmix.models.component import CANCELLATION

# A cluster's fields. After two scratch fields for each column come, column by column: its mean,
# its precision, and its row of U up to the diagonal.
LOG_DET, JOIN_CONSTANT, STAY_CONSTANT, SCRATCH = range(4)
MEAN, PRECISION, U = range(3)


@compiled_methods
class WishartKernel(NamedTuple):
    edges: Ints  # block b is columns edges[b] up to edges[b + 1]
    kappa0: Floats  # for each block
    freedom: Floats  # for each block: nu0 + its width + 1
    constants: Floats  # by cluster size: the terms of the log predictive that depend on it alone

    def _empty(self) -> Floats:
        columns = [[0, 1] + [0] * j for width in np.diff(self.edges) for j in range(width)]
        return np.concatenate([np.zeros(SCRATCH + 2 * len(columns)), *columns])

    def log_predictive(self, cluster: LaneArray, x: Floats, size: Lanes, step: Lanes) -> Lanes:
        result = where(step > 0, cluster[JOIN_CONSTANT], cluster[STAY_CONSTANT])
        offsets, column = skip(cluster, SCRATCH), skip(cluster, SCRATCH + 2 * len(x))
        for block in range(len(self.kappa0)):
            first, q = self.edges[block], broadcast(0.0)
            for j in range(self.edges[block + 1] - first):
                offsets[j] = residual = x[np.uint64(first + j)] - column[MEAN]
                residual = plus_dot(residual, skip(column, U), offsets, j)
                q += residual * column[PRECISION] * residual
                column = skip(column, U + j)
            kappa0 = self.kappa0[block]
            growth = step * (kappa0 + size) / (kappa0 + (size + step)) * q
            result = where(growth > CANCELLATION - 1, result, math.nan)
            result -= step * 0.5 * (self.freedom[block] + size + step) * log1p(growth)
        return result

    def update(self, cluster: LaneArray, x: Floats, size: Lanes, step: Lanes) -> None:
        # Bierman's update of the factors, one column at a time: O(d^2), with no square roots.
        offsets, pulls = skip(cluster, SCRATCH), skip(cluster, SCRATCH + len(x))
        column, new_size = skip(cluster, SCRATCH + 2 * len(x)), size + step
        for block in range(len(self.kappa0)):
            first, share = self.edges[block], step / (self.kappa0[block] + new_size)
            gain = share * (self.kappa0[block] + size)
            ratio = inverse_ratio = broadcast(1.0)  # |S'| / |S| over the columns so far
            for j in range(self.edges[block + 1] - first):
                offsets[j] = residual = x[np.uint64(first + j)] - column[MEAN]
                column[MEAN] += share * residual
                residual = plus_dot(residual, skip(column, U), offsets, j)
                pulls[j] = pull = residual * column[PRECISION]
                shift = gain * residual * inverse_ratio
                for i in range(j):
                    old = column[U + i]
                    column[U + i] = old - shift * pulls[i]
                    pulls[i] += pull * old
                new_ratio = ratio + gain * residual * pull
                inverse_ratio = 1.0 / new_ratio
                column[PRECISION] *= ratio * inverse_ratio
                ratio, column = new_ratio, skip(column, U + j)
            cluster[LOG_DET] += log(ratio)
        half_log_det = cluster[LOG_DET] * 0.5
        cluster[JOIN_CONSTANT] = lookup(self.constants, new_size) - half_log_det
        cluster[STAY_CONSTANT] = lookup(self.constants, maximum(new_size - 1, 0.0)) - half_log_det
