"""Columns of 0 and 1 that spell out one category.

Taken one by one they would depend on each other, and a mixture explains dependence by clusters.
"""

import os
import re

import numpy as np

from mapmix.arrays import Floats
from mapmix.data.levels import Levels
from mapmix.data.table import Table

_STEM = re.compile(r"(.+?)[_.:=\[ ]")  # as in colour_red
_MOST_SEARCHED = 500
_LEAST_OVERLAP = 8.0  # rows that independent columns would share; none is then no accident


def find_dummies(table: Table, candidates: list[int]) -> list[tuple[int, ...]]:
    """Sets of the candidate columns in which no row has two 1s.

    Either every row has one, or the columns are named alike and one level was dropped.
    """
    is_binary = np.isin(np.nan_to_num(table.values), (0, 1)).all(axis=0)
    is_binary &= (table.values == 0).any(axis=0) & (table.values == 1).any(axis=0)
    left = [j for j in candidates if is_binary[j]]
    if len(left) > _MOST_SEARCHED:
        return []
    ones, place = np.nan_to_num(table.values[:, left]), {j: i for i, j in enumerate(left)}
    overlaps, found = ones.T @ ones, []

    def exclusive(columns: list[int]) -> list[int]:
        chosen: list[int] = []
        for j in columns:
            if not overlaps[place[j], [place[i] for i in chosen]].any():
                chosen.append(j)
        return chosen

    while len(left) > 1:
        stem = _stem(table.columns[left[0]])
        alike = [j for j in left if stem and _stem(table.columns[j]) == stem]
        apart = [
            left[0],
            *np.array(left)[overlaps[place[left[0]], [place[j] for j in left]] == 0].tolist(),
        ]
        chosen = exclusive(apart)
        if not _is_complete(table.values[:, chosen]):
            chosen = exclusive([j for j in apart if j in alike])
            sizes = np.nansum(table.values[:, chosen], axis=0)
            if (sizes.sum() ** 2 - sizes @ sizes) / 2 < _LEAST_OVERLAP * len(ones):
                chosen = left[:1]
        found += [tuple(chosen)] * (len(chosen) > 1)
        left = [j for j in left if j not in chosen]
    return found


def _stem(name: str) -> str:
    return found[1] if (found := _STEM.match(name)) else ""


def _is_complete(dummies: Floats) -> bool:
    return bool((dummies.sum(axis=1) != 0).all())


def name_and_levels(dummies: Table) -> tuple[str, Levels]:
    """A level for each column, and one more if some rows have none of them."""
    names = dummies.columns
    shared = re.match(r"(.*\w)[_.:=\[ ]", os.path.commonprefix(names))  # noqa: RUF071
    name = shared[1] if shared else f"{names[0]} to {names[-1]}"
    return name, names if _is_complete(dummies.values) else (*names, f"no other {name}")


def folded(dummies: Table, n_levels: int) -> Floats:
    """Each row's level; NaN if its cells do not tell, or spell none that was seen."""
    cells = dummies.values
    dummies.refuse(~np.isin(np.nan_to_num(cells), (0, 1)), "a dummy must be 0 or 1")
    has_none = (cells.sum(axis=1) == 0) & (n_levels > cells.shape[1])
    ones = cells == 1
    return np.select([ones.sum(axis=1) == 1, has_none], [ones.argmax(axis=1), n_levels - 1], np.nan)
