"""The best partition of a set, where a partition's score is the sum of its parts' scores.

    best[S] = max over the parts B of S that hold its highest member of score[B] + best[S - B]

Subsets are numbered by their bits, and n members take 3^n / 6 steps. This finds the MAP partition
of rows, the partition with the least expected loss, and EM's blocks of columns.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mapmix.arrays import Bools, Floats, Ints
from mapmix.compiled.jit import compiled, inlined


class Recursion(NamedTuple):
    """The best partitions of some sets, by set and by level: the number of parts.

    The top level stands for that many parts or more, and each further one earns ``credit``.
    """

    best: Floats  # (level, set); set 0 is the empty one
    rest: Ints  # (level, set): what is left of the set without its last part
    beyond: Bools  # by set: whether its top level's last part is a further one
    credit: float


def new_recursion(top_level: int, n_sets: int, credit: float) -> Recursion:
    best = np.full((top_level + 1, n_sets), -np.inf)
    best[0, 0] = 0
    return Recursion(best, np.zeros(best.shape, np.int64), np.zeros(n_sets, bool), credit)


def best_partition(scores: Floats, most_parts: int | None = None) -> list[Ints]:
    """The members of each part, given every subset's score.

    >>> best_partition(np.array([0, 1, 1, 1, 1, 3, 1, 1.0]))
    [array([0, 2]), array([1])]
    """
    whole = len(scores) - 1
    recursion = new_recursion(most_parts or 0, len(scores), -np.inf if most_parts else 0.0)
    # The highest member's part is taken out first, so no smaller set that holds it is needed.
    partition_subsets(recursion, scores, 1, len(scores) // 2)
    partition_subsets(recursion, scores, whole, whole + 1)
    sets = trace(recursion, int(recursion.best[:, whole].argmax()), whole)
    return [members(larger - smaller) for larger, smaller in pairwise(sets)]


def members(subset: int) -> Ints:
    return np.flatnonzero(subset >> np.arange(62) & 1)


def trace(recursion: Recursion, level: int, whole: int) -> list[int]:
    """The sets left as the best partition's parts are taken out, down to the empty one."""
    sets = [whole]
    while whole := sets[-1]:
        sets.append(int(recursion.rest[level, whole]))
        level -= not (level == len(recursion.best) - 1 and recursion.beyond[whole])
    return sets


@inlined
def extend(recursion: Recursion, level: int, whole: int, rest: int, score: float) -> None:
    """Record that ``whole`` is ``rest``, at this level, and one more part."""
    beyond = level == len(recursion.best) - 1
    level, score = (level, score + recursion.credit) if beyond else (level + 1, score)
    if score > recursion.best[level, whole]:
        recursion.best[level, whole], recursion.rest[level, whole] = score, rest
        recursion.beyond[whole] |= beyond


@compiled
def partition_subsets(recursion: Recursion, scores: Floats, first: int, last: int) -> None:
    """Fill in the sets from ``first`` up to ``last``, whose subsets are already done."""
    for whole in range(first, last):
        highest = 1
        while 2 * highest <= whole:
            highest *= 2
        others = np.uint64(whole - highest)
        for level in range(len(recursion.best)):
            best, rest = recursion.best[level], others
            top, top_rest = best[0] + scores[whole], np.uint64(0)
            while rest:
                score = best[rest] + scores[np.uint64(whole) - rest]
                if score > top:
                    top, top_rest = score, rest
                rest = (rest - np.uint64(1)) & others
            extend(recursion, level, whole, int(top_rest), top)
