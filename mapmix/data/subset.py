"""Where a fitted table's rows lie in a longer one, and what was counted in the whole of that."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mapmix.arrays import Bools, Floats, Ints

SURE = 0.9  # a row's probability of its own group, below which it is in doubt
_FLAGS = ("doubtful", "outliers", "incomplete")


def marks_of(labels: Ints, probabilities: Floats, outliers: Bools, cells: Floats) -> NDArray[Any]:
    """A record of seven bytes for each row, with its label and all that a Census counts."""
    marks = np.empty(len(labels), [("label", np.int32), *((flag, bool) for flag in _FLAGS)])
    marks["label"], marks["outliers"] = labels, outliers & (labels >= 0)
    marks["doubtful"] = probabilities[np.arange(len(labels)), labels] < SURE
    marks["incomplete"] = np.isnan(cells).any(axis=1) & (labels >= 0)
    return marks


class Census(NamedTuple):
    """Numbers of rows."""

    sizes: Ints  # (group,)
    doubtful: int
    outliers: int
    incomplete: int  # that have a group, though they miss some cells
    unplaced: int

    @classmethod
    def of(cls, marks: NDArray[Any], n_groups: int) -> Census:
        counts = np.bincount(marks["label"] + 1, minlength=n_groups + 1)
        doubtful, outliers, incomplete = (int(marks[flag].sum()) for flag in _FLAGS)
        return cls(counts[1:], doubtful, outliers, incomplete, int(counts[0]))


@dataclass(frozen=True, eq=False)
class Subset:
    """Each array has an entry for each row that was taken."""

    n_rows: int  # of the whole table
    positions: Ints
    chances: Floats  # with which it was drawn
    weights: Floats  # 1 / chance, adjusted to give each group its share exactly; their mean is 1
    census: Census
