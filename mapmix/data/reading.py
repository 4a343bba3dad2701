"""The edge of the library: whatever the user passes becomes a Table."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from mapmix.arrays import Floats
from mapmix.data.levels import (
    Levels,
    as_level,
    as_levels,
    as_number,
    is_text,
    level_values,
    unknown_level,
)
from mapmix.data.table import LARGEST_VALUE, CellError, Table, default_names


class UnseenLevelWarning(UserWarning):
    """A new row has a level that the fit never saw, which is taken as missing."""


def unseen_note(column: str, example: object, n_cells: int) -> str:
    return (
        f"Column {column!r} has levels that the fit never saw, such as {example!r}. Those cells "
        f"({n_cells:,}) were taken as missing."
    )


class ColumnRules(Protocol):
    """What a model says about the columns before it sees them. See ``Component``."""

    def categories(self, columns: tuple[str, ...]) -> dict[int, Levels]: ...

    def sets_columns_aside(self, n_columns: int) -> bool: ...


def as_table(X: Any, model: ColumnRules | None = None, *, allow_missing: bool = False) -> Table:
    """Read an array, a list of rows, or any frame. A vector is one column.

    Text is an error, except in the columns that ``model`` treats as categories. Those are coded
    with the model's levels if it has them.
    """
    if not isinstance(X, Table) or (model is not None and X.levels):
        cells = Cells.of(X)
        X = cells.coded({} if model is None else model.categories(cells.columns))
    table: Table = X
    table.refuse(np.isinf(table.values), "infinity cannot be clustered")
    table.refuse(np.abs(table.values) > LARGEST_VALUE, "too large to square; rescale the column")
    if not allow_missing:
        table.refuse(np.isnan(table.values), "a missing value (NaN) cannot be used here")
    return table


def as_frame(X: Any) -> tuple[Any, bool]:
    """X as a pandas frame, or None if it is a bare array; and whether its columns have names."""
    import pandas as pd

    foreign = hasattr(X, "to_pandas")  # as Polars, pyarrow and xarray all have
    own = X.to_pandas() if foreign else X
    if isinstance(own, pd.DataFrame):
        frame, named = own, not (foreign and isinstance(own.columns, pd.RangeIndex))
    elif isinstance(own, pd.Series | pd.Categorical):
        frame, named = pd.DataFrame(own), isinstance(own, pd.Series) and bool(own.name)
    else:
        return None, False
    if foreign:  # Only an ordered type, such as a Polars Enum, lists levels. Others just pack text.
        packed = frame.select_dtypes("category").dtypes.items()
        frame = frame.astype({name: object for name, kind in packed if not kind.ordered})
    return frame, named


@dataclass(frozen=True, eq=False)
class Cells:
    """A table whose cells are not yet read, so that a column that is not wanted never is."""

    grid: NDArray[Any]  # (row, column)
    columns: tuple[str, ...]
    declared: tuple[Levels, ...]  # the levels that each column's type lists, used or not
    named: bool

    @classmethod
    def of(cls, X: Any) -> Cells:
        if isinstance(X, Table):
            named = X.columns != default_names(len(X.columns))
            return cls(X.cells(), X.columns, X.levels or ((),) * len(X.columns), named)
        frame, named = as_frame(X)
        kinds = [] if frame is None else list(frame.dtypes)
        grid = _from_array(X) if frame is None else _from_frame(frame, kinds)
        if grid.ndim != 2 or grid.size == 0:
            raise ValueError(f"X must be a table with rows and columns; its shape is {grid.shape}")
        if grid.dtype.kind not in "biufOUS":
            raise ValueError(f"X must hold real numbers, not {grid.dtype}")
        columns = tuple(map(str, frame.columns)) if named else default_names(grid.shape[1])
        return cls(grid, columns, tuple(map(_declared, kinds)) or ((),) * len(columns), named)

    def select(self, positions: Sequence[int], names: tuple[str, ...]) -> Cells:
        declared = tuple(self.declared[j] for j in positions)
        return Cells(self.grid.take(positions, axis=1), names, declared, self.named)

    def holds_numbers(self, column: int) -> bool:
        try:
            _numbers(self.grid[:, column], self.columns[column])
        except CellError:
            return False
        return True

    def coded(self, categories: dict[int, Levels], unseen_is_missing: bool = False) -> Table:
        """``categories`` has the position of each column of categories, with any known levels."""
        if self.grid.dtype.kind in "biuf" and not categories:
            return Table(np.array(self.grid, dtype=np.float64, order="C"), self.columns)
        values = np.empty(self.grid.shape)
        levels: list[Levels] = [()] * len(self.columns)
        for j, name in enumerate(self.columns):
            if j in categories:
                known = categories[j] or self.declared[j]
                values[:, j], levels[j] = self._categories(j, known, unseen_is_missing)
            else:
                values[:, j] = _numbers(self.grid[:, j], name)
        return Table(values, self.columns, tuple(levels) if categories else ())

    def _categories(self, column: int, levels: Levels, lenient: bool) -> tuple[Floats, Levels]:
        import pandas as pd

        codes, distinct = pd.factorize(self.grid[:, column])
        found: list[Any] = [as_level(cell) for cell in distinct.tolist()]
        if not levels:
            has_text = any(isinstance(cell, str) for cell in found)
            levels = tuple(sorted(set(map(str, found) if has_text else found)))
        value_of: dict[Any, float] = dict(zip(levels, level_values(levels), strict=True))
        if not is_text(levels):
            found = [cell if as_number(cell) is None else as_number(cell) for cell in found]
        elif self.named or any(as_number(level) is not None for level in levels):
            found = [str(cell) for cell in found]
        else:  # In a bare array, such as simulated rows, numbers are the positions of levels.
            value_of |= {position: position for position in range(len(levels))}
        if unseen := [code for code, cell in enumerate(found) if cell not in value_of]:
            rows, given = np.flatnonzero(np.isin(codes, unseen)), distinct.tolist()[unseen[0]]
            if not lenient:
                raise CellError(rows[0], self.columns[column], given, unknown_level(levels))
            note = unseen_note(self.columns[column], given, len(rows))
            warnings.warn(note, UnseenLevelWarning, stacklevel=2)
        return np.array([*(value_of.get(cell, np.nan) for cell in found), np.nan])[codes], levels


def _from_array(X: Any) -> NDArray[Any]:
    cells = np.ma.filled(X.astype(float), np.nan) if np.ma.isMaskedArray(X) else np.asarray(X)
    if cells.dtype.kind == "U" and isinstance(X, list | tuple):
        cells = np.array(X, dtype=object)  # or a NaN among text would become the text "nan"
    return cells[:, None] if cells.ndim == 1 else cells


def _from_frame(frame: Any, kinds: list[Any]) -> NDArray[Any]:
    if all(isinstance(kind, np.dtype) and kind.kind in "biuf" for kind in kinds):
        return np.asarray(frame.to_numpy(float))
    # A column at a time, so that each cell keeps its type: a date must not become a number.
    grid = np.empty(frame.shape, dtype=object)
    for j, (_, column) in enumerate(frame.items()):
        if levels := _declared(column.dtype):
            grid[:, j] = np.array([*levels, None], dtype=object)[column.cat.codes]
        else:
            grid[:, j] = column.astype(object)
    return grid


def _declared(kind: Any) -> Levels:
    import pandas as pd

    return as_levels(kind.categories.to_list()) if isinstance(kind, pd.CategoricalDtype) else ()


def _numbers(cells: NDArray[Any], column: str) -> Floats:
    import pandas as pd

    if cells.dtype.kind not in "biuf":
        cells = np.where(pd.isna(cells), np.nan, cells.astype(object))
    try:
        return np.asarray(cells, dtype=np.float64)
    except TypeError, ValueError:
        row = next(row for row, cell in enumerate(cells) if as_number(cell) is None)
        raise CellError(row, column, cells[row], "not a number") from None
