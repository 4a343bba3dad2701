"""Yes or no. In each column, independently,

    p ~ Beta(alpha, beta)
    x ~ Bernoulli(p)

so T(x) = x and h(x) = 1. A cluster of k rows with S ones has

    f_k = B(alpha + S, beta + k - S) / B(alpha, beta)

This is CategoricalDirichlet with the levels 0 and 1, which does the work.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from mapmix.arrays import Floats, Ints
from mapmix.data.table import Table
from mapmix.models import arguments
from mapmix.models.algebra import NUMPY, Algebra
from mapmix.models.component import Component, Encoding
from mapmix.models.families.categorical_dirichlet import (
    TYPICAL_COUNT,
    CategoricalDirichlet,
    Categoricals,
)
from mapmix.models.families.independent_columns import sizes_and_sums
from mapmix.models.geometry import Quadratic
from mapmix.models.hyperpriors import Hypermodel, Hyperprior, Step, Values


@dataclass(frozen=True, eq=False, repr=False)
class BernoulliBeta(Component):
    """Clusters of 0/1 or True/False columns. MAP clusters are separated by hyperplanes.

    A cluster's probability of a 1 in each column is Beta(``alpha``, ``beta``). Each is a number or
    one a column, and is sampled if left out.
    """

    alpha: Any = None
    beta: Any = None

    def __post_init__(self) -> None:
        arguments.check_fields(self, alpha=arguments.positives, beta=arguments.positives)

    def for_table(self, table: Table) -> Self:
        other = ~(np.isin(table.values, (0, 1)) | np.isnan(table.values))
        table.refuse(other, "BernoulliBeta needs 0 or 1; CategoricalDirichlet takes other levels")
        full: Self = arguments.widened(self, len(table.columns), ("alpha", "beta"))
        return full

    @staticmethod
    def formula(X: Any, labels: Any, algebra: Algebra, **prior: Any) -> Any:
        sizes, ones = algebra.sizes(labels)[:, None], algebra.sums(X, labels)
        return _log_integral(sizes, ones, algebra, **prior).sum(axis=1)

    @cached_property
    def _categorical(self) -> CategoricalDirichlet:
        counts = np.column_stack([self.beta, self.alpha])
        return CategoricalDirichlet().with_values(
            {"alpha": counts, "levels": ((0, 1),) * len(counts)}
        )

    def encode(self, X: Floats) -> Encoding:
        return self._categorical.encode(X)

    def hypermodel(self, X: Floats) -> Hypermodel:
        return _BetaCounts(self, X.shape[1])

    def expected_log_likelihood(self, rows: Floats) -> Quadratic:
        return self._categorical.expected_log_likelihood(rows)

    def draw_parameters(
        self, X: Floats, labels: Ints, n_clusters: int, rng: np.random.Generator
    ) -> Categoricals:
        return self._categorical.draw_parameters(X, labels, n_clusters, rng)


def _log_integral(sizes: Any, ones: Any, algebra: Algebra, alpha: Any, beta: Any) -> Any:
    """log f_k for each cluster and column."""
    rising = algebra.log_rising
    return rising(alpha, ones) + rising(beta, sizes - ones) - rising(alpha + beta, sizes)


class _BetaCounts(Hypermodel):
    """In each column, alpha and beta are LogNormal(median ``TYPICAL_COUNT``, log sd 1)."""

    def __init__(self, family: BernoulliBeta, n_columns: int) -> None:
        self.family = family
        prior = Hyperprior.around(np.full(n_columns, TYPICAL_COUNT))
        self.priors = dict.fromkeys(family.left_out, prior)

    def given(self, X: Floats, labels: Ints) -> Step:
        sizes, ones = sizes_and_sums(X, labels)

        def log_likelihood(values: Values) -> Any:
            return _log_integral(sizes, ones, NUMPY, **self.family.hyperparameters | values)

        return self.step_by_column(log_likelihood)
