"""Greedy moves, compiled: each raises the log joint, and they stop when none does."""

import numpy as np

from mapmix.compiled.jit import compiled, inner
from mapmix.compiled.lanes import WIDTH
from mapmix.compiled.reference import by_reference
from mapmix.inference.state.clusters import (
    LOG_WEIGHT,
    NEW_SLOT,
    UNASSIGNED,
    Clusters,
    has_room,
    move,
    read,
    size_of,
    slots_in_use,
    weigh,
)
from mapmix.inference.state.merging import accept_merge, later_merge_gains, merge_gain
from mapmix.inference.state.partition import Partition

# A gain smaller than this may be rounding error, and chasing it could cycle.
LEAST_GAIN = 1e-9


def climb(partition: Partition, most_passes: int = 10_000, merges: bool = True) -> None:
    """Move rows, and merge clusters, until neither helps. Unassigned rows are placed first."""
    partition.run(_climb, most_passes, merges)


@compiled
def _climb(clusters: Clusters, most_passes: int, merges: bool) -> bool:
    clusters = by_reference(clusters)
    for _ in range(most_passes):
        improved = False
        for row in range(len(clusters.labels)):
            if not has_room(clusters, 1):
                return False
            improved |= _move_to_best(clusters, row)
        if not improved and not (merges and _merge_where_better(clusters)):
            break
    return True


@inner
def _move_to_best(clusters: Clusters, row: int) -> bool:
    top = weigh(clusters, row)
    own = clusters.labels[np.uint64(row)]
    if own != UNASSIGNED:
        current = clusters.counts[NEW_SLOT] if size_of(clusters, own) == 1 else own
        if top <= read(clusters, current, LOG_WEIGHT) + LEAST_GAIN:
            return False
    for slot in range(slots_in_use(clusters)):
        if read(clusters, slot, LOG_WEIGHT) == top:
            move(clusters, row, slot)
            break
    return True


@inner
def _merge_where_better(clusters: Clusters) -> bool:
    """Merge each cluster in turn with its best partner, if that gains."""
    improved, n_slots = False, slots_in_use(clusters)
    for a in range(n_slots):
        partner, best_gain = a, LEAST_GAIN
        for pack in range(a // WIDTH, n_slots // WIDTH if size_of(clusters, a) else 0):
            gains = later_merge_gains(clusters, a, pack)
            for lane in range(WIDTH):
                if gains[lane] > best_gain:
                    partner, best_gain = pack * WIDTH + lane, gains[lane]
        if partner != a:
            merge_gain(clusters, a, partner)
            accept_merge(clusters, a, partner)
            improved = True
    return improved
