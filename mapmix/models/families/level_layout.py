"""The levels of all categorical columns, numbered together, and each cell's number among them."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from mapmix.arrays import Bools, Floats, Ints
from mapmix.compiled.jit import compiled
from mapmix.data.levels import Levels, level_values


@dataclass(frozen=True, eq=False)
class LevelLayout:
    """The levels of all columns, in one sequence."""

    values: Floats  # the cell of X that stands for each
    columns: Ints  # the column of each
    starts: Ints  # for each column, the number of its first level
    in_t: Bools  # whether T marks each; a column's only level is marked, so that T is never empty
    used: Bools  # (column, level): the entries of alpha that belong to a level

    @staticmethod
    @lru_cache(maxsize=16)
    def of(levels: tuple[Levels, ...]) -> LevelLayout:
        widths = np.array([len(each) for each in levels])
        used = np.arange(widths.max()) < widths[:, None]
        columns, places = np.nonzero(used)
        values = np.concatenate([level_values(each) for each in levels])
        in_t = (places > 0) | (widths == 1)[columns]
        return LevelLayout(values, columns, np.cumsum(widths) - widths, in_t, used)

    def numbers(self, X: Floats) -> Ints:
        """The level of each cell. NaN gets some level of its column."""
        numbers = np.empty(X.shape, dtype=np.int64)
        _look_up(np.ascontiguousarray(X, dtype=float), *self._by_value, numbers)
        return numbers

    @cached_property
    def _by_value(self) -> tuple[Floats, Ints, Ints]:
        """The levels' values, sorted within each column; their numbers; and the columns' edges."""
        order = np.lexsort((self.values, self.columns))
        return self.values[order], order, np.append(self.starts, len(order))

    def counts(self, numbers: Ints, labels: Ints, n_clusters: int = 0) -> Floats:
        """(cluster, level)"""
        shape = max(n_clusters, int(labels.max(initial=-1)) + 1), len(self.values)
        cells = (labels[:, None] * shape[1] + numbers).ravel()
        return np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape).astype(float)


@compiled
def _look_up(X: Floats, values: Floats, levels: Ints, edges: Ints, numbers: Ints) -> None:
    for j in range(X.shape[1]):
        for row in range(len(X)):
            low, width = edges[j], edges[j + 1] - edges[j]
            while width > 1:  # a bisection with no branch to guess wrong
                half = width // 2
                low, width = low + half * (values[low + half] <= X[row, j]), width - half
            numbers[row, j] = levels[low]
