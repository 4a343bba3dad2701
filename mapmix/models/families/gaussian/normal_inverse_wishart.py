"""Normal components, each with a covariance of its own.

    Lambda ~ InverseWishart(v, S),    v = nu0 + d + 1,  S = nu0 sigma0
    mu     ~ N(mu0, Lambda / kappa0)
    x      ~ N(mu, Lambda)

This is (2.18) of "A note on the geometry of the MAP partition", in which E[Lambda] = sigma0.
A cluster of k rows with mean m and centred scatter M has

    S_k = S + M + kappa0 k / (kappa0 + k) (m - mu0)(m - mu0)'
    f_k = pi^(-k d / 2) (kappa0 / (kappa0 + k))^(d / 2)
          Gamma_d((v + k) / 2) / Gamma_d(v / 2) |S|^(v / 2) / |S_k|^((v + k) / 2)
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations_with_replacement
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import digamma

from mapmix.arrays import Floats, Ints
from mapmix.compiled.elementary import log, log1p, plus_dot
from mapmix.compiled.jit import compiled_methods
from mapmix.compiled.lanes import LaneArray, Lanes, broadcast, lookup, maximum, skip, where
from mapmix.data.table import Table
from mapmix.models import arguments
from mapmix.models.algebra import NUMPY, Algebra, cluster_rows, forward_substitute
from mapmix.models.component import CANCELLATION, Encoding
from mapmix.models.families.gaussian.gaussians import GaussianComponent, Gaussians
from mapmix.models.families.gaussian.wishart_hyperpriors import WishartHypermodel
from mapmix.models.geometry import LINEAR, Curvature, Quadratic
from mapmix.models.hyperpriors import Hypermodel


@dataclass(frozen=True, eq=False, repr=False)
class NormalInverseWishart(GaussianComponent):
    """Clusters of any shape and size. MAP clusters are separated by quadrics.

    ``sigma0`` is the expected covariance within a cluster; a number or a vector stands for a
    diagonal matrix. The larger ``nu0``, the closer each cluster keeps to it. Cluster means lie
    around ``mu0``, with their cluster's covariance divided by ``kappa0``. Anything left out is
    sampled, under a hyperprior.
    """

    mu0: Any = None
    kappa0: Any = None
    nu0: Any = None
    sigma0: Any = None
    _MATRICES = ("sigma0",)

    def __post_init__(self) -> None:
        arguments.check_fields(
            self,
            mu0=arguments.numbers,
            kappa0=arguments.positive,
            nu0=arguments.positive,
            sigma0=arguments.covariance,
        )

    def for_table(self, table: Table) -> Self:
        full: Self = arguments.widened(self, len(table.columns), ("mu0",), ("sigma0",))
        return full

    @staticmethod
    def formula(X: Any, labels: Any, algebra: Algebra, **prior: Any) -> Any:
        kappa0, nu0, d = prior["kappa0"], prior["nu0"], X.shape[1]
        freedom, scale = nu0 + d + 1, nu0 * prior["sigma0"]
        sizes, offsets = algebra.sizes(labels), X - prior["mu0"]
        means = algebra.sums(offsets, labels) / sizes[:, None]
        # |S_k| by the determinant lemma, which stays accurate for a cluster far from mu0.
        factors = algebra.cholesky_with_scatter(scale, offsets - means[labels], labels)
        distances = kappa0 * sizes / (kappa0 + sizes) * algebra.mahalanobis(factors, means)
        log_dets = algebra.log_det(factors) + algebra.log1p(distances)
        log_gammas = algebra.log_rising((freedom - algebra.arange(d)) / 2, sizes[:, None] / 2)
        return (
            log_gammas.sum(axis=1)
            - d / 2 * (sizes * np.log(np.pi) + algebra.log1p(sizes / kappa0))
            - freedom / 2 * (log_dets - algebra.log_det(algebra.cholesky(scale)))
            - sizes / 2 * log_dets
        )

    def encode(self, X: Floats) -> Encoding:
        return encode_blocks([self], [X])

    def hypermodel(self, X: Floats) -> Hypermodel:
        return WishartHypermodel(self, X, blocks=[range(X.shape[1])])

    def curvatures(self) -> tuple[Curvature, ...]:
        pairs = tuple(combinations_with_replacement(range(len(self.mu0)), 2))
        elliptic = Curvature("elliptic", ellipses=(np.linalg.inv(self.sigma0),))
        return LINEAR, elliptic, Curvature("quadratic", products=pairs)

    def _posterior(self, rows: Floats) -> tuple[Floats, float, float, Floats]:
        """The posterior's mean, kappa and v, and the Cholesky factor of S_k."""
        kappa = self.kappa0 + len(rows)
        shift = (rows - self.mu0).sum(axis=0) / kappa
        # About the posterior mean, mu0 counts as one more row, of weight kappa0.
        offsets = np.vstack([rows - self.mu0 - shift, np.sqrt(self.kappa0) * shift])
        together = np.zeros(len(offsets), dtype=np.int64)
        factor = NUMPY.cholesky_with_scatter(self.nu0 * self.sigma0, offsets, together)[0]
        return self.mu0 + shift, kappa, self.nu0 + len(shift) + 1 + len(rows), factor

    def expected_log_likelihood(self, rows: Floats) -> Quadratic:
        # E[Lambda^-1] = v S_k^-1, and E[log |Lambda|] = log |S_k / 2| - sum digamma((v - j) / 2).
        mean, kappa, freedom, factor = self._posterior(rows)
        d = len(mean)
        log_det = NUMPY.log_det(factor / np.sqrt(2)) - digamma((freedom - np.arange(d)) / 2).sum()
        root = forward_substitute(factor, np.eye(d))
        return Quadratic(
            mean, -(log_det + d / kappa) / 2, np.zeros(d), -freedom / 2 * root @ root.T
        )

    def draw_parameters(
        self, X: Floats, labels: Ints, n_clusters: int, rng: np.random.Generator
    ) -> Gaussians:
        posteriors = [self._posterior(rows) for rows in cluster_rows(X, labels, n_clusters)]
        means, kappas, freedoms, factors = map(np.array, zip(*posteriors, strict=True))
        # Bartlett: A A' ~ Wishart(v, I), and then (L A'^-1)(L A'^-1)' ~ InverseWishart(v, L L').
        j = np.arange(X.shape[1])
        bartlett = np.tril(rng.standard_normal(factors.shape), -1)
        bartlett[:, j, j] = np.sqrt(rng.chisquare(freedoms[:, None] - j))
        roots = factors @ np.linalg.inv(bartlett).mT
        noise = np.einsum("kij,kj->ki", roots, rng.standard_normal(means.shape))
        return Gaussians(means + noise / np.sqrt(kappas)[:, None], roots)


def encode_blocks(priors: Sequence[NormalInverseWishart], tables: Sequence[Floats]) -> Encoding:
    """One kernel for independent priors, each on its own columns."""
    rows, freedoms, constants, log_base = [], [], np.zeros(len(tables[0]) + 1), 0.0
    for prior, X in zip(priors, tables, strict=True):
        d, factor = X.shape[1], np.linalg.cholesky(prior.nu0 * prior.sigma0)
        rows.append(forward_substitute(factor, X - prior.mu0))
        freedoms.append(prior.nu0 + d + 1)
        constants += constants_by_size(prior.kappa0, prior.nu0, d, len(X))
        log_base -= (d * np.log(np.pi) + NUMPY.log_det(factor)) / 2
    edges = np.cumsum([0] + [X.shape[1] for X in tables])
    kappas = np.array([prior.kappa0 for prior in priors])
    kernel = WishartKernel(edges, kappas, np.array(freedoms), constants)
    encoded = np.ascontiguousarray(np.hstack(rows) if len(rows) > 1 else rows[0])
    return Encoding(kernel, encoded, kernel._empty(), np.full(len(encoded), log_base))


@lru_cache(maxsize=4)
def constants_by_size(kappa0: float, nu0: float, d: int, n_rows: int) -> Floats:
    """For each k: log Gamma((v + k + 1) / 2) / Gamma((v + k + 1 - d) / 2), and the kappa term."""
    k = np.arange(n_rows + 1)
    log_gammas = NUMPY.log_rising((nu0 + 2 + k) / 2, d / 2)
    return np.asarray(log_gammas - d / 2 * np.log1p(1 / (kappa0 + k)))


# The compiled predictive of Normal-inverse-Wishart priors on independent blocks of columns.
#
# Rows arrive in coordinates where mu0 = 0 and nu0 sigma0 = I. In each block a cluster of k rows
# keeps its posterior mean and its scale matrix S, as S^-1 = U' diag(precision) U with U unit
# lower-triangular. Adding a row (step = +1) or removing one (step = -1) changes S by rank one:
#
#     S' = S + gain (x - mean)(x - mean)',  gain = step kappa / (kappa + step),  kappa = kappa0 + k
#
# so |S'| / |S| = 1 + gain q, with q = (x - mean)' S^-1 (x - mean). The predictive is a ratio of
# marginals, and so needs only q: a row's own cluster is never changed just to weigh the row.

# A cluster's fields. After two scratch fields for each column come, column by column: its mean,
# its precision, and its row of U up to the diagonal.
LOG_DET, JOIN_CONSTANT, STAY_CONSTANT, SCRATCH = range(4)
MEAN, PRECISION, U = range(3)


@lru_cache(maxsize=4)
def _empty_fields(edges: tuple[int, ...]) -> Floats:
    columns = [[0, 1] + [0] * j for width in np.diff(edges) for j in range(width)]
    return np.concatenate([np.zeros(SCRATCH + 2 * len(columns)), *columns])


@compiled_methods
class WishartKernel(NamedTuple):
    edges: Ints  # block b is columns edges[b] up to edges[b + 1]
    kappa0: Floats  # for each block
    freedom: Floats  # for each block: nu0 + its width + 1
    constants: Floats  # by cluster size: the terms of the log predictive that depend on it alone

    def _empty(self) -> Floats:
        return _empty_fields(tuple(self.edges.tolist())).copy()

    def log_predictive(self, cluster: LaneArray, x: Floats, size: Lanes, step: Lanes) -> Lanes:
        result = where(step > 0, cluster[JOIN_CONSTANT], cluster[STAY_CONSTANT])
        offsets, column = skip(cluster, SCRATCH), skip(cluster, SCRATCH + 2 * len(x))
        for block in range(len(self.kappa0)):
            first, q = self.edges[block], broadcast(0.0)
            for j in range(self.edges[block + 1] - first):
                offsets[j] = residual = x[np.uint64(first + j)] - column[MEAN]
                residual = plus_dot(residual, skip(column, U), offsets, j)
                q += residual * column[PRECISION] * residual
                column = skip(column, U + j)
            kappa0 = self.kappa0[block]
            growth = step * (kappa0 + size) / (kappa0 + (size + step)) * q
            result = where(growth > CANCELLATION - 1, result, math.nan)
            result -= step * 0.5 * (self.freedom[block] + size + step) * log1p(growth)
        return result

    def update(self, cluster: LaneArray, x: Floats, size: Lanes, step: Lanes) -> None:
        # Bierman's update of the factors, one column at a time: O(d^2), with no square roots.
        offsets, pulls = skip(cluster, SCRATCH), skip(cluster, SCRATCH + len(x))
        column, new_size = skip(cluster, SCRATCH + 2 * len(x)), size + step
        for block in range(len(self.kappa0)):
            first, share = self.edges[block], step / (self.kappa0[block] + new_size)
            gain = share * (self.kappa0[block] + size)
            ratio = inverse_ratio = broadcast(1.0)  # |S'| / |S| over the columns so far
            for j in range(self.edges[block + 1] - first):
                offsets[j] = residual = x[np.uint64(first + j)] - column[MEAN]
                column[MEAN] += share * residual
                residual = plus_dot(residual, skip(column, U), offsets, j)
                pulls[j] = pull = residual * column[PRECISION]
                shift = gain * residual * inverse_ratio
                for i in range(j):
                    old = column[U + i]
                    column[U + i] = old - shift * pulls[i]
                    pulls[i] += pull * old
                new_ratio = ratio + gain * residual * pull
                inverse_ratio = 1.0 / new_ratio
                column[PRECISION] *= ratio * inverse_ratio
                ratio, column = new_ratio, skip(column, U + j)
            cluster[LOG_DET] += log(ratio)
        half_log_det = cluster[LOG_DET] * 0.5
        cluster[JOIN_CONSTANT] = lookup(self.constants, new_size) - half_log_det
        cluster[STAY_CONSTANT] = lookup(self.constants, maximum(new_size - 1, 0.0)) - half_log_det
