"""Sequentially allocated split-merge moves (Dahl 2003; Dahl & Newcomb 2022).

Two rows are picked at random. If they share a cluster, each seeds half of a split, and the other
members join one half or the other, in random order, by algorithm 3's weights. If they do not, their
clusters are proposed as one. With q the probability of allocating the split just so,

    accept a split with probability   min(1, p(split) / (p(merged) q))
    accept a merge with probability   min(1, p(merged) q / p(split))

Random rows seldom fall in small clusters, so a second kind of proposal picks clusters evenly and
then a row of each. The odds of picking those two rows are then a factor of q.
"""

import math

import numpy as np

from mapmix.compiled.jit import inlined, inner
from mapmix.compiled.lanes import broadcast
from mapmix.inference.state.clusters import (
    JOIN,
    N_CLUSTERS,
    NEW_SLOT,
    Clusters,
    add,
    clear,
    cluster_score,
    copy_slot,
    only,
    pack_of,
    predict,
    recount,
    scratch_pack,
    size_of,
    slots_in_use,
    update,
)
from mapmix.inference.state.merging import (
    FIRST,
    MERGED,
    SECOND,
    accept_merge,
    merge_gain,
    scratch_slot,
)

_CHEAP_ROWS = 20  # evenly picked clusters of this many rows or fewer always get their proposal


@inner
def split_or_merge(clusters: Clusters, rng: np.random.Generator) -> bool:
    """One proposal. Answers whether it was accepted. There must be room for a new cluster."""
    n_rows = len(clusters.labels)
    if n_rows < 2:
        return False
    first = random_below(n_rows, rng)
    second = (first + 1 + random_below(n_rows - 1, rng)) % n_rows
    return _propose(clusters, first, second, False, rng)


@inner
def split_or_merge_any_size(clusters: Clusters, rng: np.random.Generator) -> bool:
    """As ``split_or_merge``, but clusters are picked evenly, so that small ones get their turn."""
    a = b = _random_cluster(clusters, rng)
    if rng.random() < 0.5:
        if clusters.counts[N_CLUSTERS] == 1:
            return False
        while b == a:
            b = _random_cluster(clusters, rng)
    n_rows = size_of(clusters, a) + (size_of(clusters, b) if b != a else 0)
    # Passing over most large ones gives every size the same time. The reverse move does the same.
    if n_rows < 2 or rng.random() * n_rows > _CHEAP_ROWS:
        return False
    first = second = _random_member(clusters, a, rng)
    while second == first:
        second = _random_member(clusters, b, rng)
    return _propose(clusters, first, second, True, rng)


@inner
def _propose(
    clusters: Clusters, first: int, second: int, evenly: bool, rng: np.random.Generator
) -> bool:
    a, b, n_clusters = clusters.labels[first], clusters.labels[second], clusters.counts[N_CLUSTERS]
    threshold = math.log1p(-rng.random())
    if a == b:
        log_q = allocate(clusters, first, second, -math.inf, rng)
        if evenly:
            halves = scratch_slot(clusters, FIRST), scratch_slot(clusters, SECOND)
            log_q += _log_odds_of_anchors(clusters, *halves, n_clusters + 1)
        if split_gain(clusters, a) - log_q <= threshold:
            return False
        accept_split(clusters, first, second)
        return True
    # q is at most 1, so most merges are refused before it is computed.
    least_log_q = threshold - merge_gain(clusters, a, b)
    if evenly:
        least_log_q -= _log_odds_of_anchors(clusters, a, b, n_clusters)
    if least_log_q >= 0 or allocate(clusters, first, second, least_log_q, rng) <= least_log_q:
        return False
    accept_merge(clusters, a, b)
    return True


@inlined
def _log_odds_of_anchors(clusters: Clusters, a: int, b: int, n_clusters: int) -> float:
    """Of picking two rows while these clusters are one, against while they are two of so many."""
    size_a, size_b = size_of(clusters, a), size_of(clusters, b)
    return math.log(n_clusters * size_a * size_b / ((size_a + size_b) * (size_a + size_b - 1)))


@inner
def _random_cluster(clusters: Clusters, rng: np.random.Generator) -> int:
    while True:
        slot = random_below(slots_in_use(clusters), rng)
        if size_of(clusters, slot) > 0:
            return slot


@inner
def _random_member(clusters: Clusters, slot: int, rng: np.random.Generator) -> int:
    while True:
        row = random_below(len(clusters.labels), rng)
        if clusters.labels[row] == slot:
            return row


@inlined
def random_below(limit: int, rng: np.random.Generator) -> int:
    return int(rng.random() * limit)  # several times faster than rng.integers


@inner
def allocate(
    clusters: Clusters, first: int, second: int, least_log_q: float, rng: np.random.Generator
) -> float:
    """Build two halves in scratch space, seeded by two rows, and return log q.

    If the rows are in two clusters, the halves retrace those, giving up below ``least_log_q``.
    ``members`` is left listing the other rows, with ~row for each that joined the second half.
    """
    labels, members, pack = clusters.labels, clusters.members, scratch_pack(clusters)
    a, b, n_members = labels[first], labels[second], 0
    for row in range(len(labels)):
        members[np.uint64(n_members)] = row
        in_either = (labels[row] == a) | (labels[row] == b)
        n_members += in_either & (row != first) & (row != second)
    clear(clusters, pack, broadcast(1.0) - only(MERGED))
    add(clusters, scratch_slot(clusters, FIRST), first)
    add(clusters, scratch_slot(clusters, SECOND), second)
    log_q, q = 0.0, 1.0  # the product is kept in two parts, to take few logarithms
    for position in range(n_members):
        pick = position + random_below(n_members - position, rng)
        row, members[pick] = members[pick], members[position]
        predictive = predict(clusters, pack, row)
        weights = predictive + pack_of(clusters, pack)[JOIN]
        log_odds = weights[SECOND] - weights[FIRST]
        odds = math.exp(-abs(log_odds))  # of the less likely half
        likelier = log_odds > 0
        joins_second = labels[row] == b
        if a == b:
            joins_second = likelier == (rng.random() * (1 + odds) < 1)
        log_q -= 0.0 if joins_second == likelier else abs(log_odds)
        q /= 1 + odds
        if q < 1e-200:
            log_q, q = log_q + math.log(q), 1.0
        if log_q < least_log_q:
            break
        members[position] = ~row if joins_second else row
        update(clusters, pack, row, only(SECOND if joins_second else FIRST), predictive)
    return log_q + math.log(q)


@inner
def split_gain(clusters: Clusters, slot: int) -> float:
    """The change in the log joint if the allocated halves replace this cluster."""
    n_clusters = clusters.counts[N_CLUSTERS]
    gain: float = clusters.log_v[n_clusters + 1] - clusters.log_v[n_clusters]
    gain += cluster_score(clusters, scratch_slot(clusters, FIRST))
    gain += cluster_score(clusters, scratch_slot(clusters, SECOND))
    return gain - cluster_score(clusters, slot)


@inner
def accept_split(clusters: Clusters, first: int, second: int) -> None:
    old, new = clusters.labels[first], clusters.counts[NEW_SLOT]
    clusters.labels[second] = new
    for position in range(size_of(clusters, old) - 2):
        if clusters.members[position] < 0:
            clusters.labels[~clusters.members[position]] = new
    copy_slot(clusters, scratch_slot(clusters, FIRST), old)
    copy_slot(clusters, scratch_slot(clusters, SECOND), new)
    recount(clusters, slots_in_use(clusters))
