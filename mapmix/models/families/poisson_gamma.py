"""Counts. In each column, independently,

    lambda ~ Gamma(shape, rate)
    x      ~ Poisson(lambda)

so T(x) = x and h(x) = 1 / x!. A cluster of k rows whose counts sum to S has

    f_k = Gamma(shape + S) / Gamma(shape) rate^shape / (rate + k)^(shape + S) / product of x!
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import digamma, gammaln

from mapmix.arrays import Floats, Ints
from mapmix.compiled.elementary import log, log1p
from mapmix.compiled.jit import compiled_methods, inlined
from mapmix.compiled.lanes import LaneArray, Lanes, broadcast, lookup, maximum, where
from mapmix.data.table import Table
from mapmix.models import arguments
from mapmix.models.algebra import Algebra
from mapmix.models.component import Component, Encoding
from mapmix.models.families.gamma_hyperpriors import GammaHypermodel
from mapmix.models.families.independent_columns import (
    IndependentColumns,
    draw_gamma,
    log_gamma_integral,
    sizes_and_sums,
)
from mapmix.models.geometry import Quadratic
from mapmix.models.hyperpriors import Hypermodel

LARGEST_COUNT = 1e12
LARGEST_TOTAL = 1e13  # scores cancel terms of size S log S, and past this lose whole nats
_LONGEST_TABLE = 2**24  # entries, of 8 bytes
_ENTRIES_A_CELL = 2000  # past this, filling the table takes longer than it saves
_ENTRIES_A_CELL_FOR_A_DRAW = 10  # whose table serves only a few sweeps


@dataclass(frozen=True, eq=False, repr=False)
class PoissonGamma(Component):
    """Clusters of counts. MAP clusters are separated by hyperplanes.

    A cluster's mean count in each column is Gamma(``shape``, ``rate``). Each is a number or one a
    column, and is sampled if left out.

    >>> import mapmix as mm
    >>> model = mm.Mixture(mm.PoissonGamma(shape=1, rate=0.1))
    >>> model.log_joint([0, 2, 31], [0, 0, 1]) > model.log_joint([0, 2, 31], [0, 0, 0])
    True
    """

    shape: Any = None
    rate: Any = None

    def __post_init__(self) -> None:
        arguments.check_fields(self, shape=arguments.positives, rate=arguments.positives)

    def for_table(self, table: Table) -> Self:
        X = table.values
        table.refuse((X < 0) | (np.floor(X) < X), "PoissonGamma needs counts: 0, 1, 2, ...")
        table.refuse(X > LARGEST_COUNT, f"PoissonGamma takes counts up to {LARGEST_COUNT:g}")
        if (total := np.nansum(X)) > LARGEST_TOTAL:
            raise ValueError(
                f"the counts total {total:.3g}, and PoissonGamma is accurate only up to "
                f"{LARGEST_TOTAL:g}; use a Normal family on their square roots"
            )
        full: Self = arguments.widened(self, len(table.columns), ("shape", "rate"))
        return full

    @staticmethod
    def formula(X: Any, labels: Any, algebra: Algebra, **prior: Any) -> Any:
        sizes, sums = algebra.sizes(labels)[:, None], algebra.sums(X, labels)
        log_factorials = algebra.sums(algebra.log_gamma(X + 1), labels)
        return (_log_integral(sizes, sums, algebra, **prior) - log_factorials).sum(axis=1)

    def encode(self, X: Floats) -> Encoding:
        # A row may be weighed against a cluster that holds every row, itself included.
        lengths = X.sum(axis=0) + X.max(axis=0) + 1
        starts = np.cumsum(lengths) - lengths
        entries_a_cell = _ENTRIES_A_CELL_FOR_A_DRAW if self.is_draw else _ENTRIES_A_CELL
        affordable = lengths.sum() <= min(_LONGEST_TABLE, entries_a_cell * X.size)
        table = _log_rising_table(tuple(self.shape), tuple(lengths)) if affordable else np.empty(0)
        kernel = PoissonKernel(self.shape.copy(), self.rate.copy(), starts, table)
        return Encoding(kernel, np.array(X, order="C"), kernel._empty(), -gammaln(X + 1).sum(1))

    def hypermodel(self, X: Floats) -> Hypermodel:
        typical = (np.nansum(X, axis=0) + 0.5) / (~np.isnan(X)).sum(axis=0)
        return GammaHypermodel(self, _log_integral, typical)

    def expected_log_likelihood(self, rows: Floats) -> Quadratic:
        # x E[log lambda] - E[lambda]
        shape, rate = self.shape + rows.sum(axis=0), self.rate + len(rows)
        return Quadratic(np.zeros(len(rate)), -(shape / rate).sum(), digamma(shape) - np.log(rate))

    def draw_parameters(
        self, X: Floats, labels: Ints, n_clusters: int, rng: np.random.Generator
    ) -> Poissons:
        sizes, sums = sizes_and_sums(X, labels, n_clusters)
        return Poissons(draw_gamma(self.shape + sums, self.rate + sizes, rng))


@lru_cache(maxsize=1)  # the chains share it
def _log_rising_table(shapes: tuple[float, ...], lengths: tuple[float, ...]) -> Floats:
    """log Gamma(shape + sum) - log Gamma(shape) for sum = 0, 1, ..., column after column."""
    table = np.zeros(int(sum(lengths)))
    stretches = np.split(table, np.cumsum(lengths[:-1]).astype(int))
    for shape, stretch in zip(shapes, stretches, strict=True):
        np.cumsum(np.log(shape + np.arange(len(stretch) - 1.0)), out=stretch[1:])
    return table


def _log_integral(sizes: Any, sums: Any, algebra: Algebra, shape: Any, rate: Any) -> Any:
    """log f_k without the factorials, for each cluster and column."""
    return log_gamma_integral(algebra, shape, rate, events=sums, exposure=sizes)


@dataclass(frozen=True, eq=False)
class Poissons(IndependentColumns):
    rates: Floats  # (cluster, column)

    @property
    def means(self) -> Floats:
        return self.rates

    @property
    def variances(self) -> Floats:
        return self.rates

    def log_cells(self, X: Floats, cluster: int) -> Floats:
        return np.asarray(X * np.log(self.rates[cluster]) - self.rates[cluster] - gammaln(X + 1))

    def draw_rows(self, labels: Ints, rng: np.random.Generator) -> Floats:
        return rng.poisson(self.rates[labels]).astype(float)


# The compiled predictive of PoissonGamma: a negative binomial in each column.
#
# With A = shape + the sum of the cluster's other counts, and B = rate + their number,
#
#     log p(x) + log x! = log Gamma(A + x) - log Gamma(A) - A log(1 + 1 / B) - x log(B + 1)
#
# Sums of counts are whole numbers, so log Gamma is read from a table. Where that table would be too
# long it is left empty, and Stirling's series stands in.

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
