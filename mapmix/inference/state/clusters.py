"""A partition as compiled code sees it, and the few operations from which every move is built.

Clusters live in numbered slots, eight to a pack, and a row's label is its slot. A slot that
empties is reused, so labels need not be consecutive. The lowest empty slot stands for "a new
cluster": it holds the prior, so it is weighed by the same formula as the others.

The functions here take ``by_reference(clusters)``, made once by each ``compiled`` entry point.
"""

import math
from typing import NamedTuple

import numpy as np

from mapmix.arrays import Floats, Ints
from mapmix.compiled.jit import compiled, inlined, inner
from mapmix.compiled.lanes import (
    WIDTH,
    LaneArray,
    Lanes,
    as_lanes,
    broadcast,
    lane_numbers,
    largest,
    lookup,
    maximum,
    skip,
    where,
)
from mapmix.compiled.reference import by_reference
from mapmix.models.component import Kernel

# Fields of a slot. The family's own follow from FAMILY on.
SIZE = 0
MARGINAL = 1  # log f_k, less the rows' log_base: the running sum of their predictives
JOIN, STAY = 2, 3  # log(size - s) and log(size - 1 - s)
PREDICTIVE, LOG_WEIGHT, RUNNING_TOTAL = 4, 5, 6  # of the row weighed last
FAMILY = 7

# Entries of ``counts``.
N_CLUSTERS, NEW_SLOT, N_PACKS, NEXT_ROW = range(4)

UNASSIGNED = -1
# Taking a row this improbable out of a running sum would leave too few digits of the rest.
_LOWEST_SAFE_PREDICTIVE = -1e6


class Clusters(NamedTuple):
    kernel: Kernel
    rows: Floats
    empty: Floats  # the fields of an empty slot
    log_base: float  # summed over rows
    log_joining: Floats  # by size: log(size - s), and -inf at 0
    log_cohesion: Floats  # by size; 0 at 0
    log_v: Floats  # by K, for as many clusters as there are slots
    labels: Ints
    slots: Floats  # (pack, field, lane). The last pack is scratch space for proposals.
    counts: Ints
    attention: Floats  # by row: the share of focused sweeps that redraw it
    members: Ints  # scratch space for a list of rows
    numbers: Ints  # scratch space, one entry a slot


@inlined
def pack_of(clusters: Clusters, pack: int) -> LaneArray:
    return skip(as_lanes(clusters.slots), pack * len(clusters.empty))


@inlined
def scratch_pack(clusters: Clusters) -> int:
    return len(clusters.slots) - 1


@inlined
def read(clusters: Clusters, slot: int, field: int) -> float:
    pack, lane = np.uint64(slot) // np.uint64(WIDTH), np.uint64(slot) % np.uint64(WIDTH)
    value: float = clusters.slots[pack, field, lane]
    return value


@inlined
def size_of(clusters: Clusters, slot: int) -> int:
    return int(read(clusters, slot, SIZE))


@inlined
def cluster_score(clusters: Clusters, slot: int) -> float:
    """This cluster's terms of the log joint."""
    cohesion: float = clusters.log_cohesion[size_of(clusters, slot)]
    return read(clusters, slot, MARGINAL) + cohesion


@inlined
def slots_in_use(clusters: Clusters) -> int:
    """Every cluster, and the new slot, lies below this."""
    return int(clusters.counts[N_PACKS] * WIDTH)


@inlined
def has_room(clusters: Clusters, openings: int) -> bool:
    """Whether this many more clusters can open. If not, the caller returns for a larger array."""
    return bool(clusters.counts[N_CLUSTERS] + openings < scratch_pack(clusters) * WIDTH)


@inlined
def only(slot: int) -> Lanes:
    """1 in the slot's lane and 0 in the others."""
    return where(lane_numbers() == slot % WIDTH, 1.0, 0.0)


@inner
def predict(clusters: Clusters, pack: int, row: int) -> Lanes:
    """The row's log predictive under each cluster of a pack that does not hold it."""
    fields = pack_of(clusters, pack)
    x, join = clusters.rows[row], broadcast(1.0)
    return clusters.kernel.log_predictive(skip(fields, FAMILY), x, fields[SIZE], join)


@inner
def update(clusters: Clusters, pack: int, row: int, step: Lanes, predictive: Lanes) -> None:
    """Add the row in lanes where step is +1, and remove it where -1. Labels are not touched."""
    fields = pack_of(clusters, pack)
    clusters.kernel.update(skip(fields, FAMILY), clusters.rows[row], fields[SIZE], step)
    fields[MARGINAL] += where(step == 0, 0.0, step * predictive)
    fields[SIZE] += step
    fields[JOIN] = lookup(clusters.log_joining, fields[SIZE])
    fields[STAY] = lookup(clusters.log_joining, maximum(fields[SIZE] - 1, 0.0))


@inner
def add(clusters: Clusters, slot: int, row: int) -> None:
    update(clusters, slot // WIDTH, row, only(slot), predict(clusters, slot // WIDTH, row))


@inner
def clear(clusters: Clusters, pack: int, lanes: Lanes) -> None:
    """Empty the lanes marked 1."""
    fields = pack_of(clusters, pack)
    for field in range(len(clusters.empty)):
        fields[field] = where(lanes == 0, fields[field], clusters.empty[field])


@inner
def copy_slot(clusters: Clusters, source: int, target: int) -> None:
    for field in range(len(clusters.empty)):
        clusters.slots[target // WIDTH, field, target % WIDTH] = read(clusters, source, field)


@inner
def recount(clusters: Clusters, n_slots: int) -> None:
    """Bring ``counts`` up to date after clusters below ``n_slots`` have opened or closed."""
    n_clusters, new_slot, last = 0, n_slots, 0
    for slot in range(n_slots):
        if size_of(clusters, slot) > 0:
            n_clusters, last = n_clusters + 1, slot
        else:
            new_slot = min(new_slot, slot)
    clusters.counts[N_CLUSTERS], clusters.counts[NEW_SLOT] = n_clusters, new_slot
    clusters.counts[N_PACKS] = max(last, new_slot) // WIDTH + 1


@inlined
def weigh_in_place(clusters: Clusters, row: int, own: int) -> float:
    """Algorithm 3's log weight of every slot for this row. Returns the largest.

    An existing cluster weighs (size - s) x predictive and the new one V(K + 1) / V(K) x prior
    predictive, all without the row. A row that is alone therefore has no cluster to stay in.
    """
    alone = own != UNASSIGNED and read(clusters, own, SIZE) == 1
    others = np.uint64(clusters.counts[N_CLUSTERS] - alone)
    opening = clusters.log_v[others + np.uint64(1)] - clusters.log_v[others]
    x, slot, top = clusters.rows[np.uint64(row)], lane_numbers(), broadcast(-math.inf)
    for pack in range(clusters.counts[N_PACKS]):
        fields = pack_of(clusters, pack)
        step = where(slot == own, -1.0, 1.0)
        prior = where(slot == own, fields[STAY], fields[JOIN])
        prior = where(slot == clusters.counts[NEW_SLOT], opening, prior)
        predictive = clusters.kernel.log_predictive(skip(fields, FAMILY), x, fields[SIZE], step)
        fields[PREDICTIVE] = predictive
        fields[LOG_WEIGHT] = weight = where(prior == -math.inf, prior, prior + predictive)
        top, slot = maximum(weight, top), slot + WIDTH
    largest_weight: float = largest(top)
    return largest_weight


@inlined
def weigh(clusters: Clusters, row: int) -> float:
    """``weigh_in_place``, taking the row out first if leaving it out by formula is inaccurate."""
    while True:
        own = clusters.labels[np.uint64(row)]
        top = weigh_in_place(clusters, row, own)
        if own == UNASSIGNED or read(clusters, own, PREDICTIVE) > _LOWEST_SAFE_PREDICTIVE:
            return top
        if size_of(clusters, own) == 1:
            return top
        _take_out(clusters, row, own)


@inner
def _take_out(clusters: Clusters, row: int, own: int) -> None:
    clusters.labels[row] = UNASSIGNED
    clear(clusters, own // WIDTH, only(own))
    for other in range(len(clusters.labels)):
        if clusters.labels[other] == own:
            add(clusters, own, other)


@inner
def move(clusters: Clusters, row: int, target: int) -> None:
    """Put the row that was weighed last into another slot."""
    source, opens = clusters.labels[row], target == clusters.counts[NEW_SLOT]
    closes = source != UNASSIGNED and size_of(clusters, source) == 1
    if opens and closes:
        return
    pack, step = target // WIDTH, only(target)
    if closes:
        clear(clusters, source // WIDTH, only(source))
    elif source != UNASSIGNED and source // WIDTH == pack:
        step -= only(source)
    elif source != UNASSIGNED:
        predictive = pack_of(clusters, source // WIDTH)[PREDICTIVE]
        update(clusters, source // WIDTH, row, -only(source), predictive)
    update(clusters, pack, row, step, pack_of(clusters, pack)[PREDICTIVE])
    clusters.labels[row] = target
    if opens or closes:
        recount(clusters, slots_in_use(clusters))


@inner
def log_joint(clusters: Clusters) -> float:
    total: float = clusters.log_base + clusters.log_v[clusters.counts[N_CLUSTERS]]
    for slot in range(slots_in_use(clusters)):
        total += cluster_score(clusters, slot)
    return total


@inner
def number_by_appearance(clusters: Clusters, out: Ints) -> None:
    """Write the labels as 0, 1, 2, ... in order of first appearance."""
    numbers, seen = clusters.numbers, 0
    for slot in range(slots_in_use(clusters)):
        numbers[slot] = -1
    for row in range(len(out)):
        label = np.uint64(clusters.labels[row])
        if numbers[label] < 0:
            numbers[label], seen = seen, seen + 1
        out[row] = numbers[label]


@inner
def refill(clusters: Clusters) -> None:
    """Compute every slot afresh from the labels, which discards accumulated rounding error."""
    for pack in range(len(clusters.slots)):
        clear(clusters, pack, broadcast(1.0))
    for row in range(len(clusters.labels)):
        if clusters.labels[row] != UNASSIGNED:
            add(clusters, clusters.labels[row], row)
    recount(clusters, scratch_pack(clusters) * WIDTH)


@compiled
def fill(clusters: Clusters) -> None:
    """``refill``, after completing the family's derived fields in ``empty``."""
    clusters = by_reference(clusters)
    clear(clusters, 0, broadcast(1.0))
    update(clusters, 0, 0, broadcast(0.0), broadcast(0.0))
    for field in range(len(clusters.empty)):
        clusters.empty[field] = read(clusters, 0, field)
    refill(clusters)


@compiled
def weigh_rows(clusters: Clusters, first: int, log_weights: Floats) -> None:
    """Fill ``log_weights`` (row, slot) for the rows from ``first`` on. No row moves."""
    clusters = by_reference(clusters)
    for offset in range(len(log_weights)):
        row = first + offset
        own = clusters.labels[row]
        weigh(clusters, row)
        for slot in range(log_weights.shape[1]):
            log_weights[offset, slot] = read(clusters, slot, LOG_WEIGHT)
        if clusters.labels[row] != own:
            move(clusters, row, own)
