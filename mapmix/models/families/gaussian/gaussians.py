"""Gaussian densities with known parameters, as drawn by the Normal families."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mapmix.arrays import Floats, Ints
from mapmix.models.algebra import NUMPY, cholesky_from_root, cluster_rows, forward_substitute
from mapmix.models.component import Component


class GaussianComponent(Component):
    """A Normal family, whose ``sigma0`` is singular if it is learned on redundant columns."""

    @property
    def fits_variances(self) -> bool:
        return "sigma0" in self.left_out

    def sets_columns_aside(self, n_columns: int) -> bool:
        """Values given by column fix the columns. If for fewer, they were learned on those kept."""
        given = [value for value in self.hyperparameters.values() if np.iterable(value)]
        if not given:
            return self.fits_variances
        return any(isinstance(value, np.ndarray) and len(value) < n_columns for value in given)


@dataclass(frozen=True, eq=False)
class Gaussians:
    means: Floats  # (cluster, column)
    roots: Floats  # (cluster, column, column): any R with R R' = covariance

    @property
    def covariances(self) -> Floats:
        return self.roots @ self.roots.mT

    def log_density(self, X: Floats) -> Floats:
        factors = cholesky_from_root(self.roots)
        log_dets, d = NUMPY.log_det(factors), X.shape[1]
        whiteners = np.stack([forward_substitute(factor, np.eye(d)) for factor in factors])
        densities = np.empty((len(X), len(self.means)))
        for rows, holes in _by_number_missing(X):
            cells, constant = X[rows], (d - holes.shape[1]) * np.log(2 * np.pi)
            for cluster, whitener in enumerate(whiteners):
                # p(seen) = p(seen, rest) / p(rest | seen), taken at the rest's conditional mean.
                offsets, hole_factors = _completed(cells - self.means[cluster], holes, whitener)
                whitened = offsets @ whitener
                log_det = log_dets[cluster] + NUMPY.log_det(hole_factors)
                distances = np.einsum("ij,ij->i", whitened, whitened)
                densities[rows, cluster] = -(constant + log_det + distances) / 2
        return densities

    def simulate(
        self, labels: Ints, rng: np.random.Generator, given: Floats | None = None
    ) -> Floats:
        X = rng.standard_normal((len(labels), self.means.shape[1]))
        factors = cholesky_from_root(self.roots)
        for cluster, members in enumerate(cluster_rows(np.arange(len(X)), labels)):
            X[members] = free = self.means[cluster] + X[members] @ factors[cluster].T
            if given is not None and len(members):
                # A free draw, moved by the regression on how far it misses the given cells, is a
                # conditional draw (Hoffman & Ribak 1991).
                whitener = forward_substitute(factors[cluster], np.eye(X.shape[1]))
                misses = given[members] - free
                for rows, holes in _by_number_missing(misses):
                    X[members[rows]] += _completed(misses[rows], holes, whitener)[0]
        return X if given is None else np.where(np.isnan(given), X, given)


def _by_number_missing(X: Floats) -> Iterator[tuple[Ints, Ints]]:
    """Batches of rows with equally many NaN cells, and the columns of those cells (row, hole)."""
    missing = np.isnan(X)
    counts = missing.sum(axis=1)
    for count in np.flatnonzero(np.bincount(counts)):
        alike = np.flatnonzero(counts == count)
        for rows in np.array_split(alike, 1 + len(alike) * count**2 // 2**22):
            yield rows, np.nonzero(missing[rows])[1].reshape(len(rows), count)


def _completed(offsets: Floats, holes: Ints, whitener: Floats) -> tuple[Floats, Floats]:
    """Fill the holes in offsets from the mean with their conditional means.

    With precision P = whitener whitener', those are -P[holes, holes]^-1 P[holes, seen] offsets.
    Also returns the Cholesky factor of each P[holes, holes].
    """
    if holes.shape[1] == 0:
        return offsets, np.empty((1, 0, 0))
    rows, precision = np.arange(len(holes))[:, None], whitener @ whitener.T
    precision *= 1 + 1e-13 * np.eye(len(precision))  # stays positive definite beside an outlier
    offsets[rows, holes] = 0
    among_holes = precision[holes[:, :, None], holes[:, None, :]]
    pulls = (offsets @ precision)[rows, holes]
    offsets[rows, holes] = -np.linalg.solve(among_holes, pulls[..., None])[..., 0]
    return offsets, np.linalg.cholesky(among_holes)
