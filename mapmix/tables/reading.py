"""Read a file into columns, each with its text as written and its numbers."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from mapmix.tables import sources
from mapmix.tables.columns import Column, evident_mark, likely_mark
from mapmix.tables.impostors import summary_rows
from mapmix.tables.layout import distinct_names, find_table, stored_name
from mapmix.tables.numbers import read_both_ways
from mapmix.tables.sources import Grid, Row

_OTHER_FORMATS = ".xls .xlsb .ods .numbers .json .jsonl .nc .npy .rds .sav .dta .feather .tar .zst"


@dataclass(frozen=True, eq=False)
class Sheet:
    """A file's columns, with the ``place`` ("line" or "row") at which each row stands in it."""

    columns: dict[str, Column]
    lines: Sequence[int]
    place: str
    notes: tuple[str, ...] = ()
    summaries: dict[int, Row] = field(default_factory=dict)  # rows of totals, by line


def read_sheet(
    data: Path | pd.DataFrame,
    encoding: str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    header: int | None = None,
    sheet: str | None = None,
    missing: Sequence[str] = (),
    skip: Sequence[int] = (),
) -> Sheet:
    content, suffix = sources.read_bytes(data) if isinstance(data, Path) else (b"", "")
    if suffix in _OTHER_FORMATS.split():
        raise ValueError(f"{suffix} files cannot be read; save the table as CSV, xlsx or Parquet")
    if suffix in (".parquet", ".pq") or not isinstance(data, Path):
        frame: pd.DataFrame = sources.read_parquet(content) if suffix else data
        names = [stored_name(str(name)) for name in frame.columns]
        grid = _grid_of_frame(frame, range(1, len(frame) + 1))
        rows = {line: row for line, row in grid.rows.items() if line not in skip}
    else:
        if suffix in (".xlsx", ".xlsm"):
            grid = sources.read_workbook(content, sheet)
        else:
            grid = sources.read_text(content, encoding, delimiter)
        kept = {line: row for line, row in grid.rows.items() if line not in skip}
        header, names, rows = find_table(grid._replace(rows=kept), header)
    columns = _read_columns(names, rows, grid, decimal, missing)
    numbers = [column.reading.values for column in columns.values() if not column.is_text]
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # for empty columns
        summaries = summary_rows(np.transpose(numbers), list(rows.values())) if numbers else ()
    lines = list(rows)
    totals = {lines[i]: [column.cells[i] for column in columns.values()] for i in summaries}
    if totals:  # A column that only they fill, and that has no name, stays in its place.
        rows = {line: [each.cells[i] for each in columns.values()] for i, line in enumerate(lines)}
        rows = {line: row for line, row in rows.items() if line not in totals}
        columns = _read_columns(list(columns), rows, grid, decimal, missing)
    notes = list(grid.notes)
    if header == 0:
        notes.append("There is no header, so columns are x0, x1, ...; --header names its line.")
    if others := [n for n, row in grid.rows.items() if n not in rows and n != header and any(row)]:
        listed = ", ".join(map(str, others[:10])) + (", ..." if len(others) > 10 else "")
        notes.append(f"Passed over as titles, units, comments or totals: {grid.place} {listed}.")
    return Sheet(columns, list(rows), grid.place, tuple(notes), totals)


def sheet_of_frame(
    frame: pd.DataFrame, lines: Sequence[int], decimal: str | None, missing: Sequence[str]
) -> Sheet:
    """Some rows of a longer table, every one of which is data."""
    grid = _grid_of_frame(frame, lines)
    columns = _read_columns(list(frame), grid.rows, grid, decimal, missing)
    return Sheet(columns, lines, grid.place)


def cells_as_text(column: pd.Series) -> list[str]:
    return list(map(str, column.astype(object).where(column.notna(), "").tolist()))


def _grid_of_frame(frame: pd.DataFrame, lines: Sequence[int]) -> Grid:
    rows = zip(*(cells_as_text(column) for _, column in frame.items()), strict=True)
    return Grid(dict(zip(lines, map(list, rows), strict=False)), "row")


def _read_columns(
    names: Row, rows: dict[int, Row], grid: Grid, decimal: str | None, missing: Sequence[str]
) -> dict[str, Column]:
    """A column's own cells settle its decimal mark; failing that, the file's other columns."""
    if decimal not in (None, ".", ","):
        raise ValueError(f"--decimal must be '.' or ',', not {decimal!r}")
    if not rows:
        raise ValueError("the table has no rows")
    pairs = zip(names, zip(*rows.values(), strict=True), strict=True)
    used = [(name, cells) for name, cells in pairs if name or "".join(cells).strip()]
    table = dict(zip(distinct_names([n for n, _ in used]), (c for _, c in used), strict=True))
    readings = {name: read_both_ways(cells, missing) for name, cells in table.items()}
    marks = {name: evident_mark(each) for name, each in readings.items()}
    evident, lines, columns = set(filter(None, marks.values())), list(rows), {}
    for name, cells in table.items():
        mark = marks[name] or likely_mark(cells, readings[name], evident, grid.delimiter)
        is_stored = grid.delimiter is None and mark == "."  # as numbers, which have no mark
        mark = decimal if decimal in readings[name] and not is_stored else mark
        columns[name] = Column(name, cells, readings[name], mark, missing, lines, grid.place)
    return columns
