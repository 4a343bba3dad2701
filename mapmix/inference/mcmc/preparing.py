"""From a user's table, perhaps with missing cells, to a full model and good partitions."""

from dataclasses import replace
from typing import Any

import numpy as np

from mapmix.arrays import Floats, Ints, Seed
from mapmix.data.table import Table
from mapmix.inference.mcmc.chain import Moves, run_sweeps
from mapmix.inference.mcmc.latent import Latent
from mapmix.inference.mcmc.learning import Prepared, fitted_to, prepare
from mapmix.inference.state.partition import Partition
from mapmix.models.component import Component
from mapmix.models.mixture import Mixture, table_and_model
from mapmix.seeds import generator


def learn(X: Any, model: Mixture | Component | None = None, seed: Seed = None) -> Mixture:
    """The model with every hyperparameter that was left out learned from X.

    >>> import mapmix as mm
    >>> model = mm.learn(mm.datasets.load("faithful"), mm.NormalInverseWishart(nu0=5), seed=1)
    >>> model.component.nu0, model.component.left_out
    (5.0, ())
    """
    table, model = table_and_model(X, model)
    return prepare_incomplete(table, model, generator(seed))[1].model


def prepare_incomplete(
    table: Table, model: Mixture, rng: np.random.Generator, quick: bool = False
) -> tuple[Floats, Prepared]:
    """``prepare`` for a table that may have NaN cells. Also returns the completed table."""
    missing = np.isnan(table.values)
    if not missing.any():
        return table.values, prepare(table.values, model, rng, quick)
    # Cells drawn from fine clusters would vouch for those clusters, so begin from a single one.
    X, labels = _filled_at_random(table, rng), np.zeros(len(missing), dtype=np.int64)
    latent = Latent(X, fitted_to(X, model, labels), np.argwhere(missing))
    for _ in range(6):
        latent, labels = latent.redrawn(labels, rng)
    for n_fits in (4, 2):
        fitted, (labels, *_) = prepare(latent.X, model, rng, quick)
        for _ in range(n_fits):  # stochastic EM
            latent, labels = _sampled(replace(latent, model=fitted), labels, rng)
            fitted = fitted_to(latent.X, model, labels)
    latent, labels = replace(latent, model=fitted).most_probable(labels, rng)
    return latent.X, Prepared(fitted, [labels])


def _sampled(latent: Latent, labels: Ints, rng: np.random.Generator) -> tuple[Latent, Ints]:
    for _ in range(int(np.clip(1e6 // latent.X.size, 2, 8))):
        latent, labels = latent.redrawn(labels, rng)
        partition = Partition(latent.X, latent.model, labels)
        run_sweeps(partition, Moves(split_merges=3), 3, rng)
        labels = partition.labels
    return latent, labels


def _filled_at_random(table: Table, rng: np.random.Generator) -> Floats:
    """Each missing cell from the rest of its column, which keeps it in any family's support."""
    X = table.values.copy()
    for name, column in zip(table.columns, X.T, strict=True):
        if (missing := np.isnan(column)).all():
            raise ValueError(f"column {name!r} has no values")
        column[missing] = rng.choice(column[~missing], missing.sum())
    return X
