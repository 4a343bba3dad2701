"""Merging two clusters, tried out in scratch space first."""

from mapmix.compiled.jit import inlined, inner
from mapmix.compiled.lanes import WIDTH, Lanes, lane_numbers, largest, lookup, where
from mapmix.inference.state.clusters import (
    MARGINAL,
    N_CLUSTERS,
    SIZE,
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

# Lanes of the scratch pack.
FIRST, SECOND, MERGED = range(3)


@inlined
def scratch_slot(clusters: Clusters, lane: int) -> int:
    return scratch_pack(clusters) * WIDTH + lane


@inner
def merge_gain(clusters: Clusters, a: int, b: int) -> float:
    """The change in the log joint if two clusters merge. Their union is left in scratch space."""
    large, small = (a, b) if size_of(clusters, a) >= size_of(clusters, b) else (b, a)
    merged, n_clusters = scratch_slot(clusters, MERGED), clusters.counts[N_CLUSTERS]
    copy_slot(clusters, large, merged)
    for row in range(len(clusters.labels)):
        if clusters.labels[row] == small:
            add(clusters, merged, row)
    gain: float = clusters.log_v[n_clusters - 1] - clusters.log_v[n_clusters]
    gain += cluster_score(clusters, merged)
    return gain - cluster_score(clusters, a) - cluster_score(clusters, b)


@inner
def larger_merge_gains(clusters: Clusters, a: int, pack: int) -> Lanes:
    """``merge_gain`` of cluster a with each larger one in a pack, all at once; 0 in other lanes."""
    scratch, n_clusters = scratch_pack(clusters), clusters.counts[N_CLUSTERS]
    apart, merged = pack_of(clusters, pack), pack_of(clusters, scratch)
    # It is the smaller whose rows are added. Of equal ones, the earlier counts as larger.
    sizes = apart[SIZE] + where(lane_numbers() + pack * WIDTH < a, 0.5, 0.0)
    step = where(sizes > size_of(clusters, a), 1.0, 0.0)
    if not largest(step):
        return step
    for field in range(len(clusters.empty)):
        merged[field] = apart[field]
    for row in range(len(clusters.labels)):
        if clusters.labels[row] == a:
            update(clusters, scratch, row, step, predict(clusters, scratch, row))
    gains = merged[MARGINAL] + lookup(clusters.log_cohesion, merged[SIZE])
    gains -= apart[MARGINAL] + lookup(clusters.log_cohesion, apart[SIZE])
    gains += clusters.log_v[n_clusters - 1] - clusters.log_v[n_clusters]
    return where(step == 0, 0.0, gains - cluster_score(clusters, a))


@inner
def accept_merge(clusters: Clusters, a: int, b: int) -> None:
    """Follows ``merge_gain`` of the same two clusters."""
    kept, closed = min(a, b), max(a, b)
    for row in range(len(clusters.labels)):
        if clusters.labels[row] == closed:
            clusters.labels[row] = kept
    copy_slot(clusters, scratch_slot(clusters, MERGED), kept)
    clear(clusters, closed // WIDTH, only(closed))
    recount(clusters, slots_in_use(clusters))
