"""Pilot fits: a good partition, with hyperparameters and missing cells that suit it.

From each of a few rough partitions, a pilot draws hyperparameters, samples briefly, and climbs.
Every chain starts from a pilot of its own, so that chains which agree have found the same answer
separately. A large table is searched on a random part of its rows, then grown to the whole.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle, islice
from typing import Any, NamedTuple

import numpy as np

from mapmix.arrays import Floats, Ints, Seed
from mapmix.data.constraints import FREE, UNKNOWN, Constraints
from mapmix.data.labels import as_labels
from mapmix.data.prepared import PreparedTable
from mapmix.inference.mcmc.chain import Chain
from mapmix.inference.mcmc.copies import Originals
from mapmix.inference.mcmc.latent import Latent, stacked, typical, typical_of_fewest
from mapmix.inference.mcmc.starts import RECIPES, Recipe, RoughPartitions
from mapmix.inference.mcmc.sweeps import Moves, run_sweeps
from mapmix.inference.state.climbing import climb
from mapmix.inference.state.clusters import UNASSIGNED
from mapmix.inference.state.splitting import halve_all, split_where_better
from mapmix.models.component import Component
from mapmix.models.hyperpriors import NothingLeftOut
from mapmix.models.mixture import Mixture, table_and_model
from mapmix.seeds import generator

_ROWS_SEARCHED = 1000
_GROWTH = 6
_MOST_ROWS_REFINED = 200_000  # beyond these, further rows are only placed
_SETTLING_STEPS = 4  # enough for hyperparameters to follow a partition that has changed
_POWERS = (0.6, 0.35, 1.0)  # of the posterior, in turn, at which halved clusters are sampled
_MOST_SHAKES = 12
_ROUNDS_OF_SPLITS = 2  # between two draws of the hyperparameters
# In nanoseconds, roughly. Once a search has spent its budget, it tries no further rough partition.
_LEAST_BUDGET, FULL_BUDGET, _BUDGET_A_CELL_SWEPT, _WORK_OF_A_SPLIT = 5e7, 1e9, 25.0, 1e5
_TYPICAL_OF = 40  # draws of the hyperparameters


class Start(NamedTuple):
    latent: Latent
    labels: Ints
    score: float = 0.0  # the log joint with the log hyperprior
    work: float = 0.0  # of finding it, roughly in nanoseconds


class PilotFit(NamedTuple):
    X: Floats  # with missing cells filled in
    model: Mixture  # with nothing left out
    labels: Ints


def learn(X: Any, model: Mixture | Component | None = None, seed: Seed = None) -> Mixture:
    """The model with every hyperparameter that was left out at a typical posterior value.

    ``mm.sample(X, mm.learn(X))`` then holds them fixed. A short chain finds them, so they differ a
    little from those in a posterior's ``.model``.

    >>> import mapmix as mm
    >>> model = mm.learn(mm.datasets.load("faithful"), mm.NormalInverseWishart(nu0=5), seed=1)
    >>> model.component.nu0, model.component.left_out
    (5.0, ())
    """
    table, model = table_and_model(X, model)
    check_columns_have_values(table)
    return pilot_fit(table.values, model, generator(seed), table.constraints).model


def pilot_fit(
    X: Floats, model: Mixture, rng: np.random.Generator, constraints: Constraints = FREE
) -> PilotFit:
    """One fixed prior, and a good partition under it. ``model`` has been through ``for_table``."""
    originals = Originals.of(X, model, constraints)
    latent = unfitted(originals.rows(X), model, originals.constraints(constraints))
    latent, labels, *_ = find_start(latent, RECIPES, rng)
    if latent.values:
        chain, moves = Chain.at(latent, labels, rng), Moves(split_merges=1)
        affordable = 1_000_000 // X.size
        if (n_draws := min(affordable, _TYPICAL_OF)) >= 10:
            # The pilot's partition may be a peak with little probability, which a chain must leave.
            chain.advance(moves, min(affordable, 4 * _TYPICAL_OF), chain.period, np.arange(0))
            _, drawn = chain.advance(moves, n_draws, chain.period, np.arange(n_draws))
            model = model.filled_with(typical_of_fewest(drawn.latent, drawn.labels))
        else:
            model = _typical_given(latent, model, labels, rng)
    latent, labels = replace(latent, model=model).most_probable(labels, rng)
    return PilotFit(originals.spread(latent.X, axis=0), model, originals.spread(labels))


def fitted_to(X: Floats, model: Mixture, labels: Ints) -> Mixture:
    """The model with whatever was left out at a typical value, given this partition."""
    if not model.component.left_out:
        return model
    return _typical_given(unfitted(X, model), model, labels, np.random.default_rng(0))


def _typical_given(
    latent: Latent, model: Mixture, labels: Ints, rng: np.random.Generator
) -> Mixture:
    step, values, draws = latent.hypermodel.given(latent.X, labels), latent.values, []
    for _ in range(_TYPICAL_OF):
        values = step(values, rng)
        draws.append(latent.hypermodel.hyperparameters(values))
    return model.filled_with(typical(stacked(draws[_TYPICAL_OF // 3 :])))


def unfitted(X: Floats, model: Mixture, constraints: Constraints = FREE) -> Latent:
    """The hyperparameters at their prior medians. Missing cells are still NaN."""
    hypermodel = model.component.hypermodel(X) if model.component.left_out else NothingLeftOut()
    check_classes_fit(model, constraints, len(X))
    cells = np.argwhere(np.isnan(X))
    return Latent(X, model, cells, hypermodel, {}, constraints).resumed(hypermodel.start())


def check_classes_fit(model: Mixture, constraints: Constraints, n_rows: int) -> None:
    count = constraints.n_classes
    if count and model.partition_prior.log_v(n_rows, np.array([count]))[0] == -np.inf:
        raise ValueError(f"{count} classes are known, but the prior allows fewer clusters")


def check_columns_have_values(table: PreparedTable) -> None:
    for j in np.flatnonzero(np.isnan(table.values).all(axis=0)):
        raise ValueError(f"column {table.columns[j]!r} has no values")


def start_from(latent: Latent, labels: Ints, rng: np.random.Generator) -> Start:
    """Given labels, with the rest of an ``unfitted`` state drawn to suit them."""
    X = latent.X.copy() if len(latent.cells) else latent.X
    for j in np.unique(latent.cells[:, 1]):
        # A value from the rest of the column is in any family's support.
        missing = np.isnan(X[:, j])
        X[missing, j] = rng.choice(X[~missing, j], missing.sum())
    latent = replace(latent, X=X).suited_to(labels, rng, _SETTLING_STEPS)
    for _ in range(6 if len(latent.cells) else 0):
        latent = latent.redrawn(labels, rng)[0]
    return Start(latent, labels)


def budget_for(n_sweeps: int, X: Floats) -> float:
    """A start is worth about a third of the run that follows it."""
    return float(np.clip(_BUDGET_A_CELL_SWEPT * n_sweeps * X.size, _LEAST_BUDGET, FULL_BUDGET))


def find_start(
    latent: Latent,
    recipes: Sequence[Recipe],
    rng: np.random.Generator,
    budget: float = FULL_BUDGET,
) -> Start:
    """The best of the pilots from these rough partitions, for an ``unfitted`` state."""
    if not len(latent.cells):
        return _search(latent, recipes, rng, budget)
    # Cells drawn from fine clusters would vouch for those clusters, so begin from a single one.
    latent = start_from(latent, np.zeros(len(latent.X), dtype=np.int64), rng).latent
    for _ in range(2):
        chain = Chain.at(*_search(latent, recipes, rng, budget)[:2], rng)
        n_redraws = int(np.clip(2e6 // latent.X.size, 4, 16))
        chain.advance(Moves(split_merges=2), n_redraws, chain.period, np.arange(0))
        latent = chain.latent
    return Start(latent, chain.partition.labels)


def _search(
    latent: Latent, recipes: Sequence[Recipe], rng: np.random.Generator, budget: float
) -> Start:
    """Missing cells stay as they are, so that the pilots' scores compare."""
    X, rows = latent.X, latent.constraints.shuffled(len(latent.X), rng)
    size = min(len(X), _ROWS_SEARCHED)
    best = _from_scratch(latent.on_rows(rows[:size]), recipes, rng, budget / 2)
    if size == len(X) and len(recipes) > 1:
        best = _shaken(best, rng, budget)
    while size < len(X):
        # The last step takes what is left, rather than leave a sliver for one more.
        size = len(X) if 2 * _GROWTH * size > len(X) else _GROWTH * size
        labels = np.append(best.labels, np.full(size - len(best.labels), UNASSIGNED))
        larger = latent.on_rows(rows[:size]).resumed(best.latent.values)
        climb(partition := larger.partition(labels), most_passes=2, merges=False)
        best = Start(larger, partition.labels)
        if size <= _MOST_ROWS_REFINED and len(recipes) > 1:
            best = _improved(best, 3, rng, 0.0)
        if size <= 2 * _GROWTH * _ROWS_SEARCHED and len(recipes) > 1:
            best = _shaken(best, rng, budget)
    return Start(
        latent.resumed(best.latent.values), as_labels(best.labels[np.argsort(rows)]), best.score
    )


def _from_scratch(
    latent: Latent, recipes: Sequence[Recipe], rng: np.random.Generator, budget: float
) -> Start:
    n_rows, prior = len(latent.X), latent.model.partition_prior
    rough = RoughPartitions(
        latent.constraints.averaged(latent.model.component.features(latent.X)), rng
    )

    def tried(n_clusters: int, axes: slice | None) -> Start:
        allowed = np.isfinite(prior.log_v(n_rows, np.arange(1, min(n_clusters, n_rows) + 1))).sum()
        return _improved(Start(latent, rough(allowed, axes)), 10, rng, budget)

    found, most = [tried(*recipes[0])], recipes[0][0]
    if (classes := latent.constraints.classes) is not None:
        found.append(_improved(_grown_from(classes, latent, rng), 10, rng, budget))
    for recipe in recipes[1:]:
        if sum(each.work for each in found) < budget:
            found.append(tried(*recipe))
    best = max(found, key=_score)
    while latent.values and 2 * most // 3 <= best.labels.max() < 2 * most < n_rows / 3:
        most *= 2  # so many clusters suggest more, which wide fitted clusters would hide
        best = max(best, tried(most, None), key=_score)
    return best


def _grown_from(classes: Ints, latent: Latent, rng: np.random.Generator) -> Start:
    """A cluster for each class, fitted to its known rows, and the other rows placed among them."""
    known = classes != UNKNOWN
    values = latent.on_rows(known).suited_to(classes[known], rng, 2 * _SETTLING_STEPS).values
    latent = latent.resumed(values)
    partition = latent.partition(np.where(known, classes, UNASSIGNED))
    return Start(latent, np.where(known, classes, partition.log_weights()[:, :-1].argmax(axis=1)))


def _improved(start: Start, n_sweeps: int, rng: np.random.Generator, budget: float) -> Start:
    """Sample for a while, then alternate drawing hyperparameters and climbing while that gains."""
    latent, labels, best, work = start.latent, start.labels, None, 0.0
    features = latent.model.component.features(latent.X)
    for turn in range(6 if latent.values else 1):
        latent = latent.suited_to(labels, rng, _SETTLING_STEPS * (1 if turn else 2))
        partition = latent.partition(labels)
        if turn == 0:
            run_sweeps(partition, Moves(split_merges=1), n_sweeps, rng)
            run_sweeps(partition, Moves(inverse_temperature=2), n_sweeps // 3, rng)
        climb(partition, most_passes=8)
        for _ in range(_ROUNDS_OF_SPLITS):
            work += 20 * partition.work_of_a_sweep + _WORK_OF_A_SPLIT * (partition.n_clusters + 10)
            if not split_where_better(partition, features, rng):
                break
            climb(partition, most_passes=4)
        labels = partition.labels
        score = partition.log_joint + latent.hypermodel.log_weight(latent.values, latent.X, labels)
        if best is not None and score < best.score + 0.5:
            break
        best = Start(latent, labels, score)
        if work > 3 * budget:
            break  # Tuning will do the rest.
    return (best or start)._replace(work=work)


def _shaken(start: Start, rng: np.random.Generator, budget: float) -> Start:
    """Halve every cluster, sample, merge again, and keep the result if it is better.

    A split that pays only once its neighbours have adjusted is beyond any single move.
    """
    latent, labels, work, failures = start.latent, start.labels, 0.0, 0
    features = latent.model.component.features(latent.X)
    for power in islice(cycle(_POWERS), _MOST_SHAKES):
        latent = latent.suited_to(labels, rng, 2)
        climb(partition := latent.partition(labels), most_passes=2)
        labels, before = partition.labels, partition.log_joint
        halve_all(partition, features, rng)
        run_sweeps(partition, Moves(inverse_temperature=power), 10, rng)
        work += 25 * partition.work_of_a_sweep
        climb(partition, most_passes=4, merges=False)
        climb(partition, most_passes=12)
        if partition.log_joint > before + 0.5:
            labels, failures = partition.labels, 0
        elif (failures := failures + 1) == len(_POWERS):
            break
        if work > 3 * budget:
            break
    return Start(latent, labels)


def _score(start: Start) -> float:
    return start.score
