"""Gaussian densities with known parameters, as drawn by the Normal families."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mapmix.arrays import Floats, Ints
from mapmix.compiled.jit import compiled
from mapmix.models.algebra import NUMPY, cholesky_from_root, cluster_rows, forward_substitute
from mapmix.models.cholesky import SINGULAR, whiten
from mapmix.models.component import Component

_BATCH_CELLS = 2**16  # so few stay in the processor's cache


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

    @cached_property
    def _factors(self) -> Floats:
        return cholesky_from_root(self.roots)

    @cached_property
    def _whiteners(self) -> Floats:
        eye = np.eye(self.means.shape[1])
        return np.stack([forward_substitute(factor, eye) for factor in self._factors])

    def log_density(self, X: Floats) -> Floats:
        densities, step = np.empty((len(self.means), len(X))), 1 + _BATCH_CELLS // X.shape[1]
        for at in range(0, len(X), step):
            self._fill_densities(X[at : at + step], densities[:, at : at + step])
        return densities.T

    def _fill_densities(self, X: Floats, densities: Floats) -> None:
        log_dets, missing = NUMPY.log_det(self._factors), np.isnan(X)
        constants = (X.shape[1] - missing.sum(axis=1)) * np.log(2 * np.pi)
        has_gaps = missing.any()
        X = np.asarray(X, order="C" if has_gaps else "F")  # By column, NumPy's loops are long.
        for cluster, whitener in enumerate(self._whiteners):
            # p(seen) = p(seen, rest) / p(rest | seen), taken at the rest's conditional mean.
            offsets = X - self.means[cluster]
            log_det = log_dets[cluster] + (_complete(offsets, whitener) if has_gaps else 0.0)
            whitened = whitener.T @ offsets.T
            distances = np.einsum("ij,ij->j", whitened, whitened)
            densities[cluster] = -(constants + log_det + distances) / 2

    def simulate(
        self, labels: Ints, rng: np.random.Generator, given: Floats | None = None
    ) -> Floats:
        X = rng.standard_normal((len(labels), self.means.shape[1]))
        for cluster, members in enumerate(cluster_rows(np.arange(len(X)), labels)):
            X[members] = free = self.means[cluster] + X[members] @ self._factors[cluster].T
            if given is not None and len(members):
                # A free draw, moved by the regression on how far it misses the given cells, is a
                # conditional draw (Hoffman & Ribak 1991).
                _complete(misses := given[members] - free, self._whiteners[cluster])
                X[members] += misses
        return X if given is None else np.where(np.isnan(given), X, given)


def _complete(offsets: Floats, whitener: Floats) -> Floats:
    """Replace each NaN in the offsets from the mean with its conditional mean.

    With precision P = whitener whitener', the missing cells m of a row get -P_mm^-1 P_mo x_o.
    Returns each row's log |P_mm|.
    """
    d, precision, log_dets = len(whitener), whitener @ whitener.T, np.zeros(len(offsets))
    precision *= 1 + 10 * SINGULAR * np.eye(d)  # stays positive definite beside an outlier
    _regress(offsets, precision, log_dets, np.empty(d, np.int64), np.empty((d + 1, d)))
    return log_dets


@compiled
def _regress(
    offsets: Floats, precision: Floats, log_dets: Floats, gaps: Ints, work: Floats
) -> None:
    for row in range(len(offsets)):
        x, pulls, count = offsets[row], work[-1], 0
        for j in range(len(x)):
            if math.isnan(x[j]):
                gaps[count], x[j], count = j, 0.0, count + 1
        for a in range(count):
            pulls[a] = 0.0
            for j in range(len(x)):
                pulls[a] -= precision[gaps[a], j] * x[j]
            for b in range(a + 1):
                work[a, b] = precision[gaps[a], gaps[b]]
        root = work[:count, :count]
        log_dets[row] = whiten(root, root)  # P_mm^-1 = root' root
        for a in range(count):
            whitened = 0.0
            for b in range(a + 1):
                whitened += root[a, b] * pulls[b]
            for b in range(a + 1):
                x[gaps[b]] += root[a, b] * whitened
