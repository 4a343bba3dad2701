"""What a chain draws besides the partition, as named parts: hyperparameters and missing cells.

Cells are taken to be missing at random. Between sweeps the clusters' parameters are drawn, used,
and forgotten: given them, an incomplete row picks its cluster by the cells that it has, and then
draws the others. Doing both at once lets it cross between clusters that are far apart.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from mapmix.arrays import Bools, Floats, Ints
from mapmix.data.constraints import FREE, Constraints
from mapmix.data.labels import as_labels
from mapmix.inference.state.partition import Partition
from mapmix.models.hyperpriors import Hypermodel, NothingLeftOut, Values
from mapmix.models.mixture import Mixture

CELLS = "cells"  # the name of the part that holds the missing cells


@dataclass(frozen=True, eq=False)
class Latent:
    """A completed table and a model with nothing left out."""

    X: Floats
    model: Mixture
    cells: Ints = field(default_factory=lambda: np.empty((0, 2), np.int64))  # each (row, column)
    hypermodel: Hypermodel = field(default_factory=NothingLeftOut)
    values: Values = field(default_factory=dict)  # the hypermodel's, of which ``model`` is made
    constraints: Constraints = FREE

    def partition(self, labels: Ints) -> Partition:
        return Partition(self.X, self.model, labels, constraints=self.constraints)

    def on_rows(self, rows: Ints | Bools) -> Latent:
        """For a search that leaves missing cells as they are."""
        return replace(self, X=self.X[rows], constraints=self.constraints.take(rows))

    @property
    def parts(self) -> Values:
        """All that varies from draw to draw, by name."""
        return self._cells | self.hypermodel.hyperparameters(self.values)

    @property
    def checkpoint(self) -> Values:
        """What ``resumed`` needs for a chain to go on from here."""
        return self._cells | self.values

    @property
    def _cells(self) -> Values:
        return {CELLS: self.X[*self.cells.T]} if len(self.cells) else {}

    def at(self, parts: Values) -> Latent:
        X = self.X
        if CELLS in parts:
            X = X.copy()
            X[*self.cells.T] = parts[CELLS]
        return replace(self, X=X, model=self.model.with_values(_without_cells(parts)))

    def resumed(self, checkpoint: Values) -> Latent:
        values = _without_cells(checkpoint)
        cells = {CELLS: checkpoint[CELLS]} if CELLS in checkpoint else {}
        return replace(self, values=values).at(cells | self.hypermodel.hyperparameters(values))

    def suited_to(self, labels: Ints, rng: np.random.Generator, n_steps: int = 1) -> Latent:
        """With the hyperparameters drawn again, given this partition."""
        if not self.values:
            return self
        step, values = self.hypermodel.given(self.X, labels), self.values
        for _ in range(n_steps):
            values = step(values, rng)
        return self.resumed(values)

    def redrawn(self, labels: Ints, rng: np.random.Generator) -> tuple[Latent, Ints]:
        """One update of every part. Incomplete rows may change cluster."""
        latent = self.suited_to(labels, rng)
        return latent._imputed(labels, rng) if len(self.cells) else (latent, labels)

    def _incomplete(self) -> tuple[Ints, Floats]:
        rows, places = np.unique(self.cells[:, 0], return_inverse=True)
        given = self.X[rows]
        given[places, self.cells[:, 1]] = np.nan
        return rows, given

    def _imputed(self, labels: Ints, rng: np.random.Generator) -> tuple[Latent, Ints]:
        (rows, given), sizes = self._incomplete(), np.bincount(self.constraints.of_units(labels))
        densities = self.model.component.draw_parameters(self.X, labels, len(sizes), rng)
        # Rows move only among clusters that a resting row holds open, so that K stays fixed.
        moving = (rng.random(len(rows)) < 0.8) & self.constraints.leave_free(rows)
        held: Bools = sizes > np.bincount(labels[rows[moving]], minlength=len(sizes))
        moving &= held[labels[rows]]
        X, labels = self.X.copy(), labels.copy()
        if moving.any():
            weights = rng.gamma(sizes[held] - self.model.partition_prior.s)  # Dirichlet, unscaled
            scores = densities.log_density(given[moving])[:, held] + np.log(weights + 1e-300)
            choices = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
            labels[rows[moving]] = np.flatnonzero(held)[choices]
        X[rows] = densities.simulate(labels[rows], rng, given)
        return replace(self, X=X), labels

    def most_probable(self, labels: Ints, rng: np.random.Generator) -> tuple[Latent, Ints]:
        """Each incomplete row in its most probable cluster, with its cells drawn from there."""
        if not len(self.cells):
            return self, labels
        (rows, given), sizes = self._incomplete(), np.bincount(self.constraints.of_units(labels))
        total = np.full((len(rows), len(sizes)), -np.inf)
        for _ in range(20):
            densities = self.model.component.draw_parameters(self.X, labels, len(sizes), rng)
            total = np.logaddexp(total, densities.log_density(given))
        X, labels = self.X.copy(), labels.copy()
        likeliest = (total + np.log(sizes - self.model.partition_prior.s)).argmax(axis=1)
        labels[rows] = np.where(self.constraints.leave_free(rows), likeliest, labels[rows])
        X[rows] = densities.simulate(labels[rows], rng, given)
        return replace(self, X=X), as_labels(labels)


def _without_cells(parts: Values) -> Values:
    return {name: value for name, value in parts.items() if name != CELLS}


def typical(draws: Values) -> Values:
    """One value for each hyperparameter, from draws along the first axis.

    Numbers and vectors get their medians. A matrix gets its mean, which stays positive definite,
    and whole numbers, such as each column's block, their commonest row.
    """
    found = {}
    for name, values in _without_cells(draws).items():
        if values.dtype.kind == "i":
            rows, counts = np.unique(values, axis=0, return_counts=True)
            found[name] = rows[counts.argmax()]
        else:
            found[name] = values.mean(axis=0) if values.ndim > 2 else np.median(values, axis=0)
    return found


def typical_of_fewest(draws: Values, labels: Ints) -> Values:
    """``typical`` of the tenth of the draws with the fewest clusters, as a prior for the MAP.

    A MAP has far fewer clusters than most draws, and the more clusters a draw has, the narrower
    its prior expects them to be.
    """
    counts = labels.max(axis=1)
    fewest = counts <= np.quantile(counts, 0.1)
    return typical({name: values[fewest] for name, values in draws.items()})


def stacked(draws: list[Values]) -> Values:
    return {name: np.array([draw[name] for draw in draws]) for name in draws[0]}
