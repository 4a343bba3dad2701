"""Every way to cut an ordered list of rows into two clusters, scored in one pass each way."""

import numpy as np

from mapmix.arrays import Floats, Ints
from mapmix.compiled.jit import compiled
from mapmix.compiled.lanes import WIDTH, broadcast
from mapmix.compiled.reference import by_reference
from mapmix.inference.state.clusters import Clusters, add, clear, cluster_score, scratch_pack
from mapmix.inference.state.partition import Partition


def cut_scores(partition: Partition, rows: Ints) -> Floats:
    """Entry k is the terms of the log joint for two clusters, rows[:k] and rows[k:], less V(K).

    It is -inf if the cut would divide a unit.
    """
    if (units := partition.constraints.units) is None:
        return _cut_scores(partition, rows)
    _, firsts, lengths = np.unique(units[rows], return_index=True, return_counts=True)
    order = np.argsort(firsts)
    # The first so many units are whole if they fill the list up to the next one's first row.
    cuts = np.append(firsts[order], len(rows))
    whole = cuts == np.append(0, np.cumsum(lengths[order]))
    scores = np.full(len(rows) + 1, -np.inf)
    scores[cuts[whole]] = _cut_scores(partition, units[rows[cuts[:-1]]])[whole]
    return scores


def _cut_scores(partition: Partition, rows: Ints) -> Floats:
    heads, tails = np.zeros((2, len(rows) + 1))
    _score_heads(partition.clusters, np.ascontiguousarray(rows), heads)
    _score_heads(partition.clusters, rows[::-1].copy(), tails)
    return np.asarray(heads + tails[::-1])


@compiled
def _score_heads(clusters: Clusters, rows: Ints, scores: Floats) -> None:
    clusters = by_reference(clusters)
    pack = scratch_pack(clusters)
    clear(clusters, pack, broadcast(1.0))
    for position in range(len(rows)):
        add(clusters, pack * WIDTH, rows[position])
        scores[position + 1] = cluster_score(clusters, pack * WIDTH)
