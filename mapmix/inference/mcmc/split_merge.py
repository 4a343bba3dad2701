"""Sequentially allocated split-merge moves (Dahl 2003; Dahl & Newcomb 2022).

Two rows are picked at random. If they share a cluster, each seeds half of a split, and the other
members join one half or the other, in random order, by algorithm 3's weights. If they do not, their
clusters are proposed as one. With q the probability of allocating the split just so,

    accept a split with probability   min(1, p(split) / (p(merged) q))
    accept a merge with probability   min(1, p(merged) q / p(split))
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


@inner
def split_or_merge(clusters: Clusters, rng: np.random.Generator) -> bool:
    """One proposal. Answers whether it was accepted. There must be room for a new cluster."""
    n_rows = len(clusters.labels)
    if n_rows < 2:
        return False
    first = random_below(n_rows, rng)
    second = (first + 1 + random_below(n_rows - 1, rng)) % n_rows
    a, b = clusters.labels[first], clusters.labels[second]
    threshold = math.log1p(-rng.random())
    if a == b:
        log_q = allocate(clusters, first, second, -math.inf, rng)
        if split_gain(clusters, a) - log_q <= threshold:
            return False
        accept_split(clusters, first, second)
        return True
    # q is at most 1, so most merges are refused before it is computed.
    least_log_q = threshold - merge_gain(clusters, a, b)
    if least_log_q >= 0 or allocate(clusters, first, second, least_log_q, rng) <= least_log_q:
        return False
    accept_merge(clusters, a, b)
    return True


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
