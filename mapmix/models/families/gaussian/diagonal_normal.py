"""Normal components whose columns are independent. In each column,

    variance ~ InverseGamma(nu0 / 2 + 1, nu0 sigma0 / 2),    of mean sigma0
    mu       ~ N(mu0, variance / kappa0)
    x        ~ N(mu, variance)

which is the Normal-inverse-Wishart prior in one dimension, with T(x) = (x, x^2). A cluster of k
rows with mean m has, for v = nu0 + 2 and S = nu0 sigma0,

    S_k = S + sum (x - m)^2 + kappa0 k / (kappa0 + k) (m - mu0)^2
    f_k = pi^(-k / 2) (kappa0 / (kappa0 + k))^(1 / 2)
          Gamma((v + k) / 2) / Gamma(v / 2) S^(v / 2) / S_k^((v + k) / 2)
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import digamma

from mapmix.arrays import Floats, Ints
from mapmix.data.table import Table
from mapmix.models import arguments
from mapmix.models.algebra import NUMPY, Algebra
from mapmix.models.component import Encoding
from mapmix.models.families.gaussian.gaussians import GaussianComponent
from mapmix.models.families.gaussian.wishart_hyperpriors import WishartHypermodel
from mapmix.models.families.independent_columns import (
    IndependentColumns,
    draw_gamma,
    sizes_and_sums,
)
from mapmix.models.families.scale_kernel import ScaleKernel
from mapmix.models.geometry import LINEAR, Curvature, Quadratic
from mapmix.models.hyperpriors import Hypermodel


@dataclass(frozen=True, eq=False, repr=False)
class DiagonalNormal(GaussianComponent):
    """Clusters with a variance of their own in each column, and no correlations.

    A row costs O(d), so this suits hundreds of columns. MAP clusters are separated by quadrics
    whose axes are the columns. The arguments are those of ``NormalInverseWishart``, with ``sigma0``
    a variance or one a column. Anything left out is sampled, under a hyperprior.
    """

    mu0: Any = None
    kappa0: Any = None
    nu0: Any = None
    sigma0: Any = None

    def __post_init__(self) -> None:
        arguments.check_fields(
            self,
            mu0=arguments.numbers,
            kappa0=arguments.positive,
            nu0=arguments.positive,
            sigma0=arguments.positives,
        )

    def for_table(self, table: Table) -> Self:
        full: Self = arguments.widened(self, len(table.columns), ("mu0", "sigma0"))
        return full

    @staticmethod
    def formula(X: Any, labels: Any, algebra: Algebra, **prior: Any) -> Any:
        kappa0, nu0, offsets = prior["kappa0"], prior["nu0"], X - prior["mu0"]
        sizes, scale = algebra.sizes(labels)[:, None], nu0 * prior["sigma0"]
        means = algebra.sums(offsets, labels) / sizes
        squares = algebra.sums((offsets - means[labels]) ** 2, labels)
        squares = squares + kappa0 * sizes / (kappa0 + sizes) * means**2
        return (
            algebra.log_rising(nu0 / 2 + 1, sizes / 2)
            - (sizes * algebra.log(np.pi * scale) + algebra.log1p(sizes / kappa0)) / 2
            - (nu0 + 2 + sizes) / 2 * algebra.log1p(squares / scale)
        ).sum(axis=1)

    def encode(self, X: Floats) -> Encoding:
        sizes, d, scale = np.arange(len(X) + 1), X.shape[1], self.nu0 * self.sigma0
        shape = self.nu0 / 2 + 1
        constants = (
            NUMPY.log_rising(shape + sizes / 2, 0.5) - np.log1p(1 / (self.kappa0 + sizes)) / 2
        )
        kernel = ScaleKernel(np.array([0, d]), np.array([shape]), 0.5, self.kappa0, d * constants)
        rows = np.ascontiguousarray((X - self.mu0) / np.sqrt(scale))
        log_base = np.full(len(X), -np.log(np.pi * scale).sum() / 2)
        return Encoding(kernel, rows, kernel._empty(), log_base)

    def hypermodel(self, X: Floats) -> Hypermodel:
        return WishartHypermodel(self, X, blocks=[[j] for j in range(X.shape[1])])

    def curvatures(self) -> tuple[Curvature, ...]:
        squares = tuple((j, j) for j in range(len(self.mu0)))
        elliptic = Curvature("elliptic", ellipses=(np.diag(1 / self.sigma0),))
        return LINEAR, elliptic, Curvature("quadratic", products=squares)

    def _posterior(self, X: Floats, labels: Ints, n_clusters: int) -> tuple[Floats, ...]:
        """For each cluster: the mean of mu, kappa, and the shape and rate of 1 / variance."""
        offsets = X - self.mu0
        sizes, sums = sizes_and_sums(offsets, labels, n_clusters)
        shift = sums / (self.kappa0 + sizes)
        squares = sizes_and_sums((offsets - shift[labels]) ** 2, labels, n_clusters)[1]
        scale = self.nu0 * self.sigma0 + squares + self.kappa0 * shift**2
        return self.mu0 + shift, self.kappa0 + sizes, (self.nu0 + 2 + sizes) / 2, scale / 2

    def expected_log_likelihood(self, rows: Floats) -> Quadratic:
        # E[1 / variance] = shape / rate, and E[log variance] = log(rate) - digamma(shape).
        posterior = self._posterior(rows, np.zeros(len(rows), dtype=np.int64), 1)
        mean, kappa, shape, rate = (each[0] for each in posterior)
        constant = -(np.log(rate) - digamma(shape) + 1 / kappa).sum() / 2
        return Quadratic(mean, constant, np.zeros(len(mean)), np.diag(-shape / rate / 2))

    def draw_parameters(
        self, X: Floats, labels: Ints, n_clusters: int, rng: np.random.Generator
    ) -> DiagonalGaussians:
        mean, kappa, shape, rate = self._posterior(X, labels, n_clusters)
        deviations = draw_gamma(shape, rate, rng) ** -0.5
        return DiagonalGaussians(rng.normal(mean, deviations / np.sqrt(kappa)), deviations)


@dataclass(frozen=True, eq=False)
class DiagonalGaussians(IndependentColumns):
    centres: Floats  # (cluster, column)
    deviations: Floats

    @property
    def means(self) -> Floats:
        return self.centres

    @property
    def variances(self) -> Floats:
        return self.deviations**2

    def log_cells(self, X: Floats, cluster: int) -> Floats:
        z = (X - self.centres[cluster]) / self.deviations[cluster]
        return np.asarray(-(z**2) / 2 - np.log(self.deviations[cluster] * np.sqrt(2 * np.pi)))

    def draw_rows(self, labels: Ints, rng: np.random.Generator) -> Floats:
        return rng.normal(self.centres[labels], self.deviations[labels])
