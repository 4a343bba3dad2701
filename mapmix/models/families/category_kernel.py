"""The compiled predictive of CategoricalDirichlet and BernoulliBeta.

A cluster counts its rows at each level of each column. Over the cluster's k other rows,

    p(x) = product over columns of (alpha[level] + count[level]) / (sum of alpha + k)

For each column, an encoded row holds the place of its level's count, and then its level's alpha.
"""

from typing import NamedTuple

import numpy as np

from mapmix.arrays import Floats
from mapmix.compiled.elementary import log
from mapmix.compiled.jit import compiled_methods
from mapmix.compiled.lanes import LaneArray, Lanes, broadcast, lookup, maximum, where

JOIN_CONSTANT, STAY_CONSTANT, COUNTS = range(3)


@compiled_methods
class CategoryKernel(NamedTuple):
    run: int  # so many numerators can be multiplied, to share one logarithm, without overflow
    constants: Floats  # by cluster size: minus the log of the denominators

    def _empty(self, n_levels: int) -> Floats:
        return np.zeros(COUNTS + n_levels)

    def log_predictive(self, cluster: LaneArray, x: Floats, size: Lanes, step: Lanes) -> Lanes:
        result = where(step > 0, cluster[JOIN_CONSTANT], cluster[STAY_CONSTANT])
        counted, product, room = where(step > 0, 0.0, 1.0), broadcast(1.0), self.run
        for j in range(len(x) // 2):
            if room == 0:
                result, product, room = result + log(product), broadcast(1.0), self.run
            product *= (cluster[COUNTS + int(x[2 * j])] - counted) + x[2 * j + 1]
            room -= 1
        return result + log(product)

    def update(self, cluster: LaneArray, x: Floats, size: Lanes, step: Lanes) -> None:
        for j in range(len(x) // 2):
            cluster[COUNTS + int(x[2 * j])] += step
        cluster[JOIN_CONSTANT] = lookup(self.constants, size + step)
        cluster[STAY_CONSTANT] = lookup(self.constants, maximum(size + step - 1, 0.0))
