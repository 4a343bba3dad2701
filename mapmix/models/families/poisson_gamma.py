"""Counts. In each column, independently,

    lambda ~ Gamma(shape, rate)
    x      ~ Poisson(lambda)

so T(x) = x and h(x) = 1 / x!. A cluster of k rows whose counts sum to S has

    f_k = Gamma(shape + S) / Gamma(shape) rate^shape / (rate + k)^(shape + S) / product of x!
"""

from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any, Self

import numpy as np
from scipy.special import digamma, gammaln

from mapmix.arrays import Floats, Ints
from mapmix.data.table import Table
from mapmix.models import arguments
from mapmix.models.algebra import NUMPY, Algebra
from mapmix.models.component import Component, Encoding, Learned, Learner
from mapmix.models.families.concentration import FACTORS, best_factors
from mapmix.models.families.independent_columns import (
    IndependentColumns,
    draw_gamma,
    log_gamma_integral,
    sizes_and_sums,
)
from mapmix.models.families.poisson_kernel import PoissonKernel
from mapmix.models.geometry import Quadratic

LARGEST_COUNT = 1e12
LARGEST_TOTAL = 1e13  # scores cancel terms of size S log S, and past this lose whole nats
_LONGEST_TABLE = 2**24  # entries, of 8 bytes
_ENTRIES_A_CELL = 2000  # past this, filling the table takes longer than it saves


@dataclass(frozen=True, eq=False, repr=False)
class PoissonGamma(Component):
    """Clusters of counts. MAP clusters are separated by hyperplanes.

    A cluster's mean count in each column is Gamma(``shape``, ``rate``). Each is a number or one a
    column, and is learned from the data if left out.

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
        affordable = lengths.sum() <= min(_LONGEST_TABLE, _ENTRIES_A_CELL * X.size)
        table = _log_rising_table(tuple(self.shape), tuple(lengths)) if affordable else np.empty(0)
        kernel = PoissonKernel(self.shape.copy(), self.rate.copy(), starts, table)
        return Encoding(kernel, np.array(X, order="C"), kernel._empty(), -gammaln(X + 1).sum(1))

    def learner(self, X: Floats) -> Learner:
        return partial(self._fitted, X)

    def _fitted(self, X: Floats, labels: Ints) -> Learned:
        """The prior's mean is that of the clusters' means, and its shape starts from 1."""
        sizes, sums = sizes_and_sums(X, labels)
        overall = (sums.sum(axis=0) + 0.5) / len(X)
        mean = ((sums + overall) / (sizes + 1)).mean(axis=0)
        shape, penalty = self.shape, 0.0
        if shape is None and self.rate is None:
            scores = _log_integral(sizes, sums, NUMPY, FACTORS, FACTORS / mean).sum(axis=1)
            shape, penalty = best_factors(scores, sizes, weak_weight=1 / mean)
        elif shape is None:
            shape = self.rate * mean
        rate = shape / mean if self.rate is None else self.rate
        return Learned(replace(self, shape=shape, rate=rate), penalty)

    def expected_log_likelihood(self, rows: Floats) -> Quadratic:
        # x E[log lambda] - E[lambda]
        shape, rate = self.shape + rows.sum(axis=0), self.rate + len(rows)
        return Quadratic(np.zeros(len(rate)), -(shape / rate).sum(), digamma(shape) - np.log(rate))

    def draw_parameters(
        self, X: Floats, labels: Ints, n_clusters: int, rng: np.random.Generator
    ) -> "Poissons":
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
