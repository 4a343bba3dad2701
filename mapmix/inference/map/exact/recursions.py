"""The MAP by dynamic programming: over all subsets of the rows, or over intervals.

Both recursions build the best partition of a set from its last cluster and the best partition of
the rest. That needs log V(K) to be linear in K, as it is under a CRP with fixed alpha. For other
priors the state counts clusters up to some level, and V is overstated past it. The result is then
an upper bound, and the levels are raised until the best partition attains it.
"""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from mapmix.arrays import Floats, Ints
from mapmix.compiled.lanes import WIDTH
from mapmix.inference.map.exact import kernels
from mapmix.inference.map.exact.kernels import LANE_BITS
from mapmix.inference.map.exact.problem import MapProblem
from mapmix.inference.subsets import Recursion, members, new_recursion, partition_subsets, trace

_LARGEST_TABLE = 2**26  # entries of 16 bytes


def by_subsets(problem: MapProblem) -> None:
    """3^n / 6 steps, for any family."""
    n_rows, deadline = problem.n_rows, problem.deadline
    clusters, scores = problem.empty_clusters(n_rows + 1), np.empty(max(2**n_rows, WIDTH))
    steps = (np.arange(WIDTH) >> np.arange(min(n_rows, LANE_BITS))[:, None] & 1).astype(float)
    for first, last in deadline.slices(len(scores) // WIDTH):
        kernels.score_subsets(clusters, steps, scores, first, last)
    everything = 2**n_rows - 1

    def fill(recursion: Recursion) -> None:
        # The last row's cluster is taken out first, so no smaller set that holds it is needed.
        for first, last in deadline.slices(everything // 2, longest=4096):
            partition_subsets(recursion, scores, first + 1, last + 1)
        partition_subsets(recursion, scores, everything, everything + 1)

    _solve(problem, everything, fill, lambda rest, whole: members(whole - rest))


def by_intervals(problem: MapProblem, statistic: Floats) -> None:
    """n^2 / 2 steps, where T has one dimension.

    With two clusters' sizes fixed, their score is convex in the sum of T over one of them. So that
    one may as well take the lowest or the highest values, and some MAP partition cuts the sorted
    rows into intervals. Cuts between tied rows are tried like any others.
    """
    n_rows, order = problem.n_rows, np.argsort(statistic.sum(axis=1), kind="stable")

    def fill(recursion: Recursion) -> None:
        clusters, scores = problem.empty_clusters(n_rows // WIDTH + 1), np.empty(n_rows + WIDTH)
        for first, last in problem.deadline.slices(n_rows):
            kernels.partition_intervals(clusters, recursion, order, scores, first, last)

    _solve(problem, n_rows, fill, lambda start, end: order[start:end])


def _solve(
    problem: MapProblem,
    everything: int,
    fill: Callable[[Recursion], None],
    rows_between: Callable[[int, int], Ints],
) -> None:
    """Sets are numbered from 0, the empty one, to ``everything``."""
    top = 0
    while (top + 1) * everything <= _LARGEST_TABLE:
        offsets, credit = _overstated(problem.offsets, top)
        recursion = new_recursion(top, everything + WIDTH, credit)
        fill(recursion)
        totals = recursion.best[:, everything] + offsets
        labels = np.empty(problem.n_rows, dtype=np.int64)
        sets = trace(recursion, int(totals.argmax()), everything)
        for cluster, (whole, smaller) in enumerate(pairwise(sets)):
            labels[rows_between(smaller, whole)] = cluster
        problem.offer(labels)
        problem.upper_bound = min(problem.upper_bound, float(totals.max()))
        if problem.solved or top == problem.n_rows:
            return
        top = min(max(2 * top, int(problem.labels.max()) + 3), problem.n_rows)


def _overstated(offsets: Floats, top: int) -> tuple[Floats, float]:
    """Offsets for levels 0 to ``top``, and a credit per further cluster that leaves no K short."""
    anchor = max(top, 1)
    if np.isinf(offsets[anchor + 1 :]).all():
        credit = -np.inf if top else 0.0
    else:
        further = offsets[anchor + 1 :] - offsets[anchor]
        credit = float(np.max(further / np.arange(1, len(further) + 1)))
    return offsets[: top + 1] if top else offsets[1:2] - credit, credit
