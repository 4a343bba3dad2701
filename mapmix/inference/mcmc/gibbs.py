"""Neal's (2000) algorithm 3: redraw each row's cluster in turn, given all the other rows.

In many columns most rows are sure of their cluster, and redrawing them changes nothing. A focused
sweep passes over those. Each redraw leaves the posterior unchanged, so any schedule of rows does
too, as long as it is fixed: attention is learned in tuning, and never while draws are kept.
"""

import math
from typing import NamedTuple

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

_LEAST_ATTENTION = 1 / 8  # so that a row which becomes doubtful is not long overlooked
_FULL_DOUBT = 0.03  # a row with this chance of another cluster is redrawn in every sweep
_LEARNING_RATE = 0.25  # so a row's attention reflects its last several redraws


class Focus(NamedTuple):
    """Which rows a sweep redraws. By default, all."""

    turn: int = 0  # the sweep's number, if rows are to take turns by their attention
    learning: bool = False  # whether a row's attention moves towards what its redraw suggests


@inner
def sweep(
    clusters: Clusters,
    inverse_temperature: float,
    focus: Focus,
    reserve: int,
    rng: np.random.Generator,
) -> bool:
    """One pass over the rows, at the posterior raised to the power ``inverse_temperature``.

    Ends with room for ``reserve`` more clusters, or answers False and resumes at the next call.
    """
    for row in range(clusters.counts[NEXT_ROW], len(clusters.labels)):
        if not has_room(clusters, reserve + 1):
            clusters.counts[NEXT_ROW] = row
            return False
        attention, turn = clusters.attention[np.uint64(row)], focus.turn + row
        if focus.turn and int(turn * attention) == int((turn + 1) * attention):
            continue
        uniform = rng.random()
        target = draw_slot(clusters, weigh(clusters, row), inverse_temperature, uniform)
        is_moving = target != clusters.labels[np.uint64(row)]
        if focus.learning:
            wanted = 1.0 if is_moving else _attention_deserved(clusters)
            clusters.attention[row] += _LEARNING_RATE * (wanted - attention)
        if is_moving:
            move_if_possible(clusters, row, target)
    clusters.counts[NEXT_ROW] = 0
    return True


@inlined
def _attention_deserved(clusters: Clusters) -> float:
    """By the row drawn last: as in stratified sampling, in proportion to its standard deviation."""
    total = read(clusters, slots_in_use(clusters) - 1, RUNNING_TOTAL)  # the top weight counts 1
    return min(max(math.sqrt(abs(total - 1) / _FULL_DOUBT), _LEAST_ATTENTION), 1.0)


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
