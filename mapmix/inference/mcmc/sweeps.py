"""Sweeps over the partition, under one fixed prior: their moves, and the record of each."""

import math
from typing import NamedTuple

import numpy as np

from mapmix.arrays import Floats, Ints
from mapmix.compiled.elementary import log
from mapmix.compiled.jit import compiled, inner
from mapmix.compiled.lanes import WIDTH, cumulative, largest, maximum
from mapmix.compiled.reference import by_reference
from mapmix.inference.mcmc import gibbs
from mapmix.inference.mcmc.split_merge import split_or_merge, split_or_merge_any_size
from mapmix.inference.state.clusters import (
    N_CLUSTERS,
    N_PACKS,
    SIZE,
    Clusters,
    has_room,
    log_joint,
    number_by_appearance,
    pack_of,
    refill,
)
from mapmix.inference.state.partition import Partition

REFILL_EVERY = 200  # sweeps; updates and downdates drift by about 1e-16 each
QUANTITIES = ("n_clusters", "log_joint", "entropy", "largest_share")
# Entries of a record's ``tally``.
SWEEPS, STORED, PROPOSED, ACCEPTED = range(4)


class Moves(NamedTuple):
    """What one sweep consists of."""

    gibbs: bool = True
    split_merges: float = 0.0  # proposals, on average; a fraction is met by tossing a coin
    inverse_temperature: float = 1.0  # Gibbs moves target the posterior to this power
    evenly_picked: int = 0  # further proposals, of clusters picked without regard to size
    focused: bool = False  # whether rows are redrawn only as often as their attention says
    learning: bool = False  # whether that attention adapts, which is not exact and so is for tuning


class Record(NamedTuple):
    """What a run of sweeps leaves behind."""

    quantities: Floats  # (sweep, QUANTITIES)
    labels: Ints  # (stored sweep, row)
    best_labels: Ints
    best_log_joint: Floats  # one entry
    tally: Ints


def run_sweeps(
    partition: Partition,
    moves: Moves,
    n_sweeps: int,
    rng: np.random.Generator,
    *,
    age: int = 0,
    stored: Ints | None = None,
) -> Record:
    """Sweep, keeping the labels after each sweep numbered in ``stored``.

    ``age`` counts the chain's earlier sweeps. With it, one long run and several short ones give
    the same draws.
    """
    stored = np.empty(0, dtype=np.int64) if stored is None else stored
    n_rows = len(partition.clusters.labels)
    record = Record(
        quantities=np.empty((n_sweeps, len(QUANTITIES))),
        labels=np.empty((len(stored), n_rows), dtype=np.int64),
        best_labels=np.empty(n_rows, dtype=np.int64),
        best_log_joint=np.array([-np.inf]),
        tally=np.zeros(4, dtype=np.int64),
    )
    moves = Moves(
        bool(moves.gibbs),
        float(moves.split_merges),
        float(moves.inverse_temperature),
        int(moves.evenly_picked),
        bool(moves.focused),
        bool(moves.learning),
    )
    partition.run(_sweep_and_record, moves, record, age, stored, rng)
    if partition.constraints.units is None:
        return record
    spread = partition.constraints.of_rows
    return record._replace(labels=spread(record.labels, 1), best_labels=spread(record.best_labels))


@compiled
def _sweep_and_record(
    clusters: Clusters,
    moves: Moves,
    record: Record,
    age: int,
    stored: Ints,
    rng: np.random.Generator,
) -> bool:
    clusters, record = by_reference(clusters), by_reference(record)
    tally, most_splits = record.tally, math.ceil(moves.split_merges) + moves.evenly_picked
    while tally[SWEEPS] < len(record.quantities):
        if moves.gibbs:
            focus = gibbs.Focus((age + tally[SWEEPS] + 1) * moves.focused, moves.learning)
            if not gibbs.sweep(clusters, moves.inverse_temperature, focus, most_splits, rng):
                return False
        elif not has_room(clusters, most_splits):
            return False
        for _ in range(int(moves.split_merges + rng.random())):
            tally[PROPOSED] += 1
            tally[ACCEPTED] += split_or_merge(clusters, rng)
        for _ in range(moves.evenly_picked):
            split_or_merge_any_size(clusters, rng)
        if (age + tally[SWEEPS] + 1) % REFILL_EVERY == 0:
            number_by_appearance(clusters, clusters.labels)  # closes gaps between slots
            refill(clusters)
        _record(clusters, record, stored)
        tally[SWEEPS] += 1
    return True


@inner
def _record(clusters: Clusters, record: Record, stored: Ints) -> None:
    tally, score = record.tally, log_joint(clusters)
    entropy, largest_share = 0.0, 0.0
    for pack in range(clusters.counts[N_PACKS]):
        shares = pack_of(clusters, pack)[SIZE] / len(clusters.labels)
        entropy -= cumulative(shares * log(maximum(shares, 1e-300)))[WIDTH - 1]
        largest_share = max(largest_share, largest(shares))
    values = (float(clusters.counts[N_CLUSTERS]), score, entropy, largest_share)
    for column in range(len(values)):
        record.quantities[tally[SWEEPS], column] = values[column]
    if score > record.best_log_joint[0]:
        record.best_log_joint[0] = score
        number_by_appearance(clusters, record.best_labels)
    if tally[STORED] < len(stored) and stored[tally[STORED]] == tally[SWEEPS]:
        number_by_appearance(clusters, record.labels[tally[STORED]])
        tally[STORED] += 1
