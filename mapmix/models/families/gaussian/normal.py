"""Normal components with a known covariance, or one known up to scale.

    lambda ~ InverseGamma(beta0 + 1, beta0)     under NormalInverseGamma; 1 under Normal
    mu     ~ N(mu0, lambda psi0)
    x      ~ N(mu, lambda sigma0)

These are (2.24) and (2.30) of "A note on the geometry of the MAP partition". For a cluster of k
rows with mean m, both marginals depend on the rows through one sum of squares:

    Q = sum (x - m)' sigma0^-1 (x - m) + (m - mu0)' (psi0 + sigma0 / k)^-1 (m - mu0)
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from mapmix.arrays import Floats, Ints
from mapmix.compiled.elementary import log, log1p
from mapmix.compiled.jit import compiled_methods
from mapmix.compiled.lanes import LaneArray, Lanes, broadcast, lookup, maximum, where
from mapmix.data.table import Table
from mapmix.models import arguments
from mapmix.models.algebra import NUMPY, Algebra, forward_substitute
from mapmix.models.component import CANCELLATION, Encoding
from mapmix.models.families.gaussian.gaussians import GaussianComponent, Gaussians
from mapmix.models.families.gaussian.normal_hyperpriors import NormalHypermodel
from mapmix.models.families.independent_columns import sizes_and_sums
from mapmix.models.geometry import LINEAR, Curvature, Quadratic
from mapmix.models.hyperpriors import Hypermodel


@dataclass(frozen=True, eq=False, repr=False)
class _KnownShape(GaussianComponent):
    mu0: Any = None
    psi0: Any = None
    sigma0: Any = None
    _MATRICES = ("psi0", "sigma0")

    def __post_init__(self) -> None:
        arguments.check_fields(
            self, mu0=arguments.numbers, psi0=arguments.covariance, sigma0=arguments.covariance
        )

    def for_table(self, table: Table) -> Self:
        full: Self = arguments.widened(self, len(table.columns), ("mu0",), ("psi0", "sigma0"))
        return full

    @property
    def scale_varies(self) -> bool:
        """Whether clusters have a lambda of their own."""
        return "beta0" in self.hyperparameters

    def hypermodel(self, X: Floats) -> Hypermodel:
        return NormalHypermodel(self, X)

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

    def _posteriors(self, X: Floats, labels: Ints, n_clusters: int) -> tuple[Floats, ...]:
        """For each cluster: the mean of mu, a root of its covariance at lambda = 1, and Q."""
        factor, rotation, spreads = self._axes()
        z = forward_substitute(factor, X - self.mu0) @ rotation
        sizes, sums = sizes_and_sums(z, labels, n_clusters)
        variances = spreads / (1 + sizes * spreads)
        means, axes = variances * sums, factor @ rotation
        within = np.bincount(labels, ((z - means[labels]) ** 2).sum(axis=1), n_clusters)
        roots = axes * np.sqrt(variances)[:, None]
        return self.mu0 + means @ axes.T, roots, within + (means**2 / spreads).sum(axis=1)

    def _posterior(self, rows: Floats) -> tuple[Any, ...]:
        return tuple(each[0] for each in self._posteriors(rows, np.zeros(len(rows), np.int64), 1))

    def draw_means_and_scales(
        self, X: Floats, labels: Ints, n_clusters: int, rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """Each cluster's mu and lambda."""
        (means, roots, squares), lambdas = (
            self._posteriors(X, labels, n_clusters),
            np.ones(n_clusters),
        )
        if self.scale_varies:
            beta0 = self.hyperparameters["beta0"]
            cells = np.bincount(labels, minlength=n_clusters) * X.shape[1]
            lambdas = (beta0 + squares / 2) / rng.gamma(beta0 + 1 + cells / 2)
        noise = np.einsum("kij,kj->ki", roots, rng.standard_normal(means.shape))
        return means + np.sqrt(lambdas)[:, None] * noise, lambdas

    def draw_parameters(
        self, X: Floats, labels: Ints, n_clusters: int, rng: np.random.Generator
    ) -> Gaussians:
        means, lambdas = self.draw_means_and_scales(X, labels, n_clusters, rng)
        return Gaussians(means, np.sqrt(lambdas)[:, None, None] * np.linalg.cholesky(self.sigma0))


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
    out is sampled, under a hyperprior.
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


# The compiled predictive of Normal and NormalInverseGamma, in O(d) a cluster.
#
# Rows arrive in coordinates where mu0 = 0, sigma0 = I and psi0 = diag(p). Given k rows, axis j of
# mu has variance lambda w_j, with w_j = p_j / (1 + k p_j). A row adds
#
#     q = sum_j (x_j - mean_j)^2 / (1 + w_j)
#
# to the cluster's sum of squares Q. For a row already in the cluster, 1 - w_j replaces 1 + w_j.

# A cluster's fields. RATE is beta0 + Q / 2. Three fields for each axis follow from AXES on.
RATE, JOIN_CONSTANT, STAY_CONSTANT, AXES = range(4)
MEAN, JOIN_PRECISION, STAY_PRECISION = range(3)


@compiled_methods
class NormalKernel(NamedTuple):
    spreads: Floats  # p
    beta0: float  # infinite for Normal
    constants: Floats  # by cluster size: the terms of the log predictive that depend on it alone

    def _empty(self) -> Floats:
        fields = np.zeros(AXES + 3 * len(self.spreads))
        fields[RATE] = self.beta0
        return fields

    def added_squares(self, cluster: LaneArray, x: Floats, step: Lanes) -> Lanes:
        squares = broadcast(0.0)
        for j in range(len(self.spreads)):
            axis = AXES + 3 * j
            offset = x[j] - cluster[axis + MEAN]
            join, stay = cluster[axis + JOIN_PRECISION], cluster[axis + STAY_PRECISION]
            squares += offset * offset * where(step > 0, join, stay)
        return squares

    def log_predictive(self, cluster: LaneArray, x: Floats, size: Lanes, step: Lanes) -> Lanes:
        squares = self.added_squares(cluster, x, step)
        constant = where(step > 0, cluster[JOIN_CONSTANT], cluster[STAY_CONSTANT])
        if self.beta0 == math.inf:
            return constant - squares * 0.5
        # A Student t: the rate changes by this fraction, and is raised to the new shape.
        growth = squares * (0.5 * step / cluster[RATE])
        shape = self.beta0 + 1 + (size + step) * (len(self.spreads) / 2)
        constant = where(growth > CANCELLATION - 1, constant, math.nan)
        return constant - step * shape * log1p(growth)

    def update(self, cluster: LaneArray, x: Floats, size: Lanes, step: Lanes) -> None:
        new_size, log_rate = size + step, broadcast(0.0)
        if self.beta0 < math.inf:
            change = step * self.added_squares(cluster, x, step) * 0.5
            cluster[RATE] += where(step == 0, 0.0, change)
            log_rate = log(cluster[RATE]) * (len(self.spreads) / 2)
        for j in range(len(self.spreads)):
            axis, p = AXES + 3 * j, self.spreads[j]
            information = 1 + new_size * p
            cluster[axis + MEAN] += step * (x[j] - cluster[axis + MEAN]) * (p / information)
            cluster[axis + JOIN_PRECISION] = information / (information + p)
            cluster[axis + STAY_PRECISION] = information / (1 + (new_size - 1) * p)
        cluster[JOIN_CONSTANT] = lookup(self.constants, new_size) - log_rate
        cluster[STAY_CONSTANT] = lookup(self.constants, maximum(new_size - 1, 0.0)) - log_rate
