"""Read a file into columns, each with its text as written and its numbers."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from mapmix.arrays import Floats
from mapmix.tables import sources
from mapmix.tables.layout import ROW_NAMES, distinct_names, find_table
from mapmix.tables.numbers import Numbers, read_both_ways

_OTHER_FORMATS = (
    ".xls", ".xlsb", ".ods", ".numbers", ".json", ".jsonl", ".gz", ".zip", ".nc", ".npy", ".rds",
    ".sav", ".dta", ".feather",
)  # fmt: skip


@dataclass(frozen=True, eq=False)
class Column:
    """``problem`` says why ``values`` cannot be trusted, should anyone want them."""

    name: str
    cells: Sequence[str]
    values: Floats
    is_text: bool
    problem: str | None = None
    unit: str = ""

    def numbers(self) -> Floats:
        if self.problem:
            raise ValueError(self.problem)
        return self.values


@dataclass(frozen=True, eq=False)
class Sheet:
    """A file's columns, with the ``place`` ("line" or "row") at which each row stands in it."""

    columns: dict[str, Column]
    lines: Sequence[int]
    place: str
    notes: tuple[str, ...] = ()

    def locate(self, row: int, column: str) -> str:
        return _locate(self.place, self.lines[row], column, self.columns[column].cells[row])


def read_table(
    path: str | os.PathLike[str],
    *,
    encoding: str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    header: int | None = None,
    sheet: str | None = None,
    text: Sequence[str] = (),
) -> pd.DataFrame:
    """Read delimited text, an Excel workbook or Parquet, as ``mapmix fit`` does.

    Measurements come back as floats. Text, identifiers and the columns named in ``text`` come back
    as strings, so ``frame.select_dtypes("number")`` is what the command would cluster.
    ``frame.attrs["notes"]`` lists what was decided on the way.

    Parameters
    ----------
    encoding
        Of a text file: UTF-8, UTF-16 or cp1252 unless you name another.
    delimiter, decimal
        Found from the file by default. ``decimal`` is "." or ",".
    header
        The line of column names, counting from 1, or 0 if there is none. Found by default.
    sheet
        Of a workbook: by default the first with a table of numbers.
    """
    from mapmix.tables.selection import choose_columns

    found = read_sheet(Path(path), encoding, delimiter, decimal, header, sheet)
    chosen = choose_columns(found, exclude=[text] if isinstance(text, str) else text)
    frame = pd.DataFrame(
        {
            name: column.numbers() if name in chosen.used else list(column.cells)
            for name, column in found.columns.items()
        }
    )
    frame.attrs["notes"] = found.notes + chosen.notes
    return frame


def read_sheet(
    path: Path,
    encoding: str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    header: int | None = None,
    sheet: str | None = None,
) -> Sheet:
    if decimal not in (None, ".", ","):
        raise ValueError(f"--decimal must be '.' or ',', not {decimal!r}")
    suffix = path.suffix.lower()
    if suffix in _OTHER_FORMATS:
        raise ValueError(f"{suffix} files cannot be read; save the table as CSV, xlsx or Parquet")
    if suffix in (".parquet", ".pq"):
        return from_frame(sources.read_parquet(path), decimal)
    if suffix in (".xlsx", ".xlsm"):
        grid = sources.read_workbook(path, sheet)
    else:
        grid = sources.read_text(path, encoding, delimiter)
    table = find_table(grid, header)
    cells = dict(zip(table.names, table.columns, strict=True))
    columns = _read_columns(cells, table.lines, grid.place, grid.delimiter, decimal)
    return Sheet(columns, table.lines, grid.place, tuple(table.notes))


def from_frame(frame: pd.DataFrame, decimal: str | None = None) -> Sheet:
    if frame.empty:
        raise ValueError("the table is empty")
    names = [ROW_NAMES if name == "__index_level_0__" else str(name) for name in frame.columns]
    cells = {
        name: list(map(str, column.astype(object).where(column.notna(), "")))
        for name, (_, column) in zip(distinct_names(names), frame.items(), strict=True)
    }
    lines = range(1, len(frame) + 1)
    return Sheet(_read_columns(cells, lines, "row", None, decimal), lines, "row")


def _read_columns(
    cells: Mapping[str, Sequence[str]],
    lines: Sequence[int],
    place: str,
    delimiter: str | None,
    decimal: str | None,
) -> dict[str, Column]:
    """A column's own cells settle its decimal mark; failing that, the file's other columns."""
    readings = {name: read_both_ways(column) for name, column in cells.items()}
    marks = {name: _evident_mark(reading) for name, reading in readings.items()}
    evident = set(marks.values()) - {None}
    columns = {}
    for name, reading in readings.items():
        mark = marks[name] or _likely_mark(cells[name], evident, delimiter)
        is_stored = delimiter is None and mark == "."  # as numbers, which have no mark to choose
        mark = decimal if decimal in reading and not is_stored else mark
        numbers, problem = reading[mark or "."], None
        if numbers.unreadable.any():
            row = int(numbers.unreadable.argmax())
            problem = "not a number. Mend or empty the cell, or leave the column out with --exclude"
        elif mark is None and (differ := abs(reading["."].values - reading[","].values) > 0).any():
            row = int(differ.argmax())
            problem = "that mark may be decimal or group thousands. Give --decimal . or --decimal ,"
        if problem:
            problem = f"{_locate(place, lines[row], name, cells[name][row])}: {problem}"
        is_text = int(numbers.unreadable.sum()) > numbers.n_read
        columns[name] = Column(name, cells[name], numbers.values, is_text, problem, numbers.unit)
    return columns


def _evident_mark(readings: dict[str, Numbers]) -> str | None:
    if len(readings) == 1:
        return "."
    point, comma = readings["."], readings[","]
    best = max(point, comma, key=lambda numbers: numbers.n_read)
    if point.n_read == comma.n_read or best.n_read < np.sum(best.unreadable):
        return None
    return "." if best is point else ","


def _likely_mark(
    cells: Sequence[str], evident: set[str | None], delimiter: str | None
) -> str | None:
    """For a column such as 1,250 that reads either way. None if the file's form gives no lead."""
    has_comma, has_point = (any(mark in cell for cell in cells) for mark in ",.")
    if delimiter is None and not has_comma:
        # A stored number never prints as 3.750, so that was typed as text.
        return None if any(re.fullmatch(r"-?\d+\.\d\d0", cell) for cell in cells) else "."
    if len(evident) == 1:
        return next(iter(evident))
    if delimiter == ";":
        return None if has_point else ","
    return "." if delimiter == "," or not has_comma else None


def _locate(place: str, line: int, column: str, cell: str) -> str:
    shown = cell if len(cell) <= 60 else f"{cell[:57]}..."
    return f"{place} {line}, column {column!r} holds {shown!r}"
