"""Rows of float64 under named columns: the only form in which a model sees data."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mapmix.arrays import Bools, Floats
from mapmix.data.levels import Levels, is_text

# Squares of larger values, summed over many rows, overflow.
LARGEST_VALUE = 1e140
ALWAYS_WIDE = 100  # columns: with more, a default fit is to the principal components
MOST_COLUMNS = 1000


@dataclass(frozen=True, eq=False)
class Table:
    """Numbers of shape (row, column), NaN where a cell is missing, and the columns' names.

    If some columns were read as categories, ``levels`` has an entry for every column, empty for the
    others. A text cell is held as its level's position, and a number as itself.
    """

    values: Floats
    columns: tuple[str, ...]
    levels: tuple[Levels, ...] = ()

    @staticmethod
    def blank(n_rows: int, columns: tuple[str, ...]) -> Table:
        return Table(np.full((n_rows, len(columns)), np.nan), columns)

    def with_columns(self, positions: Sequence[int], other: Table) -> Table:
        """A copy with the other's columns in those places."""
        values, places = self.values.copy(), {j: i for i, j in enumerate(positions)}
        values[:, list(positions)] = other.values

        def merged(own: Any, theirs: Any) -> Any:
            own, theirs = own or [()] * len(self.columns), theirs or [()] * len(places)
            return tuple(theirs[places[j]] if j in places else x for j, x in enumerate(own))

        levels = merged(self.levels, other.levels) if self.levels or other.levels else ()
        return Table(values, merged(self.columns, other.columns), levels)

    def select(self, positions: Sequence[int]) -> Table:
        columns = tuple(self.columns[j] for j in positions)
        levels = tuple(self.levels[j] for j in positions) if self.levels else ()
        return Table(self.values.take(positions, axis=1), columns, levels)

    def cells(self) -> Any:
        """The values, with text turned back into text."""
        if not any(map(is_text, self.levels)):
            return self.values
        cells = self.values.astype(object)
        for j, levels in enumerate(self.levels):
            if is_text(levels):
                seen = ~np.isnan(self.values[:, j])
                cells[seen, j] = np.array(levels, dtype=object)[self.values[seen, j].astype(int)]
        return cells

    def refuse(self, bad: Bools, reason: str) -> None:
        """Raise an error naming the first cell marked in ``bad``, if there is one."""
        if bad.any():
            row, column = np.argwhere(bad)[0]
            raise CellError(row, self.columns[column], float(self.values[row, column]), reason)


class CellError(ValueError):
    """One cell cannot be used. ``row`` counts from 0."""

    def __init__(self, row: int, column: str, value: object, reason: str) -> None:
        super().__init__(int(row), column, value, reason)
        self.row, self.column, self.value, self.reason = int(row), column, value, reason

    def __str__(self) -> str:
        return f"row {self.row}, column {self.column!r} holds {self.value!r}: {self.reason}"


def default_names(n_columns: int) -> tuple[str, ...]:
    return tuple(f"x{j}" for j in range(n_columns))


def check_width(n_columns: int) -> None:
    if n_columns > MOST_COLUMNS:
        raise ValueError(f"X has {n_columns:,} columns; the limit is {MOST_COLUMNS:,}")
