"""The edge of the library: whatever the user passes becomes float64 rows and integer labels."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mapmix.arrays import Bools, Floats, Ints

# Squares of larger values, summed over many rows, overflow.
LARGEST_VALUE = 1e140

# The categories of one column: all text, or all numbers.
Levels = tuple[Any, ...]


@dataclass(frozen=True, eq=False)
class Table:
    """Numbers of shape (row, column), NaN where a cell is missing, and the columns' names.

    If some columns were read as categories, ``levels`` has an entry for every column, empty for the
    others. A text cell is held as its level's position, and a number as itself.
    """

    values: Floats
    columns: tuple[str, ...]
    levels: tuple[Levels, ...] = ()

    def select(self, positions: Sequence[int]) -> "Table":
        columns = tuple(self.columns[j] for j in positions)
        levels = tuple(self.levels[j] for j in positions) if self.levels else ()
        return Table(self.values.take(positions, axis=1), columns, levels)

    def cells(self) -> Any:
        """The values, with text turned back into text."""
        if not any(map(_is_text, self.levels)):
            return self.values
        cells = self.values.astype(object)
        for j, levels in enumerate(self.levels):
            if _is_text(levels):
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


def as_table(X: Any, model: Any = None, *, allow_missing: bool = False) -> Table:
    """Read an array, a list of rows, or a pandas or Polars frame. A vector is one column.

    Text is an error, except in the columns that ``model`` (a mixture or a component) treats as
    categories. Those are coded with the model's levels if it has them.
    """
    plain = isinstance(X, Table) and (model is None or not X.levels)
    table = X if plain else _convert(X, getattr(model, "component", model))
    table.refuse(np.isinf(table.values), "infinity cannot be clustered")
    table.refuse(np.abs(table.values) > LARGEST_VALUE, "too large to square; rescale the column")
    if not allow_missing:
        table.refuse(np.isnan(table.values), "a missing value (NaN) cannot be used here")
    return table


def default_names(n_columns: int) -> tuple[str, ...]:
    return tuple(f"x{j}" for j in range(n_columns))


def categories_of(component: Any, columns: tuple[str, ...]) -> dict[int, Levels]:
    """The positions of a component's categorical columns, each with its levels if it has them."""
    return component.categories(columns) if hasattr(component, "categories") else {}


def _convert(X: Any, component: Any) -> Table:
    if isinstance(X, Table):
        cells = X.cells()
    else:
        cells = np.ma.filled(X.astype(float), np.nan) if np.ma.isMaskedArray(X) else np.asarray(X)
    if cells.dtype.kind == "U" and isinstance(X, list | tuple):
        cells = np.array(X, dtype=object)  # or a NaN among text would become the text "nan"
    if cells.ndim == 1:
        cells = cells[:, None]
    if cells.ndim != 2 or cells.size == 0:
        raise ValueError(f"X must be a table with rows and columns; its shape is {cells.shape}")
    names = getattr(X, "columns", [X.name] if getattr(X, "name", None) else None)
    columns = default_names(cells.shape[1]) if names is None else tuple(map(str, names))
    categories = categories_of(component, columns)
    if cells.dtype.kind in "biuf" and not categories:
        return Table(np.array(cells, dtype=np.float64, order="C"), columns)
    if cells.dtype.kind not in "biufOUS":
        raise ValueError(f"X must hold real numbers, not {cells.dtype}")
    values = np.empty(cells.shape)
    levels: list[Levels] = [()] * len(columns)
    for j, name in enumerate(columns):
        if j in categories:
            column, declared = _declared(X, j, cells[:, j])
            values[:, j], levels[j] = _read_categories(column, name, categories[j] or declared)
        else:
            values[:, j] = _read_numbers(cells[:, j], name)
    return Table(values, columns, tuple(levels) if categories else ())


def _read_numbers(cells: Any, column: str) -> Floats:
    import pandas as pd

    cells = np.where(pd.isna(cells), np.nan, cells.astype(object))
    try:
        return np.asarray(cells, dtype=np.float64)
    except (TypeError, ValueError):
        row = next(row for row, cell in enumerate(cells) if _number(cell) is None)
        raise CellError(row, column, cells[row], "not a number") from None


def _declared(X: Any, position: int, cells: Any) -> tuple[Any, Levels]:
    """A column's cells, and the levels that its type lists, used or not."""
    import pandas as pd

    if isinstance(X, Table):
        return cells, X.levels[position]
    kind = list(X.dtypes)[position] if hasattr(X, "columns") else getattr(X, "dtype", None)
    listed: Any = getattr(kind, "categories", None)
    # A Polars Enum lists its levels. A Polars Categorical has only a pool that columns share.
    levels = as_levels(listed.to_list()) if hasattr(listed, "to_list") else ()
    if isinstance(kind, pd.CategoricalDtype):  # NumPy may have changed the cells' type
        codes = pd.Categorical(X.iloc[:, position] if X.ndim == 2 else X).codes
        cells = np.array([*levels, None], dtype=object)[codes]
    return cells, levels


def _read_categories(cells: Any, column: str, levels: Levels) -> tuple[Floats, Levels]:
    import pandas as pd

    codes, distinct = pd.factorize(cells)
    found: list[Any] = [_as_level(cell) for cell in distinct.tolist()]
    if not levels:
        has_text = any(isinstance(cell, str) for cell in found)
        levels = tuple(sorted(set(map(str, found) if has_text else found)))
    value_of: dict[Any, float] = dict(zip(levels, level_values(levels), strict=True))
    if not _is_text(levels):
        found = [cell if _number(cell) is None else _number(cell) for cell in found]
    elif any(_number(level) is not None for level in levels):
        found = [str(cell) for cell in found]
    else:  # Numbers can only be positions of levels, as in simulated rows.
        value_of |= {position: position for position in range(len(levels))}
    for code, cell in enumerate(found):
        if cell not in value_of:
            row = int(np.argmax(codes == code))
            raise CellError(row, column, distinct.tolist()[code], unknown_level(levels))
    return np.array([*(value_of[cell] for cell in found), np.nan])[codes], levels


def as_levels(names: Iterable[Any]) -> Levels:
    """Numbers if all are numbers, and otherwise text."""
    levels = tuple(map(_as_level, names))
    if any(isinstance(level, str) for level in levels):
        levels = tuple(map(str, levels))
    if len(set(levels)) < len(levels) or any(level != level for level in levels):
        raise ValueError(f"levels must be distinct and not NaN, but are {_some(levels)}")
    return levels


def level_values(levels: Levels) -> Floats:
    """What stands for each level among a table's values."""
    return np.array(range(len(levels)) if _is_text(levels) else levels, dtype=float)


def unknown_level(levels: Levels) -> str:
    return f"not one of the model's levels, {_some(levels)}"


def _some(levels: Levels) -> str:
    return ", ".join(map(repr, levels[:10])) + (", ..." if len(levels) > 10 else "")


def _is_text(levels: Levels) -> bool:
    return bool(levels) and isinstance(levels[0], str)


def _as_level(cell: Any) -> str | int | float:
    if isinstance(cell, str) or (number := _number(cell)) is None:
        return str(cell)
    return int(number) if number.is_integer() else number


def _number(cell: Any) -> float | None:
    try:
        return float(cell)
    except (TypeError, ValueError):
        return None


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
