"""Densities with known parameters under which a cluster's columns are independent."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from mapmix.arrays import Floats, Ints
from mapmix.models.algebra import NUMPY, Algebra


class IndependentColumns(ABC):
    """A missing cell then drops out of the density, and is drawn without regard to the others."""

    @property
    @abstractmethod
    def means(self) -> Floats: ...

    @property
    @abstractmethod
    def variances(self) -> Floats: ...

    def log_cells(self, X: Floats, cluster: int) -> Floats:
        """The log density of each cell, for ``log_density``. What it gives for NaN is ignored."""
        raise NotImplementedError

    @abstractmethod
    def draw_rows(self, labels: Ints, rng: np.random.Generator) -> Floats: ...

    @property
    def covariances(self) -> Floats:
        variances = self.variances
        return variances[:, :, None] * np.eye(variances.shape[1])

    def log_density(self, X: Floats) -> Floats:
        seen, clusters = ~np.isnan(X), range(len(self.means))
        return np.column_stack([self.log_cells(X, k).sum(axis=1, where=seen) for k in clusters])

    def simulate(
        self, labels: Ints, rng: np.random.Generator, given: Floats | None = None
    ) -> Floats:
        rows = self.draw_rows(labels, rng)
        return rows if given is None else np.where(np.isnan(given), rows, given)


def sizes_and_sums(X: Floats, labels: Ints, n_clusters: int = 0) -> tuple[Floats, Floats]:
    """Of shapes (cluster, 1) and (cluster, column). Clusters may have no rows."""
    sizes = np.bincount(labels, minlength=n_clusters).astype(float)
    sums, filled = np.zeros((len(sizes), X.shape[1])), NUMPY.sums(X, labels)
    sums[: len(filled)] = filled
    return sizes[:, None], sums


def draw_gamma(shape: Floats, rate: Floats, rng: np.random.Generator) -> Floats:
    """Gamma draws that are never 0, as those of a tiny shape would be after rounding."""
    shape, rate = np.broadcast_arrays(shape, rate)
    return np.asarray(np.maximum(rng.standard_gamma(shape), 1e-100) / rate)


def log_gamma_integral(algebra: Algebra, shape: Any, rate: Any, events: Any, exposure: Any) -> Any:
    """log E[r^events exp(-r exposure)] for r ~ Gamma(shape, rate)."""
    log_rates = shape * algebra.log1p(exposure / rate) + events * algebra.log(rate + exposure)
    return algebra.log_rising(shape, events) - log_rates
