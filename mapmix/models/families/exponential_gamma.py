"""Waiting times. In each column, independently,

    lambda ~ Gamma(shape, rate)
    x      ~ Exponential(lambda),    of mean 1 / lambda

so T(x) = x and h(x) = 1. A cluster of k rows that sum to S has

    f_k = Gamma(shape + k) / Gamma(shape) rate^shape / (rate + S)^(shape + k)
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import digamma

from mapmix.arrays import Floats, Ints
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
from mapmix.models.families.scale_kernel import ScaleKernel
from mapmix.models.geometry import Quadratic
from mapmix.models.hyperpriors import Hypermodel


@dataclass(frozen=True, eq=False, repr=False)
class ExponentialGamma(Component):
    """Clusters of waiting times or other amounts from 0 up. Hyperplanes separate MAP clusters.

    The reciprocal of a cluster's mean in each column is Gamma(``shape``, ``rate``). Each is a
    number or one a column, and is sampled if left out.
    """

    shape: Any = None
    rate: Any = None

    def __post_init__(self) -> None:
        arguments.check_fields(self, shape=arguments.positives, rate=arguments.positives)

    def for_table(self, table: Table) -> Self:
        table.refuse(table.values < 0, "ExponentialGamma needs values that are not negative")
        full: Self = arguments.widened(self, len(table.columns), ("shape", "rate"))
        return full

    @staticmethod
    def formula(X: Any, labels: Any, algebra: Algebra, **prior: Any) -> Any:
        sizes, sums = algebra.sizes(labels)[:, None], algebra.sums(X, labels)
        return _log_integral(sizes, sums, algebra, **prior).sum(axis=1)

    def encode(self, X: Floats) -> Encoding:
        shapes, widths = np.unique(self.shape, return_counts=True)
        constants = np.log(np.arange(len(X) + 1)[:, None] + shapes) @ widths
        kernel = ScaleKernel(np.append(0, np.cumsum(widths)), shapes, 1.0, np.inf, constants)
        rows = np.ascontiguousarray(np.sqrt(X / self.rate)[:, np.argsort(self.shape)])
        return Encoding(kernel, rows, kernel._empty(), np.full(len(X), -np.log(self.rate).sum()))

    def hypermodel(self, X: Floats) -> Hypermodel:
        """All columns share one shape, which lets the kernel take one logarithm for them all."""
        positive = [column[column > 0] if (column > 0).any() else np.ones(1) for column in X.T]
        typical = np.array([np.log(2) / np.median(column) for column in positive])
        # Zeros are rounded values. With a lower rate, a cluster of them would have a density
        # above 1 / (the rounding step), and would split off.
        least_rate = (X == 0).sum(axis=0) * np.array([column.min() for column in positive])
        return GammaHypermodel(self, _log_integral, typical, least_rate, one_shape=True)

    def expected_log_likelihood(self, rows: Floats) -> Quadratic:
        # E[log lambda] - x E[lambda]
        shape, rate = self.shape + len(rows), self.rate + rows.sum(axis=0)
        return Quadratic(np.zeros(len(rate)), (digamma(shape) - np.log(rate)).sum(), -shape / rate)

    def draw_parameters(
        self, X: Floats, labels: Ints, n_clusters: int, rng: np.random.Generator
    ) -> Exponentials:
        sizes, sums = sizes_and_sums(X, labels, n_clusters)
        return Exponentials(draw_gamma(self.shape + sizes, self.rate + sums, rng))


def _log_integral(sizes: Any, sums: Any, algebra: Algebra, shape: Any, rate: Any) -> Any:
    """log f_k for each cluster and column."""
    return log_gamma_integral(algebra, shape, rate, events=sizes, exposure=sums)


@dataclass(frozen=True, eq=False)
class Exponentials(IndependentColumns):
    rates: Floats  # (cluster, column)

    @property
    def means(self) -> Floats:
        return 1 / self.rates

    @property
    def variances(self) -> Floats:
        return self.means**2

    def log_cells(self, X: Floats, cluster: int) -> Floats:
        return np.asarray(np.log(self.rates[cluster]) - X * self.rates[cluster])

    def draw_rows(self, labels: Ints, rng: np.random.Generator) -> Floats:
        return rng.exponential(self.means[labels])
