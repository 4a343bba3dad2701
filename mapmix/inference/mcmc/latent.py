"""What a chain draws besides the partition: missing cells, and a family's own structure.

Cells are taken to be missing at random. Between sweeps the clusters' parameters are drawn, used,
and forgotten: given them, an incomplete row picks its cluster by the cells that it has, and then
draws the others. Doing both at once lets it cross between clusters that are far apart.
"""

from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from mapmix.arrays import Bools, Floats, Ints
from mapmix.data.labels import as_labels
from mapmix.models.component import Structured
from mapmix.models.mixture import Mixture


@dataclass(frozen=True, eq=False)
class Latent:
    """A completed table and a model. ``vector`` holds all that varies from draw to draw."""

    X: Floats
    model: Mixture
    cells: Ints  # (cell, 2): the row and column of each missing cell
    has_structure: bool = False

    @property
    def vector(self) -> Floats:
        structure: Any = self._structured.structure if self.has_structure else []
        return np.append(self.X[*self.cells.T], structure)

    @property
    def _structured(self) -> Structured:
        return cast(Structured, self.model.component)

    def at(self, vector: Floats) -> "Latent":
        X, component = self.X, self.model.component
        if len(self.cells):
            X = X.copy()
            X[*self.cells.T] = vector[: len(self.cells)]
        if self.has_structure:
            component = self._structured.with_structure(vector[len(self.cells) :].astype(np.int64))
        return replace(self, X=X, model=replace(self.model, component=component))

    def redrawn(self, labels: Ints, rng: np.random.Generator) -> tuple["Latent", Ints]:
        """One Gibbs update. Incomplete rows may change cluster."""
        X, component = self.X, self.model.component
        if len(self.cells):
            X, labels = self._imputed(labels, rng)
        if self.has_structure:
            structure = self._structured.draw_structure(X, labels, rng)
            component = self._structured.with_structure(structure)
        return replace(self, X=X, model=replace(self.model, component=component)), labels

    def _incomplete(self) -> tuple[Ints, Floats]:
        rows, places = np.unique(self.cells[:, 0], return_inverse=True)
        given = self.X[rows]
        given[places, self.cells[:, 1]] = np.nan
        return rows, given

    def _imputed(self, labels: Ints, rng: np.random.Generator) -> tuple[Floats, Ints]:
        (rows, given), sizes = self._incomplete(), np.bincount(labels)
        densities = self.model.component.draw_parameters(self.X, labels, len(sizes), rng)
        # Rows move only among clusters that a resting row holds open, so that K stays fixed.
        moving = rng.random(len(rows)) < 0.8
        held: Bools = sizes > np.bincount(labels[rows[moving]], minlength=len(sizes))
        moving &= held[labels[rows]]
        X, labels = self.X.copy(), labels.copy()
        if moving.any():
            weights = rng.gamma(sizes[held] - self.model.partition_prior.s)  # Dirichlet, unscaled
            scores = densities.log_density(given[moving])[:, held] + np.log(weights + 1e-300)
            choices = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
            labels[rows[moving]] = np.flatnonzero(held)[choices]
        X[rows] = densities.simulate(labels[rows], rng, given)
        return X, labels

    def most_probable(self, labels: Ints, rng: np.random.Generator) -> tuple["Latent", Ints]:
        """Each incomplete row in its most probable cluster, with its cells drawn from there."""
        (rows, given), sizes = self._incomplete(), np.bincount(labels)
        total = np.full((len(rows), len(sizes)), -np.inf)
        for _ in range(20):
            densities = self.model.component.draw_parameters(self.X, labels, len(sizes), rng)
            total = np.logaddexp(total, densities.log_density(given))
        X, labels = self.X.copy(), labels.copy()
        labels[rows] = (total + np.log(sizes - self.model.partition_prior.s)).argmax(axis=1)
        X[rows] = densities.simulate(labels[rows], rng, given)
        return replace(self, X=X), as_labels(labels)
