"""From a user's table, perhaps with missing cells, to a full model and good partitions."""

from typing import Any

import numpy as np

from mapmix.arrays import Floats, Seed
from mapmix.inference.chain import Moves, run_sweeps
from mapmix.inference.latent import Latent
from mapmix.inference.learning import Prepared, fitted_to, prepare
from mapmix.inference.partition import Partition
from mapmix.models.component import Component
from mapmix.models.data import Table, as_table
from mapmix.models.mixture import Mixture, as_mixture

_DONORS = 500


def learn(X: Any, model: Mixture | Component | None = None, seed: Seed = None) -> Mixture:
    """The model with every hyperparameter that was left out learned from X.

    >>> import mapmix as mm
    >>> model = mm.learn(mm.datasets.load("faithful"), mm.NormalInverseWishart(nu0=5), seed=1)
    >>> model.component.nu0, model.component.left_out
    (5.0, ())
    """
    table = as_table(X, model, allow_missing=True)
    model = as_mixture(model).for_table(table)
    return prepare_incomplete(table, model, np.random.default_rng(seed))[1].model


def prepare_incomplete(
    table: Table, model: Mixture, rng: np.random.Generator, quick: bool = False
) -> tuple[Floats, Prepared]:
    """``prepare`` for a table that may have NaN cells. Also returns the completed table."""
    missing = np.isnan(table.values)
    if not missing.any():
        return table.values, prepare(table.values, model, rng, quick)
    X, cells = _borrow_from_neighbours(table, rng), np.argwhere(missing)
    for _ in range(2):  # the second search sees cells that were drawn from the first one's clusters
        fitted, (labels, *_) = prepare(X, model, rng, quick)
        for _ in range(3):  # stochastic EM
            latent = Latent(X, fitted, cells)
            for _ in range(int(np.clip(1e6 // X.size, 2, 8))):
                latent, labels = latent.redrawn(labels, rng)
                partition = Partition(latent.X, fitted, labels)
                run_sweeps(partition, Moves(coldness=2), 1, rng)
                labels = partition.labels
            X, fitted = latent.X, fitted_to(latent.X, model, labels)
    latent, labels = Latent(X, fitted, cells).most_probable(labels, rng)
    return latent.X, Prepared(fitted, [labels])


def _borrow_from_neighbours(table: Table, rng: np.random.Generator) -> Floats:
    """A first completion, within any family's support: each cell from the nearest row with one."""
    X, seen = table.values.copy(), ~np.isnan(table.values)
    for column in np.flatnonzero(~seen.any(axis=0)):
        raise ValueError(f"column {table.columns[column]!r} has no values")
    # Ranks need no scale, and no outlier can dominate them.
    ranks = np.column_stack([_mid_ranks(column) for column in X.T]) * seen
    for column in np.flatnonzero(~seen.all(axis=0)):
        donors = rng.permutation(np.flatnonzero(seen[:, column]))[:_DONORS]
        theirs, known = ranks[donors].T, seen[donors].T.astype(float)
        takers = np.flatnonzero(~seen[:, column])
        for rows in np.array_split(takers, 1 + len(takers) // 2000):
            ours = ranks[rows]
            squares = ours**2 @ known - 2 * ours @ theirs + seen[rows] @ theirs**2
            # A cell that the donor lacks counts as two random ranks would: 1/6.
            squares += seen[rows] @ (1 - known) / 6 + 1e-9 * rng.random(squares.shape)
            X[rows, column] = X[donors[squares.argmin(axis=1)], column]
    return X


def _mid_ranks(column: Floats) -> Floats:
    ordered = np.sort(column[~np.isnan(column)])
    sides = np.searchsorted(ordered, column) + np.searchsorted(ordered, column, side="right")
    return sides / (2 * len(ordered))
