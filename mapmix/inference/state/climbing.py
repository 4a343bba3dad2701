"""Greedy moves, compiled: each raises the log joint, and they stop when none does."""

import numpy as np

from mapmix.compiled.jit import compiled, inlined, inner
from mapmix.compiled.lanes import WIDTH, count
from mapmix.compiled.reference import by_reference
from mapmix.inference.state.clusters import (
    LOG_WEIGHT,
    N_PACKS,
    NEW_SLOT,
    UNASSIGNED,
    Clusters,
    has_room,
    move,
    pack_of,
    read,
    size_of,
    slots_in_use,
    weigh,
)
from mapmix.inference.state.merging import accept_merge, larger_merge_gains, merge_gain
from mapmix.inference.state.partition import Partition

# A gain smaller than this may be rounding error, and chasing it could cycle.
LEAST_GAIN = 1e-9
_CLOSE = 8.0  # nats behind a row's best cluster, which the moves of other rows could soon make up


def climb(partition: Partition, most_passes: int = 10_000, merges: bool = True) -> None:
    """Move rows, and merge clusters, until neither helps. Unassigned rows are placed first.

    After a pass over all the rows, only those with a close second cluster are weighed again, until
    they settle. The climb ends when a pass over all of them moves none, or after ``most_passes`` of
    either kind.
    """
    partition.run(_climb, most_passes, merges)


@compiled
def _climb(clusters: Clusters, most_passes: int, merges: bool) -> bool:
    clusters = by_reference(clusters)
    n_rows, rows, n_listed = len(clusters.labels), clusters.members, 0
    may_merge = merges  # false once merges have been tried, until something changes
    for _ in range(most_passes):
        is_whole, improved, n_close = n_listed == 0, False, 0
        for position in range(n_rows if is_whole else n_listed):
            if not has_room(clusters, 1):
                return False
            rows[n_close] = row = position if is_whole else rows[position]
            top = weigh(clusters, row)
            is_close = _count_above(clusters, top - _CLOSE) > 1
            moved = _move_to_best(clusters, row, top)
            improved, n_close = improved | moved, n_close + (is_close | moved)
        n_listed = n_close if improved else 0
        improved = improved or (may_merge and _merge_where_better(clusters))
        may_merge = merges and improved
        if is_whole and not improved:
            break
    return True


@inlined
def _count_above(clusters: Clusters, log_weight: float) -> int:
    total = 0
    for pack in range(clusters.counts[N_PACKS]):
        total += count(pack_of(clusters, pack)[LOG_WEIGHT] > log_weight)
    return total


@inlined
def _move_to_best(clusters: Clusters, row: int, top: float) -> bool:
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
        for pack in range(n_slots // WIDTH if size_of(clusters, a) else 0):
            gains = larger_merge_gains(clusters, a, pack)
            for lane in range(WIDTH):
                if gains[lane] > best_gain:
                    partner, best_gain = pack * WIDTH + lane, gains[lane]
        if partner != a:
            merge_gain(clusters, a, partner)
            accept_merge(clusters, a, partner)
            improved = True
    return improved
