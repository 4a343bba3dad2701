"""Normal components with a known covariance, or one known up to scale.

    lambda ~ InverseGamma(beta0 + 1, beta0)     under NormalInverseGamma; 1 under Normal
    mu     ~ N(mu0, lambda psi0)
    x      ~ N(mu, lambda sigma0)

These are (2.24) and (2.30) of "A note on the geometry of the MAP partition". For a cluster of k
rows with mean m, both marginals depend on the rows through one sum of squares:

    Q = sum (x - m)' sigma0^-1 (x - m) + (m - mu0)' (psi0 + sigma0 / k)^-1 (m - mu0)
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from mapmix.arrays import Floats, Ints
from mapmix.data.table import Table
from mapmix.models import arguments
from mapmix.models.algebra import NUMPY, Algebra, cluster_rows, forward_substitute
from mapmix.models.component import Encoding, Learner
from mapmix.models.families.gaussian.gaussians import GaussianComponent, Gaussians
from mapmix.models.families.gaussian.normal_kernel import NormalKernel
from mapmix.models.geometry import LINEAR, Curvature, Quadratic


@dataclass(frozen=True, eq=False, repr=False)
class _KnownShape(GaussianComponent):
    mu0: Any = None
    psi0: Any = None
    sigma0: Any = None

    def __post_init__(self) -> None:
        arguments.check_fields(
            self, mu0=arguments.numbers, psi0=arguments.covariance, sigma0=arguments.covariance
        )

    def for_table(self, table: Table) -> Self:
        full: Self = arguments.widened(self, len(table.columns), ("mu0",), ("psi0", "sigma0"))
        return full

    def learner(self, X: Floats) -> Learner:
        from mapmix.models.families.gaussian.normal_learning import NormalLearner

        return NormalLearner(self, X)

    def _axes(self) -> tuple[Floats, Floats, Floats]:
        """L, V and p such that W = V' L^-1 gives W sigma0 W' = I and W psi0 W' = diag(p)."""
        factor = np.linalg.cholesky(self.sigma0)
        whitened_root = forward_substitute(factor, np.linalg.cholesky(self.psi0).T).T
        rotation, singular_values, _ = np.linalg.svd(whitened_root)
        return factor, rotation, singular_values**2

    def _encode(self, X: Floats, beta0: float, scale_terms: Any) -> Encoding:
        factor, rotation, spreads = self._axes()
        rows = np.ascontiguousarray(forward_substitute(factor, X - self.mu0) @ rotation)
        # Along axis j, a row's variance given k others is lambda (1 + p_j / (1 + k p_j)).
        sizes = np.arange(len(X) + 1)
        constants = scale_terms - sum(np.log1p(p / (1 + sizes * p)) for p in spreads) / 2
        kernel = NormalKernel(spreads, beta0, constants)
        log_base = -(NUMPY.log_det(factor) + len(spreads) * np.log(2 * np.pi)) / 2
        return Encoding(kernel, rows, kernel._empty(), np.full(len(X), log_base))

    def _posterior(self, rows: Floats) -> tuple[Floats, Floats, float]:
        """The mean of mu, a root of its covariance at lambda = 1, and the sum of squares Q."""
        factor, rotation, spreads = self._axes()
        z = forward_substitute(factor, rows - self.mu0) @ rotation
        variances = spreads / (1 + len(rows) * spreads)
        mean = variances * z.sum(axis=0)
        squares = float(((z - mean) ** 2).sum() + (mean**2 / spreads).sum())
        axes = factor @ rotation
        return self.mu0 + axes @ mean, axes * np.sqrt(variances), squares

    def _draw(
        self, X: Floats, labels: Ints, n_clusters: int, beta0: float, rng: np.random.Generator
    ) -> Gaussians:
        means, scales = np.empty((n_clusters, X.shape[1])), np.ones(n_clusters)
        for cluster, rows in enumerate(cluster_rows(X, labels, n_clusters)):
            mean, root, squares = self._posterior(rows)
            if beta0 < np.inf:
                precision = rng.gamma(beta0 + 1 + rows.size / 2) / (beta0 + squares / 2)
                scales[cluster] = precision**-0.5
            means[cluster] = mean + scales[cluster] * root @ rng.standard_normal(len(mean))
        return Gaussians(means, scales[:, None, None] * np.linalg.cholesky(self.sigma0))


def _squares_and_constant(
    X: Any, labels: Any, algebra: Algebra, mu0: Any, psi0: Any, sigma0: Any
) -> tuple[Any, Any, Any]:
    """For each cluster: k d / 2, Q, and the log of the Gaussian's normalising constant."""
    sizes, d = algebra.sizes(labels), X.shape[1]
    offsets = X - mu0
    means = algebra.sums(offsets, labels) / sizes[:, None]
    within = algebra.cholesky(sigma0)
    between = algebra.cholesky(psi0 + sigma0 / sizes[:, None, None])
    residuals = algebra.mahalanobis(within, offsets - means[labels])
    squares = algebra.sums(residuals[:, None], labels)[:, 0] + algebra.mahalanobis(between, means)
    log_dets = (sizes - 1) * algebra.log_det(within) + algebra.log_det(between)
    constant = -(sizes * d * np.log(2 * np.pi) + d * algebra.log(sizes) + log_dets) / 2
    return sizes * d / 2, squares, constant


@dataclass(frozen=True, eq=False, repr=False)
class Normal(_KnownShape):
    """Clusters that share one covariance. MAP clusters are separated by hyperplanes.

    ``mu0`` and ``psi0`` are the mean and covariance of the cluster means, and ``sigma0`` is the
    covariance within a cluster. A number or a vector stands for a diagonal matrix. Anything left
    out is learned from the data.
    """

    @staticmethod
    def formula(X: Any, labels: Any, algebra: Algebra, **prior: Any) -> Any:
        _, squares, constant = _squares_and_constant(X, labels, algebra, **prior)
        return constant - squares / 2

    def encode(self, X: Floats) -> Encoding:
        return self._encode(X, np.inf, scale_terms=0.0)

    def expected_log_likelihood(self, rows: Floats) -> Quadratic:
        # E[-(x - mu)' P (x - mu) / 2] with P = sigma0^-1, less the term in x'Px that all share.
        mean, root, _ = self._posterior(rows)
        precision = np.linalg.inv(self.sigma0)
        slope = precision @ (mean - self.mu0)
        constant = (slope @ (mean - self.mu0) - np.sum(root * (precision @ root))) / 2
        return Quadratic(mean, constant, slope)

    def draw_parameters(
        self, X: Floats, labels: Ints, n_clusters: int, rng: np.random.Generator
    ) -> Gaussians:
        return self._draw(X, labels, n_clusters, np.inf, rng)


@dataclass(frozen=True, eq=False, repr=False)
class NormalInverseGamma(_KnownShape):
    """Clusters of one shape and any size. MAP clusters are separated by ellipsoids or hyperplanes.

    As ``Normal``, with both covariances multiplied in each cluster by a factor of mean 1. The
    larger ``beta0``, the less that factor varies.
    """

    beta0: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        arguments.check_fields(self, beta0=arguments.positive)

    @staticmethod
    def formula(X: Any, labels: Any, algebra: Algebra, **prior: Any) -> Any:
        beta0 = prior.pop("beta0")
        half_cells, squares, constant = _squares_and_constant(X, labels, algebra, **prior)
        return (
            constant
            + algebra.log_rising(beta0 + 1, half_cells)
            - half_cells * algebra.log(beta0)
            - (beta0 + 1 + half_cells) * algebra.log1p(squares / (2 * beta0))
        )

    def encode(self, X: Floats) -> Encoding:
        half_d = X.shape[1] / 2
        shapes = self.beta0 + 1 + half_d * np.arange(len(X) + 1)
        return self._encode(X, self.beta0, scale_terms=NUMPY.log_rising(shapes, half_d))

    def curvatures(self) -> tuple[Curvature, ...]:
        return LINEAR, Curvature("elliptic", ellipses=(np.linalg.inv(self.sigma0),))

    def expected_log_likelihood(self, rows: Floats) -> Quadratic:
        # lambda | rows ~ InverseGamma(shape, rate): E[1 / lambda] = shape / rate, and
        # E[log lambda] = log(rate) - digamma(shape).
        from scipy.special import digamma

        mean, root, squares = self._posterior(rows)
        shape, rate = self.beta0 + 1 + rows.size / 2, self.beta0 + squares / 2
        precision = np.linalg.inv(self.sigma0)
        log_scale = len(mean) * (np.log(rate) - digamma(shape))
        constant = -(log_scale + np.sum(root * (precision @ root))) / 2
        return Quadratic(mean, constant, np.zeros(len(mean)), -shape / rate * precision / 2)

    def draw_parameters(
        self, X: Floats, labels: Ints, n_clusters: int, rng: np.random.Generator
    ) -> Gaussians:
        return self._draw(X, labels, n_clusters, self.beta0, rng)
