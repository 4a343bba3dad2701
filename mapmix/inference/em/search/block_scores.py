"""Compiled work on subsets of the variables, for fixed responsibilities."""

import math

import numpy as np

from mapmix.arrays import Bools, Floats, Ints
from mapmix.compiled.jit import compiled
from mapmix.inference.em.steps.maximisation import fit_block
from mapmix.inference.em.steps.state import Floor, MixtureParameters, Moments


@compiled
def fill_deviances(
    members: Bools,
    letters: Ints,
    wanted: Bools,
    moments: Moments,
    floor: Floor,
    scratch: tuple[Ints, Floats, Floor, MixtureParameters, Floats],
    deviances: Floats,
) -> None:
    """Set deviances[s, m], where wanted, for the columns members[s] under model m.

    ``letters[0]`` spells the models for a single variable, and ``letters[1]`` for more.
    """
    columns, scatter, own_floor, mixture, work = scratch
    counts = moments.counts
    # Numba would compile fit_block again for plain constants.
    start, warm = int(np.int64(0)), bool(np.bool_(False))
    for subset in range(len(members)):
        size = start
        for j in range(members.shape[1]):
            if members[subset, j]:
                columns[size] = j
                own_floor.variances[size] = floor.variances[j]
                own_floor.coarse[size] = floor.coarse[j]
                size += 1
        for k in range(len(counts)):
            for a in range(size):
                for b in range(size):
                    scatter[k, a, b] = moments.scatter[k, columns[a], columns[b]]
        for model in range(letters.shape[1]):
            if wanted[subset, model]:
                own = letters[min(size - 1, 1), model]
                deviances[subset, model] = fit_block(
                    own, start, size, counts, scatter, own_floor, mixture, work, warm
                )


@compiled
def fill_best_partitions(scores: Floats, best: Floats, first_block: Ints) -> None:
    """For every subset, written as a bit mask, the best total score of a partition of it.

    best[S] = max over blocks B in S that hold S's lowest member of scores[B] + best[S - B]: 3^d / 2
    steps in all. ``first_block[S]`` is the winning B.
    """
    best[0] = 0.0
    for subset in range(1, len(scores)):
        lowest = subset & -subset
        others = companions = subset ^ lowest
        best[subset], first_block[subset] = -math.inf, lowest
        while True:
            total = scores[companions | lowest] + best[others ^ companions]
            if total > best[subset]:
                best[subset], first_block[subset] = total, companions | lowest
            if companions == 0:
                break
            companions = (companions - 1) & others
