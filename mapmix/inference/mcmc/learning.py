"""Hyperparameters that were left out, and good partitions to start from.

Each needs the other, so they are found together: from several rough partitions, fit the
hyperparameters to the partition, move the partition under them, and repeat. The pair with the
highest log joint, after the family's charge for its fitted values, wins. The values are then held
fixed, so that scores compare across chains and searches, and the separability theorem applies.

A large table is searched on a random part of its rows, and the winner is grown to the whole.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mapmix.arrays import Floats, Ints
from mapmix.data.labels import as_labels
from mapmix.data.repeats import without_copies
from mapmix.inference.map.local_search import LocalSearch
from mapmix.inference.mcmc.chain import Moves, run_sweeps
from mapmix.inference.mcmc.starts import RECIPES, RoughPartitions
from mapmix.inference.state.climbing import climb
from mapmix.inference.state.clusters import UNASSIGNED
from mapmix.inference.state.partition import Partition
from mapmix.models.mixture import Mixture

_ROWS_SEARCHED = 1000
_GROWTH = 6
_MOST_ROWS_REFINED = 200_000  # beyond these, further rows are only placed
_FINALISTS = 3
# A handful of rows always shows some pattern, so one cluster stands until beaten 20 to 1.
_BENEFIT_OF_DOUBT = float(np.log(20))
_START_MARGIN = 10.0  # nats: a worse partition would hold a chain where there is little mass


class Prepared(NamedTuple):
    model: Mixture  # with nothing left out
    starts: list[Ints]  # distinct good partitions, best first


class _Candidate(NamedTuple):
    score: float
    model: Mixture
    labels: Ints


def fitted_to(X: Floats, model: Mixture, labels: Ints) -> Mixture:
    """The model with whatever was left out fitted to one given partition."""
    if not model.component.left_out:
        return model
    return replace(model, component=model.component.learner(X)(labels).component)


def prepare(X: Floats, model: Mixture, rng: np.random.Generator, quick: bool = False) -> Prepared:
    """``model`` has been through ``for_table``. With nothing to learn, ``quick`` makes one try."""
    thorough = bool(model.component.left_out) or not quick
    rows = rng.permutation(len(X))
    size = min(len(X), _ROWS_SEARCHED)
    search = _Search(X[rows[:size]], model, rng)
    candidates = search.from_scratch(RECIPES if thorough else RECIPES[:1])
    while size < len(X):
        # The last step takes what is left, rather than leave a sliver for one more.
        size = len(X) if 2 * _GROWTH * size > len(X) else _GROWTH * size
        search = _Search(X[rows[:size]], model, rng)
        candidates = [search.grown(candidates[0], refine=thorough)]
    best, order = candidates[0], np.argsort(rows)
    return Prepared(best.model, [as_labels(each[order]) for each in search.starts(candidates)])


class _Search:
    """The alternation on one set of rows. Candidates label only the rows that are learned from."""

    def __init__(self, X: Floats, model: Mixture, rng: np.random.Generator) -> None:
        self.all_rows, self.model, self.rng = X, model, rng
        self.learning = bool(model.component.left_out)
        self.kept = np.arange(len(X))
        if self.learning and len(X) <= 2 * _GROWTH * _ROWS_SEARCHED:
            self.kept = without_copies(model.component.features(X))
        self.X = X[self.kept]
        self.learner = model.component.learner(self.X) if self.learning else None

    def from_scratch(self, recipes: Sequence[tuple[int, slice | None]]) -> list[_Candidate]:
        rough = RoughPartitions(self.model.component.features(self.X), self.rng)
        found = _best_first([self._tried(rough, *each) for each in recipes])
        tried = max(n_clusters for n_clusters, _ in RECIPES)
        while self.learning and found[0].labels.max() >= 2 * tried // 3 and tried < len(self.X) / 6:
            tried *= 2  # so many clusters suggest more, which wide learned clusters would hide
            found = _best_first([*found, self._tried(rough, tried, None)])
        for place in range(min(_FINALISTS, len(found)) if self.learning else 0):
            for _ in range(3):
                found[place] = self._improved(found[place], 40)
        return [self._with_all_rows(each) for each in _best_first(found)]

    def _tried(self, rough: RoughPartitions, n_clusters: int, axes: slice | None) -> _Candidate:
        counts = np.arange(1, min(n_clusters, len(self.X)) + 1)
        allowed = np.isfinite(self.model.partition_prior.log_v(len(self.X), counts)).sum()
        return self._improved(self._scored(rough(allowed, axes)), 10)

    def grown(self, earlier: _Candidate, refine: bool) -> _Candidate:
        """Place the further rows, which follow the earlier ones, then look for finer clusters."""
        labels = np.full(len(self.all_rows), UNASSIGNED)
        labels[: len(earlier.labels)] = earlier.labels
        partition = Partition(self.X, earlier.model, labels[self.kept])
        climb(partition, most_passes=2, merges=False)
        if refine and len(self.X) <= _MOST_ROWS_REFINED:
            return self._with_all_rows(self._improved(self._scored(partition.labels), 5))
        return self._scored(partition.labels, partition)

    def starts(self, candidates: list[_Candidate]) -> list[Ints]:
        """The candidates that are nearly as good as the first, under its model."""
        if len(candidates) == 1:
            return [candidates[0].labels]
        partition, scores = Partition(self.all_rows, candidates[0].model, candidates[0].labels), []
        for candidate in candidates:
            partition.assign(candidate.labels)
            scores.append(partition.log_joint)
        near = np.array(scores) >= scores[0] - _START_MARGIN
        return [each.labels for each, keep in zip(candidates, near, strict=True) if keep]

    def _scored(self, labels: Ints, holder: Partition | None = None) -> _Candidate:
        """With the hyperparameters refitted. Given ones need no new ``holder`` of these labels."""
        if self.learner is None:
            holder = holder or Partition(self.X, self.model, labels)
            return _Candidate(holder.log_joint, self.model, labels)
        component, log_hyperprior = self.learner(labels)
        model = replace(self.model, component=component)
        score = Partition(self.X, model, labels).log_joint + log_hyperprior
        return _Candidate(score + (0 if labels.any() else _BENEFIT_OF_DOUBT), model, labels)

    def _improved(self, start: _Candidate, n_sweeps: int) -> _Candidate:
        """Sample for a while, then alternate climbing and fitting for as long as that gains."""
        best = current = start
        for turn in range(6 if self.learning else 1):
            search = LocalSearch(self.X, current.model, self.rng)
            search.partition.assign(current.labels)
            if turn == 0:
                run_sweeps(search.partition, Moves(split_merges=1), n_sweeps, self.rng)
                run_sweeps(search.partition, Moves(inverse_temperature=2), n_sweeps // 3, self.rng)
            climb(search.partition, most_passes=8)
            while search.split_where_better():
                climb(search.partition, most_passes=4)
            if np.array_equal(labels := search.partition.labels, current.labels):
                break
            previous, current = current, self._scored(labels, search.partition)
            best = max(best, current, key=lambda each: each.score)
            if turn and current.score < previous.score + 0.5:
                break
        return best

    def _with_all_rows(self, candidate: _Candidate) -> _Candidate:
        if len(self.X) == len(self.all_rows):
            return candidate
        labels = np.full(len(self.all_rows), UNASSIGNED)
        labels[self.kept] = candidate.labels
        partition = Partition(self.all_rows, candidate.model, labels)
        climb(partition, most_passes=1)
        return candidate._replace(labels=partition.labels)


def _best_first(candidates: list[_Candidate]) -> list[_Candidate]:
    distinct = {each.labels.tobytes(): each for each in candidates}
    return sorted(distinct.values(), key=lambda each: -each.score)
