"""The compiled predictive of PoissonGamma: a negative binomial in each column.

With A = shape + the sum of the cluster's other counts, and B = rate + their number,

    log p(x) + log x! = log Gamma(A + x) - log Gamma(A) - A log(1 + 1 / B) - x log(B + 1)

Sums of counts are whole numbers, so log Gamma is read from a table. Where that table would be too
long it is left empty, and Stirling's series stands in.
"""

from typing import NamedTuple

import numpy as np

from mapmix.arrays import Floats
from mapmix.compiled.elementary import log, log1p
from mapmix.compiled.jit import compiled_methods, inlined
from mapmix.compiled.lanes import LaneArray, Lanes, broadcast, lookup, maximum, where

# A cluster's fields. Four for each column follow from COLUMNS on: the sum of its counts, and
# log(rate + size) at one row fewer, now, and at one row more.
JOIN_CONSTANT, STAY_CONSTANT, COLUMNS = range(3)
SUM, LOG_FEWER, LOG_NOW, LOG_MORE = range(4)


@compiled_methods
class PoissonKernel(NamedTuple):
    shapes: Floats
    rates: Floats
    starts: Floats  # where each column's stretch of the table begins
    table: Floats  # log Gamma(shape + sum) - log Gamma(shape), for every sum that can arise

    def _empty(self) -> Floats:
        unset = np.zeros(len(self.rates))
        columns = np.column_stack([unset, unset, np.log(self.rates), np.log1p(self.rates)])
        return np.append(np.zeros(COLUMNS), columns)

    def tabulated(self, column: int, sums: Lanes) -> Lanes:
        position, last = maximum(sums + self.starts[column], 0.0), len(self.table) - 1.0
        return lookup(self.table, where(position < last, position, last))

    def log_predictive(self, cluster: LaneArray, x: Floats, size: Lanes, step: Lanes) -> Lanes:
        if len(self.table) == 0:
            return self.untabulated(cluster, x, size, step)
        log_gammas = log_rates = broadcast(0.0)
        for j in range(len(x)):
            column = COLUMNS + 4 * j
            log_gammas += self.tabulated(j, cluster[column + SUM] + step * x[j])
            more, fewer = cluster[column + LOG_MORE], cluster[column + LOG_FEWER]
            log_rates += x[j] * where(step > 0, more, fewer)
        constant = where(step > 0, cluster[JOIN_CONSTANT], cluster[STAY_CONSTANT])
        return constant + step * log_gammas - log_rates

    def untabulated(self, cluster: LaneArray, x: Floats, size: Lanes, step: Lanes) -> Lanes:
        result, counted = broadcast(0.0), where(step > 0, 0.0, 1.0)
        for j in range(len(x)):
            shape = self.shapes[j] + (cluster[COLUMNS + 4 * j + SUM] - counted * x[j])
            rate = self.rates[j] + (size - counted)
            result += _log_rising_over(shape, x[j], rate + 1) - shape * log1p(1 / rate)
        return result

    def update(self, cluster: LaneArray, x: Floats, size: Lanes, step: Lanes) -> None:
        join = stay = broadcast(0.0)
        for j in range(len(x)):
            column = COLUMNS + 4 * j
            cluster[column + SUM] = sums = cluster[column + SUM] + step * x[j]
            if len(self.table) == 0:
                continue
            # The three logarithms slide along by one, so only one is new.
            new = log(self.rates[j] + (size + 2 * step))
            fewer, now = cluster[column + LOG_FEWER], cluster[column + LOG_NOW]
            more = cluster[column + LOG_MORE]
            fewer, now, more = (
                _by_step(step, new, fewer, now),
                _by_step(step, fewer, now, more),
                _by_step(step, now, more, new),
            )
            cluster[column + LOG_FEWER], cluster[column + LOG_NOW] = fewer, now
            cluster[column + LOG_MORE] = more
            log_gamma, shape = self.tabulated(j, sums), self.shapes[j] + sums
            join -= log_gamma + shape * (more - now)
            stay += log_gamma - shape * (now - fewer)
        cluster[JOIN_CONSTANT], cluster[STAY_CONSTANT] = join, stay


@inlined
def _by_step(step: Lanes, if_removed: Lanes, if_unchanged: Lanes, if_added: Lanes) -> Lanes:
    return where(step > 0, if_added, where(step < 0, if_removed, if_unchanged))


@inlined
def _log_rising_over(start: Lanes, steps: float, divisor: Lanes) -> Lanes:
    """log(Gamma(start + steps) / Gamma(start) / divisor^steps), with no huge terms to cancel."""
    # Stirling's series needs a large argument: Gamma(z) = Gamma(z + 8) / (z (z + 1) ... (z + 7)).
    low, high = start + 8, start + (steps + 8)
    shift = log(_eight_rising(start) / _eight_rising(start + steps))
    leading = (low - 0.5) * log1p(steps / low) + steps * (log(high / divisor) - 1)
    return leading + _stirling_remainder(high) - _stirling_remainder(low) + shift


@inlined
def _eight_rising(z: Lanes) -> Lanes:
    ends = z * (z + 7)
    return ends * (ends + 6) * ((ends + 10) * (ends + 12))


@inlined
def _stirling_remainder(z: Lanes) -> Lanes:
    r = 1 / z
    s = r * r
    return r * (1 / 12 - s * (1 / 360 - s * (1 / 1260 - s * (1 / 1680 - s * (1 / 1188)))))
