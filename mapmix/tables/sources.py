"""From a file to its rows of cells, all still text: delimited text, Excel workbooks and Parquet."""

import csv
import io
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from bs4 import UnicodeDammit

from mapmix.tables.numbers import is_missing, is_number

MOST_BYTES = 500_000_000  # of text; read into cells, it takes about ten times as much
MOST_CELLS = 50_000_000
_USUAL = ["utf-8", "cp1252"]  # tried in this order, where no byte-order mark names the encoding
_DELIMITERS = "\t;|, "
_SAMPLE_LINES = 200


@dataclass(frozen=True)
class Grid:
    """Rows of cells, and where each is in the file, counting from 1."""

    rows: list[list[str]]
    lines: list[int]
    place: str = "line"  # what the user's editor calls a row
    delimiter: str | None = None  # None where the file stores numbers as numbers
    notes: tuple[str, ...] = ()


def read_text(path: Path, encoding: str | None, delimiter: str | None) -> Grid:
    """Blank lines are passed over, but a line of bare delimiters is a row of empty cells."""
    _refuse_past(MOST_BYTES, path.stat().st_size, "bytes")
    named = [encoding] if encoding else []
    decoded = UnicodeDammit(path.read_bytes(), named, user_encodings=_USUAL)
    used = (decoded.original_encoding or "").lower()
    if encoding and used != encoding.lower():
        raise ValueError(f"{path.name} is not {encoding} text; check --encoding")
    if not encoding and not used.startswith(("utf", *_USUAL)):
        raise ValueError(f"{path.name} is not UTF-8, UTF-16 or cp1252 text; give its --encoding")
    text = io.StringIO(decoded.unicode_markup, newline=None).read()
    notes: tuple[str, ...] = ()
    if used == "cp1252" and not encoding:
        notes = ("Read as cp1252 (Windows) text. If letters look wrong, give --encoding.",)
    if "\0" in text:
        raise ValueError(
            f"{path.name} holds NUL bytes: it is not text, or needs --encoding utf-16-le"
        )
    if declared := re.match(r'"?sep=(.)"?\n', text):  # Excel's own way to name the delimiter
        text, delimiter = text[declared.end() - 1 :], delimiter or declared[1]
    delimiter = {"tab": "\t", "\\t": "\t", "space": " "}.get(delimiter or "", delimiter)
    delimiter = delimiter or _choose_delimiter(text)
    if len(delimiter) != 1 or delimiter in '"\r\n':
        raise ValueError(f"--delimiter must be one character, 'tab' or 'space', not {delimiter!r}")
    numbered = list(_split(text, delimiter))
    rows, lines = [row for _, row in numbered], [line for line, _ in numbered]
    return Grid(rows, lines, "line", delimiter, notes)


def _split(text: str, delimiter: str, strict: bool = True) -> Iterator[tuple[int, list[str]]]:
    padding = " \n" if delimiter == "\t" else " \t\n"
    lines = (f"{line.strip(padding)}\n" for line in io.StringIO(text))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for row in reader:
            if row:
                yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"line {line} has a misplaced or unclosed quote ({error})") from None


def _choose_delimiter(text: str) -> str:
    """The one that leaves the most characters inside numbers: 1,5;2,5 splits at the semicolon."""
    sample = "".join(islice(io.StringIO(text[:2_000_000]), _SAMPLE_LINES))
    splits = {each: [row for _, row in _split(sample, each, False)] for each in _DELIMITERS}
    scores = {
        each: sum(len(cell) for row in rows for cell in row if is_number(cell))
        for each, rows in splits.items()
        if rows and usual_width(rows) > 1
    }
    best = max(scores, key=scores.__getitem__, default="\t")
    # One name above lines such as 2,5 or 9 172 is a single column.
    whole_lines = splits["\t"]
    names = [
        i for i, row in enumerate(whole_lines) if not (is_number(row[0]) or is_missing(row[0]))
    ]
    if best in ", " and names and names[-1] < min(len(whole_lines) - 1, len(splits[best]), 10):
        is_one_name = best == " " or len(splits[best][names[-1]]) == 1
        if is_one_name and all(len(row) == 1 for row in whole_lines):
            return ";" if best == "," else "\t"
    return best


def usual_width(rows: list[list[str]]) -> int:
    """Judged from the later rows, since titles come first."""
    return Counter(map(len, rows[len(rows) // 3 :])).most_common(1)[0][0]


def read_workbook(path: Path, sheet: str | None) -> Grid:
    """The named sheet, or else the first with a few rows of numbers."""
    import openpyxl

    with warnings.catch_warnings(action="ignore"), path.open("rb") as file:
        try:
            size = sum(part.file_size for part in zipfile.ZipFile(file).infolist())
            if size <= MOST_BYTES:
                book = openpyxl.load_workbook(file, read_only=True, data_only=True)
                names = [each.title for each in book.worksheets]
                name = sheet or next((n for n in names if _has_numbers(book[n])), names[0])
                rows = list(_sheet_rows(book[name])) if name in names else []
        except Exception as error:  # openpyxl raises whatever its zip and XML readers do
            raise ValueError(f"{path.name} is not a readable Excel workbook ({error})") from None
    _refuse_past(MOST_BYTES, size, "bytes once unpacked")
    if name not in names:
        raise ValueError(f"there is no sheet {name!r}; the sheets are {names}")
    while rows and not any(rows[-1]):
        rows.pop()
    width = max(map(len, rows), default=0)
    _refuse_past(MOST_CELLS, width * len(rows), "cells")
    note = f"Sheet {name!r} was read; choose another of {names} with --sheet."
    return Grid(
        [row + [""] * (width - len(row)) for row in rows],
        list(range(1, len(rows) + 1)),
        place="row",
        notes=(note,) if len(names) > 1 and sheet is None else (),
    )


def _sheet_rows(sheet: Any) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # Some programs record them wrongly.
    for row in sheet.iter_rows(values_only=True):
        yield ["" if cell is None else str(cell).removesuffix(" 00:00:00") for cell in row]


def _has_numbers(sheet: Any) -> bool:
    return sum(any(map(is_number, row)) for row in islice(_sheet_rows(sheet), _SAMPLE_LINES)) > 4


def read_parquet(path: Path) -> Any:
    """A pandas frame, with any stored index as ordinary columns."""
    import pyarrow
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            _refuse_past(MOST_CELLS, file.metadata.num_rows * file.metadata.num_columns, "cells")
            return file.read().to_pandas(ignore_metadata=True, integer_object_nulls=True)
    except (pyarrow.ArrowException, OSError) as error:
        raise ValueError(f"{path.name} is not a readable Parquet file ({error})") from None


def _refuse_past(limit: int, size: int, unit: str) -> None:
    if size > limit:
        raise ValueError(f"the file has {size:,} {unit}; the limit is {limit:,}")
