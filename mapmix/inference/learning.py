"""Hyperparameters that were left out, and good partitions to start from."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from mapmix.arrays import Floats, Ints, Seed
from mapmix.inference.chain import Moves, run_sweeps
from mapmix.inference.climbing import climb
from mapmix.inference.partition import Partition
from mapmix.models.component import Component
from mapmix.models.data import as_labels, as_table
from mapmix.models.mixture import Mixture, as_mixture


class Prepared(NamedTuple):
    model: Mixture  # with nothing left out
    starts: list[Ints]  # distinct good partitions, best first


def learn(X: Any, model: Mixture | Component | None = None, seed: Seed = None) -> Mixture:
    """The model with every hyperparameter that was left out learned from X."""
    table = as_table(X)
    model = as_mixture(model).for_table(table)
    return prepare(table.values, model, np.random.default_rng(seed)).model


def fitted_to(X: Floats, model: Mixture, labels: Ints) -> Mixture:
    """The model with whatever was left out fitted to one given partition."""
    if not model.component.left_out:
        return model
    return replace(model, component=model.component.learner(X)(labels).component)


def prepare(X: Floats, model: Mixture, rng: np.random.Generator) -> Prepared:
    """``model`` has been through ``for_table``."""
    labels = np.zeros(len(X), dtype=np.int64)
    fitted = fitted_to(X, model, labels)
    starts = []
    for _ in range(4):
        partition = Partition(X, fitted, labels)
        run_sweeps(partition, Moves(split_merges=3), 10, rng)
        climb(partition, most_passes=10)
        labels = as_labels(partition.labels)
        fitted = fitted_to(X, model, labels)
        starts.append(labels)
    return Prepared(fitted, starts[::-1])
