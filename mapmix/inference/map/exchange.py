"""The exchange move, which is the proof of the separability theorem run as an algorithm.

With two clusters' sizes fixed, the log joint is strictly convex in the sum of T over one of them,
and its gradient there is that of

    g_a(x) - g_b(x),    g_c(x) = E[log likelihood of x | the rows of c]

A convex function lies above its tangent. So sorting both clusters' rows by g_a - g_b, and cutting
at the old sizes, raises the log joint unless g_a - g_b separates the clusters already.
"""

from dataclasses import replace

import numpy as np

from mapmix.arrays import Bools, Floats, Ints
from mapmix.inference.state.climbing import LEAST_GAIN
from mapmix.inference.state.cuts import cut_scores
from mapmix.inference.state.partition import Partition
from mapmix.models.algebra import cluster_rows
from mapmix.models.geometry import Quadratic

# Pairs that are separated already have their other cuts scored too, closest first: any up to this
# many rows in all, and those that nearly touch up to twice the table.
_ROWS_TO_RECUT = 10_000
_NEARLY_TOUCHING = 5.0  # nats


def exchange(partition: Partition, X: Floats, features: Floats, rng: np.random.Generator) -> bool:
    """Recut pairs of clusters, no cluster twice. Answers whether any row moved."""
    if partition.constraints:  # the theorem needs every row to be free
        return False
    labels, component = partition.labels, partition.model.component
    members = cluster_rows(np.arange(len(X)), labels)
    # Constants change no order, and a large one would round the rest away.
    rules = [replace(component.expected_log_likelihood(X[rows]), constant=0.0) for rows in members]
    changed: set[int] = set()
    for a, b in _pairs_to_recut(rules, features, members):
        if a in changed or b in changed:
            continue
        rows = rng.permutation(np.concatenate([members[a], members[b]]))  # breaks ties
        rows = rows[np.argsort((rules[b] - rules[a])(features[rows]))]
        cut = _better_cut(partition, rows, labels[rows] == a)
        if cut is not None:
            labels[rows[:cut]], labels[rows[cut:]] = a, b
            changed |= {a, b}
    if changed:
        partition.assign(labels)
    return bool(changed)


def _better_cut(partition: Partition, rows: Ints, in_first: Bools) -> int | None:
    size, scores = int(in_first.sum()), cut_scores(partition, rows)
    best = 1 + int(np.argmax(scores[1:-1]))
    if scores[best] > scores[size] + LEAST_GAIN:
        return best
    return None if in_first[:size].all() else size


def _pairs_to_recut(rules: list[Quadratic], features: Floats, members: list[Ints]) -> list[Ints]:
    sizes = np.array([len(rows) for rows in members])
    blocks = np.split(features[np.concatenate(members)], np.cumsum(sizes)[:-1])
    own = np.concatenate([rule(block) for rule, block in zip(rules, blocks, strict=True)])
    ordered, starts = np.concatenate(blocks), np.cumsum(sizes) - sizes
    # Entry (b, a) is the least of g_a - g_b over the rows of a.
    least = np.array([np.minimum.reduceat(own - rule(ordered), starts) for rule in rules])
    pairs = np.transpose(np.triu_indices(len(rules), 1))
    gaps = (least + least.T)[pairs[:, 0], pairs[:, 1]]
    order = np.argsort(gaps)
    work = np.cumsum(sizes[pairs[order]].sum(axis=1))
    affordable = (work <= _ROWS_TO_RECUT) | (gaps[order] < _NEARLY_TOUCHING) & (
        work <= 2 * len(features)
    )
    affordable[4 * len(rules) + 30 :] = False
    return list(pairs[order[affordable | (gaps[order] <= 0)]])
