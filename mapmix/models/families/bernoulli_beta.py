"""Yes or no. In each column, independently,

    p ~ Beta(alpha, beta)
    x ~ Bernoulli(p)

so T(x) = x and h(x) = 1. A cluster of k rows with S ones has

    f_k = B(alpha + S, beta + k - S) / B(alpha, beta)

This is CategoricalDirichlet with the levels 0 and 1, which does the work.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from mapmix.arrays import Floats, Ints
from mapmix.data.table import Table
from mapmix.models import arguments
from mapmix.models.algebra import Algebra
from mapmix.models.component import Component, Encoding, Learned, Learner
from mapmix.models.families.categorical_dirichlet import CategoricalDirichlet, Categoricals
from mapmix.models.geometry import Quadratic


@dataclass(frozen=True, eq=False, repr=False)
class BernoulliBeta(Component):
    """Clusters of 0/1 or True/False columns. MAP clusters are separated by hyperplanes.

    A cluster's probability of a 1 in each column is Beta(``alpha``, ``beta``). Each is a number or
    one a column, and is learned from the data if left out.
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
        alpha, beta, rising = prior["alpha"], prior["beta"], algebra.log_rising
        sizes, ones = algebra.sizes(labels)[:, None], algebra.sums(X, labels)
        terms = rising(alpha, ones) + rising(beta, sizes - ones) - rising(alpha + beta, sizes)
        return terms.sum(axis=1)

    @cached_property
    def _categorical(self) -> CategoricalDirichlet:
        counts = np.column_stack([self.beta, self.alpha])
        return CategoricalDirichlet(counts, levels=[(0, 1)] * len(counts))

    def encode(self, X: Floats) -> Encoding:
        return self._categorical.encode(X)

    def learner(self, X: Floats) -> Learner:
        learn_both = CategoricalDirichlet(levels=[(0, 1)] * X.shape[1]).learner(X)

        def fitted(labels: Ints) -> Learned:
            both, penalty = learn_both(labels)
            beta, alpha = both.hyperparameters["alpha"].T
            if self.alpha is None and self.beta is None:
                return Learned(replace(self, alpha=alpha, beta=beta), penalty)
            # One is given, and the other keeps the prior's mean at the table's.
            odds = alpha / beta
            alpha = self.beta * odds if self.alpha is None else self.alpha
            beta = alpha / odds if self.beta is None else self.beta
            return Learned(replace(self, alpha=alpha, beta=beta), 0.0)

        return fitted

    def expected_log_likelihood(self, rows: Floats) -> Quadratic:
        return self._categorical.expected_log_likelihood(rows)

    def draw_parameters(
        self, X: Floats, labels: Ints, n_clusters: int, rng: np.random.Generator
    ) -> Categoricals:
        return self._categorical.draw_parameters(X, labels, n_clusters, rng)
