"""Gaussian densities with known parameters, as drawn by the Normal families."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mapmix.arrays import Bools, Floats, Ints
from mapmix.models.algebra import NUMPY, cluster_rows, forward_substitute


@dataclass(frozen=True, eq=False)
class Gaussians:
    means: Floats  # (cluster, column)
    roots: Floats  # (cluster, column, column): any R with R R' = covariance

    @property
    def covariances(self) -> Floats:
        return self.roots @ self.roots.mT

    def log_density(self, X: Floats) -> Floats:
        densities = np.zeros((len(X), len(self.means)))
        for rows, seen in missing_patterns(X):
            if seen.any():
                cells, factors = X[rows][:, seen], _triangular(self.roots[:, seen])
                constants = seen.sum() * np.log(2 * np.pi) + NUMPY.log_det(factors)
                for cluster, mean in enumerate(self.means[:, seen]):
                    distances = NUMPY.mahalanobis(factors[cluster], cells - mean)
                    densities[rows, cluster] = -(constants[cluster] + distances) / 2
        return densities

    def simulate(
        self, labels: Ints, rng: np.random.Generator, given: Floats | None = None
    ) -> Floats:
        noise = rng.standard_normal((len(labels), self.means.shape[1]))
        X = np.full(noise.shape, np.nan) if given is None else given.copy()
        for rows, seen in missing_patterns(X):
            # With the seen columns first, x = mean + L z: they fix the first z, the rest are free.
            order, n_seen = np.argsort(~seen, kind="stable"), int(seen.sum())
            factors = _triangular(self.roots[:, order])
            for cluster, members in enumerate(cluster_rows(rows, labels[rows])):
                if len(members):
                    mean, factor, z = self.means[cluster, order], factors[cluster], noise[members]
                    offsets = X[np.ix_(members, order[:n_seen])] - mean[:n_seen]
                    z[:, :n_seen] = forward_substitute(factor[:n_seen, :n_seen], offsets)
                    X[np.ix_(members, order[n_seen:])] = mean[n_seen:] + z @ factor[n_seen:].T
        return X


def missing_patterns(X: Floats) -> Iterator[tuple[Ints, Bools]]:
    """Each set of rows that share a pattern of NaN, with the columns that they do have."""
    seen = ~np.isnan(X)
    if (seen == seen[:1]).all():
        yield np.arange(len(X)), seen.all(axis=0)
        return
    order = np.lexsort(seen.T)
    changes = np.flatnonzero((seen[order[1:]] != seen[order[:-1]]).any(axis=1))
    for rows in np.split(order, changes + 1):
        yield rows, seen[rows[0]]


def _triangular(roots: Floats) -> Floats:
    """The Cholesky factors of R R', without squaring its condition number."""
    factors = np.linalg.qr(roots.mT, mode="r").mT
    return np.asarray(factors * np.sign(np.diagonal(factors, axis1=1, axis2=2))[:, None, :])
