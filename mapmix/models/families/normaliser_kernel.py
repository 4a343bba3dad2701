"""The compiled predictive of any family, from its log normaliser A alone.

A cluster keeps its posterior's parameters (chi, tau), and an encoded row is (T(x), a). Then

    log p(x) - log h(x) = A((chi, tau) + row) - A(chi, tau)
"""

import math
from typing import Any, NamedTuple

import numpy as np

from mapmix.arrays import Floats
from mapmix.compiled.callback import Callback, by_address, call_address
from mapmix.compiled.jit import compiled_methods
from mapmix.compiled.lanes import WIDTH, LaneArray, Lanes, maximum, skip, where
from mapmix.models.component import CANCELLATION

# A cluster's fields. The parameters are followed by as many again, for a trial value of them.
NORMALISER, TRIAL_NORMALISER, PARAMETERS = range(3)


@compiled_methods
class NormaliserKernel(NamedTuple):
    address: int  # of A, in this process
    scales: Floats  # a typical size of each parameter, below which rounding does no harm

    def __reduce__(self) -> tuple[Any, ...]:
        return _located, (by_address[self.address], self.scales)

    def _empty(self, prior: Floats) -> Floats:
        normaliser = by_address[self.address](prior[None])
        return np.concatenate([normaliser, normaliser, prior, prior])

    def log_predictive(self, cluster: LaneArray, x: Floats, size: Lanes, step: Lanes) -> Lanes:
        trial, now = skip(cluster, PARAMETERS + len(x)), cluster[NORMALISER]
        for j in range(len(x)):
            trial[j] = moved = cluster[PARAMETERS + j] + step * x[j]
            left = maximum(maximum(moved, -moved), self.scales[j])
            now = where(left >= -step * (CANCELLATION * abs(x[j])), now, math.nan)
        cluster[TRIAL_NORMALISER] = where(now == now, math.nan, 0.0)
        call_address(self.address, trial, skip(cluster, TRIAL_NORMALISER), WIDTH)
        return step * (cluster[TRIAL_NORMALISER] - now)

    def update(self, cluster: LaneArray, x: Floats, size: Lanes, step: Lanes) -> None:
        for j in range(len(x)):
            cluster[PARAMETERS + j] += step * x[j]
        cluster[NORMALISER] = where(step == 0, cluster[NORMALISER], math.nan)
        call_address(self.address, skip(cluster, PARAMETERS), skip(cluster, NORMALISER), WIDTH)


def _located(normaliser: Callback, scales: Floats) -> NormaliserKernel:
    """An address means nothing in another process, so there A is compiled again."""
    return NormaliserKernel(normaliser.code.address, scales)
