"""One Markov chain: sweeps over the partition, and between them, the other latent parts."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mapmix.arrays import Floats, Ints
from mapmix.inference.mcmc.latent import Latent, stacked
from mapmix.inference.mcmc.sweeps import ACCEPTED, PROPOSED, Moves, run_sweeps
from mapmix.inference.state.partition import Partition
from mapmix.models.hyperpriors import Values

# A redraw costs as much as this many sweeps of a small table, and rebuilds the clusters of any.
SWEEPS_A_REDRAW = 8
_SWEEPS_AN_IMPUTATION = 4  # incomplete rows hardly move but when their cells are redrawn


class Best(NamedTuple):
    log_joint: float
    labels: Ints
    parts: Values


class Stretch(NamedTuple):
    """What a chain hands over after some draws."""

    quantities: Floats  # (draw, QUANTITIES)
    labels: Ints  # (stored draw, row)
    latent: Values  # each part: (stored draw, ...)
    best: Best  # of all its sweeps
    proposed: int  # splits and merges
    accepted: int


@dataclass
class Chain:
    """Everything that a worker needs, so that it may be another process or machine."""

    partition: Partition
    latent: Latent
    rng: np.random.Generator
    age: int = 0  # in sweeps
    sweeps_a_redraw: int = SWEEPS_A_REDRAW

    @classmethod
    def at(cls, latent: Latent, labels: Ints, rng: np.random.Generator) -> Chain:
        partition = latent.partition(labels)
        if partition.log_joint == -np.inf:
            raise ValueError(
                f"start has {partition.n_clusters} clusters, more than the prior allows"
            )
        return cls(partition, latent, rng)

    @property
    def period(self) -> int:
        """The sweeps between redraws of the latent parts; 0 if there are none."""
        if len(self.latent.cells):
            return _SWEEPS_AN_IMPUTATION
        return self.sweeps_a_redraw if self.latent.values else 0

    def advance(
        self, moves: Moves, n_draws: int, stride: int, stored: Ints
    ) -> tuple[Chain, Stretch]:
        """Draw after every ``stride`` sweeps, keeping the labels of the draws in ``stored``."""
        left, wanted, period = n_draws * stride, (stored + 1) * stride - 1, self.period
        records, parts, stored_parts = [], self.latent.parts, []
        best = Best(-np.inf, self.partition.clusters.labels, parts)
        while left > 0:
            if period and self.age % period == 0:
                self.latent, labels = self.latent.redrawn(self.partition.numbered_slots, self.rng)
                attention = self.partition.clusters.attention
                self.partition = self.latent.partition(labels)
                self.partition.clusters.attention[:] = attention
                parts = self.latent.parts
            length = min(left, period - self.age % period) if period else left
            now = wanted[: np.searchsorted(wanted, length)]
            record = run_sweeps(self.partition, moves, length, self.rng, age=self.age, stored=now)
            if record.best_log_joint[0] > best.log_joint:
                best = Best(float(record.best_log_joint[0]), record.best_labels, parts)
            records.append((record.quantities, record.labels, record.tally[None]))
            stored_parts += [parts] * len(now) if parts else []
            self.age, left, wanted = self.age + length, left - length, wanted[len(now) :] - length
        quantities, labels, tallies = (
            each[0] if len(each) == 1 else np.concatenate(each)
            for each in zip(*records, strict=True)
        )
        latent, tally = stacked(stored_parts) if stored_parts else {}, tallies.sum(axis=0).tolist()
        drawn = quantities[stride - 1 :: stride]
        return self, Stretch(drawn, labels, latent, best, tally[PROPOSED], tally[ACCEPTED])
