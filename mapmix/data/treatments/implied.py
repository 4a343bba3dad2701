"""Columns that another one implies, as a city does its country, or an age its band.

The model takes a category to be independent of the other columns within a cluster, so it would
explain such a pair by dividing every group among its levels.
"""

from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.special import gammaln

from mapmix.arrays import Floats, Ints

_LEAST_SURPRISE = 20.0  # minus the log of the chance that unrelated columns agree so well
_MOST_COMPARED = 50  # columns; in a longer battery of items, no one pair decides the groups
_MOST_SLIPS = 0.05  # rows that disagree, as mistyped ones do, over those off the commonest level
_LEAST_PRESENT = 0.5  # of the rows that have the implied column, those that have its source
_EDGE, _GAP_OVER_SPACING = 3, 3.0  # values on each side of a boundary, and how thin a gap is
_PILOT_ROWS, _ROWS_COMPARED = 100, 10_000


def implied_columns(values: Floats, categories: list[int], numbers: list[int]) -> list[int]:
    """The columns that one of the ``categories`` implies, as a city does its latitude too.

    None are, if no number would be left, and they and the columns that imply them are over half of
    all: their agreement is then what there is to find.
    """
    if not 0 < len(categories) <= _MOST_COMPARED:
        return []
    rows = values[:: 1 + len(values) // _ROWS_COMPARED]
    codes = {j: pd.factorize(rows[:, j])[0] for j in (*categories, *numbers)}
    finest_first = sorted(categories, key=lambda j: (-codes[j].max(), (codes[j] < 0).sum(), j))
    sources: dict[int, int] = {}
    for place, column in enumerate([*finest_first, *numbers]):
        for finer in finest_first[:place]:
            may_imply = finer not in sources and 0 < codes[column].max() <= codes[finer].max()
            if may_imply and _implies(codes[finer], codes[column]):
                sources[column] = finer
                break
    are_most = 2 * len({*sources, *sources.values()}) > len(codes)
    return [] if are_most and sources.keys() >= set(numbers) else sorted(sources)


def banded_columns(values: Floats, candidates: list[int], numbers: list[int]) -> list[int]:
    """Of the ``candidates``, those whose levels are ranges of one of the ``numbers``."""
    if len(candidates) > _MOST_COMPARED:
        return []
    found: list[int] = []
    pilot = values[:: 1 + len(values) // _PILOT_ROWS]
    for j in reversed(candidates):  # Of two that say the same, the first stays.
        others = (i for i in numbers if i != j and i not in found)
        suspects = (i for i in others if _are_in_order(_ranges(pilot[:, i], pilot[:, j])))
        found += [j] * any(_is_banded(values[:, i], values[:, j]) for i in suspects)
    return sorted(found)


def _implies(finer: Ints, coarser: Ints) -> bool:
    """Codes count from 0, and -1 is missing."""
    both = (finer >= 0) & (coarser >= 0)
    if both.sum() < _LEAST_PRESENT * (coarser >= 0).sum():
        return False
    finer, coarser = finer[both], coarser[both]
    agreeing, levels = _commonest(finer, coarser)
    sizes, slips = np.bincount(coarser), len(finer) - int(agreeing.sum())
    if _are_too_many(slips, sizes):
        return False
    # The first row of each of the finer levels is free, as are the slips. The rest must match it.
    log_shares = np.log(sizes[levels] / len(coarser))
    return bool(-(agreeing - 1) @ log_shares - slips * np.log(len(finer)) >= _LEAST_SURPRISE)


def _are_too_many(slips: int, sizes: Ints) -> bool:
    """Whether Goodman and Kruskal's lambda is too far from 1."""
    return bool(slips > _MOST_SLIPS * (sizes.sum() - sizes.max()))


def _commonest(finer: Ints, coarser: Ints) -> tuple[Ints, Ints]:
    """For each of the finer codes, how many rows have its commonest coarser one, and which."""
    width = coarser.max() + 1
    pairs, counts = np.unique(finer * width + coarser, return_counts=True)
    order = np.argsort(-counts, kind="stable")
    best = order[np.unique(pairs[order] // width, return_index=True)[1]]
    return counts[best], pairs[best] % width


def _is_banded(x: Floats, levels: Floats) -> bool:
    """Levels that clear gaps in x keep apart were not cut from it: they are evidence of groups."""
    ranges = _ranges(x, levels)
    sizes = np.array([len(each) for each in ranges])
    if not _are_in_order(ranges) or sizes.sum() < _LEAST_PRESENT * (~np.isnan(levels)).sum():
        return False
    # A value at a boundary may fall either way, if it was rounded after the bands were cut.
    slips = sum(min((a == b[0]).sum(), (b == a[-1]).sum()) for a, b in pairwise(ranges))
    surprise = gammaln(sizes.sum() + 1) - gammaln(sizes + 1).sum() - gammaln(len(sizes) + 1)
    if _are_too_many(slips, sizes) or surprise < _LEAST_SURPRISE:
        return False
    return not all(_has_gap(a, b) for a, b in pairwise(map(np.unique, ranges)))


def _ranges(x: Floats, levels: Floats) -> list[Floats]:
    """Each level's values of x, sorted, with the lowest level first."""
    both = ~np.isnan(x) & ~np.isnan(levels)
    x, levels = x[both], levels[both]
    ranges = (np.sort(x[levels == level]) for level in np.unique(levels))
    return sorted(ranges, key=lambda each: (each[0], each[-1]))


def _are_in_order(ranges: list[Floats]) -> bool:
    return all(below[-1] <= above[0] for below, above in pairwise(ranges))


def _has_gap(below: Floats, above: Floats) -> bool:
    """Whether distinct values lie far more thinly at the boundary than amid either side."""
    if min(len(below), len(above)) <= _EDGE:
        return False
    spacings = (np.ptp(np.quantile(x, [0.25, 0.75])) / (len(x) / 2) for x in (below, above))
    at_boundary = (above[_EDGE - 1] - below[-_EDGE]) / (2 * _EDGE - 1)
    return bool(at_boundary > _GAP_OVER_SPACING * max(spacings))
