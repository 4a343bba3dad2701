"""Neal's (2000) algorithm 3: redraw each row's cluster in turn, given all the other rows."""

import math

import numpy as np

from mapmix.compiled.elementary import exp
from mapmix.compiled.jit import inlined, inner
from mapmix.compiled.lanes import WIDTH, count, cumulative
from mapmix.inference.state.clusters import (
    LOG_WEIGHT,
    N_PACKS,
    NEXT_ROW,
    RUNNING_TOTAL,
    UNASSIGNED,
    Clusters,
    has_room,
    move,
    pack_of,
    read,
    slots_in_use,
    weigh,
)


@inner
def sweep(
    clusters: Clusters, inverse_temperature: float, reserve: int, rng: np.random.Generator
) -> bool:
    """One pass over the rows, at the posterior raised to the power ``inverse_temperature``.

    Ends with room for ``reserve`` more clusters, or answers False and resumes at the next call.
    """
    for row in range(clusters.counts[NEXT_ROW], len(clusters.labels)):
        if not has_room(clusters, reserve + 1):
            clusters.counts[NEXT_ROW] = row
            return False
        uniform = rng.random()
        target = draw_slot(clusters, weigh(clusters, row), inverse_temperature, uniform)
        if target != clusters.labels[np.uint64(row)]:
            move_if_possible(clusters, row, target)
    clusters.counts[NEXT_ROW] = 0
    return True


@inlined
def draw_slot(clusters: Clusters, top: float, inverse_temperature: float, uniform: float) -> int:
    """The first slot at which the running total of the weights passes uniform x their sum."""
    total, n_packs = 0.0, clusters.counts[N_PACKS]
    for pack in range(n_packs):
        fields = pack_of(clusters, pack)
        running = total + cumulative(exp((fields[LOG_WEIGHT] - top) * inverse_temperature))
        fields[RUNNING_TOTAL], total = running, running[WIDTH - 1]
    slot = 0
    for pack in range(n_packs):
        slot += count(pack_of(clusters, pack)[RUNNING_TOTAL] <= uniform * total)
    return slot


@inner
def move_if_possible(clusters: Clusters, row: int, target: int) -> None:
    # Rounding in the running total can land on a slot of weight zero, once in 10^16 draws.
    if target < slots_in_use(clusters) and read(clusters, target, LOG_WEIGHT) > -math.inf:
        move(clusters, row, target)
    elif clusters.labels[row] == UNASSIGNED:
        raise ValueError("a row has no finite weight in any cluster: the prior is too extreme")
