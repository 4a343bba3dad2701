"""The edge of the library: whatever the user passes becomes float64 rows and integer labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mapmix.arrays import Bools, Floats, Ints

# Squares of larger values, summed over many rows, overflow.
LARGEST_VALUE = 1e140


@dataclass(frozen=True, eq=False)
class Table:
    """Numbers of shape (row, column), NaN where a cell is missing, and the columns' names."""

    values: Floats
    columns: tuple[str, ...]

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


def as_table(X: Any, *, allow_missing: bool = False) -> Table:
    """Read an array, a list of rows, or a pandas or Polars frame. A vector is one column."""
    table = X if isinstance(X, Table) else _convert(X)
    table.refuse(np.isinf(table.values), "infinity cannot be clustered")
    table.refuse(np.abs(table.values) > LARGEST_VALUE, "too large to square; rescale the column")
    if not allow_missing:
        table.refuse(np.isnan(table.values), "a missing value (NaN) cannot be used here")
    return table


def _convert(X: Any) -> Table:
    cells = np.ma.filled(X.astype(float), np.nan) if np.ma.isMaskedArray(X) else np.asarray(X)
    if cells.ndim == 1:
        cells = cells[:, None]
    if cells.ndim != 2 or cells.size == 0:
        raise ValueError(f"X must be a table with rows and columns; its shape is {cells.shape}")
    names = getattr(X, "columns", [X.name] if getattr(X, "name", None) else None)
    columns = tuple(f"x{j}" for j in range(cells.shape[1])) if names is None else names
    columns = tuple(map(str, columns))
    if cells.dtype.kind not in "biuf":
        cells = _read_numbers(cells, columns)
    return Table(np.array(cells, dtype=np.float64, order="C"), columns)


def _read_numbers(cells: Any, columns: tuple[str, ...]) -> Floats:
    import pandas as pd

    if cells.dtype.kind not in "OUS":
        raise ValueError(f"X must hold real numbers, not {cells.dtype}")
    missing, values = pd.isna(cells), np.empty(cells.shape)
    for (row, column), cell in np.ndenumerate(cells.astype(object)):
        try:
            values[row, column] = np.nan if missing[row, column] else float(cell)
        except (TypeError, ValueError):
            raise CellError(row, columns[column], cell, "not a number") from None
    return values


def as_labels(labels: Any, n_rows: int | None = None) -> Ints:
    """Cluster names of any kind, renumbered 0, 1, 2, ... in order of first appearance."""
    import pandas as pd

    names = np.asarray(getattr(labels, "labels", labels))
    if names.ndim != 1 or len(names) != (len(names) if n_rows is None else n_rows):
        expected = "" if n_rows is None else f" ({n_rows})"
        raise ValueError(f"labels must have one entry a row{expected}; its shape is {names.shape}")
    numbers = np.asarray(pd.factorize(names)[0], dtype=np.int64)
    if (numbers < 0).any():
        raise ValueError(f"labels has no value for row {np.argmin(numbers)}")
    return numbers
