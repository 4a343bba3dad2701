"""Iterated local search: perturb the partition, climb, and keep what is no worse."""

from typing import NamedTuple

import numpy as np

from mapmix.arrays import Floats, Ints
from mapmix.data.constraints import FREE, Constraints
from mapmix.data.labels import as_labels
from mapmix.inference.map.exchange import exchange
from mapmix.inference.mcmc.sweeps import Moves, run_sweeps
from mapmix.inference.state.climbing import LEAST_GAIN, climb
from mapmix.inference.state.clusters import UNASSIGNED
from mapmix.inference.state.partition import Partition
from mapmix.inference.state.splitting import scaled_features, split_where_better, two_means
from mapmix.models.mixture import Mixture

_HOTTEST, _COLDEST = 0.4, 3.0  # powers of the posterior
_PASSES_A_CLIMB = 30  # enough to tell a good basin from a bad one
_RIVALRY = 20.0  # nats below the best peak
_MOST_STALLS = 10  # exchanges without a measurable gain, as between tied rows


class Peak(NamedTuple):
    log_joint: float
    labels: Ints  # 0 to K - 1


class LocalSearch:
    """The moves of the MAP search on one table. Each takes labels, and leaves them unchanged."""

    def __init__(
        self, X: Floats, model: Mixture, rng: np.random.Generator, constraints: Constraints = FREE
    ) -> None:
        self.X, self.rng, self.component = X, rng, model.component
        self.features = constraints.averaged(model.component.features(X))
        self.partition = Partition(X, model, np.full(len(X), UNASSIGNED), constraints=constraints)

    def climb(self, labels: Ints) -> Peak:
        """A short climb. Unassigned rows are placed first."""
        self.partition.assign(labels)
        if not self.partition.log_joint > -np.inf:  # more clusters than the prior allows
            return Peak(-np.inf, labels)
        climb(self.partition, _PASSES_A_CLIMB)
        return self._peak()

    def settle(self, labels: Ints) -> Peak:
        """Climb until no row move, merge, exchange or proposed split gains."""
        self.partition.assign(labels)
        stalls = 0
        while stalls < _MOST_STALLS:
            before = self.partition.log_joint
            climb(self.partition, _PASSES_A_CLIMB)
            climbed = self.partition.log_joint != before
            exchanged = exchange(self.partition, self.X, self.features, self.rng)
            if not (
                split_where_better(self.partition, self.features, self.rng) or exchanged or climbed
            ):
                break
            stalls += not self.partition.log_joint > before + LEAST_GAIN + 1e-13 * abs(before)
        return self._peak()

    def wander(self, start: Peak, effort: float) -> tuple[Peak, bool]:
        """The best peak met on a walk between peaks, which steps a little downhill at times.

        The walk ends early if it stops meeting new peaks that rival the best. Also answers whether
        it was still meeting them when its budget ran out.
        """
        perturbations = (
            self._anneal,
            self._dissolve,
            self._halve,
            self._carve,
            self._dissolve_and_halve,
        )
        work, scaled = self._work_of_a_perturbation(), scaled_features(self.features, start.labels)
        n_perturbations = int(effort * min(2e7 + 6e5 * len(self.X), 1e9) / work)
        patience = effort * max(3e7 / work, 15.0 + int(start.labels.max()))
        best = current = start
        seen, last_rival = {round(start.log_joint, 4)}, -np.inf
        for turn in range(n_perturbations):
            if turn > max(last_rival, 0) + patience:
                return best, False
            found = self.climb(perturbations[turn % len(perturbations)](current.labels, scaled))
            if found.log_joint > current.log_joint - self.rng.exponential():
                current = found
            if (
                found.log_joint > best.log_joint - _RIVALRY
                and round(found.log_joint, 4) not in seen
            ):
                seen.add(round(found.log_joint, 4))
                last_rival = turn
            if found.log_joint > best.log_joint + LEAST_GAIN:
                best = found
        return best, last_rival >= 0

    def _work_of_a_perturbation(self) -> float:
        """Roughly in nanoseconds. Counting work, not time, keeps a seeded search repeatable."""
        merges = len(self.X) * self.partition.n_clusters**2 / 2
        return float(3e5 + 30 * self.partition.work_of_a_sweep + merges)

    def _peak(self) -> Peak:
        return Peak(self.partition.log_joint, self.partition.labels)

    def _anneal(self, labels: Ints, scaled: Floats) -> Ints:
        """Sample for a while, heat, then cool. One time in four, start afresh."""
        afresh = self.rng.random() < 0.25
        self.partition.assign(np.full(len(labels), UNASSIGNED) if afresh else labels)
        run_sweeps(self.partition, Moves(split_merges=2), 4, self.rng)
        # In many columns the posterior itself is too cold for rows to change clusters.
        for inverse_temperature in np.geomspace(self.rng.uniform(_HOTTEST, 1), _COLDEST, 8):
            run_sweeps(self.partition, Moves(inverse_temperature=inverse_temperature), 8, self.rng)
        return self.partition.labels

    def _dissolve(self, labels: Ints, scaled: Floats) -> Ints:
        """Share one cluster's rows among the others."""
        if labels.max() == 0:
            return self._carve(labels, scaled)
        rows = np.flatnonzero(labels == (dissolved := self.rng.integers(labels.max() + 1)))
        labels = labels - (labels > dissolved)
        labels[rows] = UNASSIGNED
        self.partition.assign(labels)
        labels[rows] = self.partition.log_weights()[rows, :-1].argmax(axis=1)
        return labels

    def _halve(self, labels: Ints, scaled: Floats) -> Ints:
        """Split the cluster of a random row, whether or not that gains at once."""
        rows = np.flatnonzero(labels == self.rng.choice(labels))
        labels = labels.copy()
        labels[rows[two_means(scaled[rows], self.rng) > 0]] = labels.max() + 1
        return as_labels(labels)

    def _dissolve_and_halve(self, labels: Ints, scaled: Floats) -> Ints:
        return self._halve(self._dissolve(labels, scaled), scaled)

    def _carve(self, labels: Ints, scaled: Floats) -> Ints:
        """Open a cluster for a random row and its nearest neighbours, of any number."""
        distances = ((scaled - self.rng.choice(scaled)) ** 2).sum(axis=1)
        size = int(len(labels) ** self.rng.random())
        labels = labels.copy()
        labels[np.argpartition(distances, size - 1)[:size]] = labels.max() + 1
        return as_labels(labels)
