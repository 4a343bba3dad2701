"""From a file to its rows of cells, all still text: delimited text, Excel workbooks and Parquet."""

import bz2
import csv
import gzip
import io
import lzma
import re
import sys
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterator
from contextlib import nullcontext
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from bs4 import UnicodeDammit

from mapmix.tables.numbers import is_missing, is_number

MOST_BYTES = 500_000_000  # once unpacked; read into cells, text takes about ten times as much
MOST_CELLS = 50_000_000
SAMPLE_ROWS = 200  # from which a file's form is judged
_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
Row = list[str]


class Grid(NamedTuple):
    """Rows of cells by their place in the file, counting from 1. A blank line has no cells."""

    rows: dict[int, Row]
    place: str = "line"  # what the user's editor calls a row
    delimiter: str | None = None  # None where the file stores numbers as numbers
    notes: tuple[str, ...] = ()


def read_bytes(path: Path) -> tuple[bytes, str]:
    """The content, unpacked, and the suffix that says what it is. "-" is standard input."""
    with nullcontext(sys.stdin.buffer) if str(path) == "-" else path.open("rb") as file:
        try:
            if (suffix := path.suffix.lower()) == ".zip":
                archive = zipfile.ZipFile(file)
                names = [name for name in archive.namelist() if not re.search(r"(^|/)(\.|$)", name)]
                if len(names) != 1:
                    raise ValueError(f"it must hold one file, but has {names[:10]}")
                file, path = archive.open(names[0]), Path(names[0])
            elif suffix in _OPENERS:
                file, path = _OPENERS[suffix](file), Path(path.stem)
            content = file.read(MOST_BYTES + 1)
        except Exception as error:  # Each format has its own.
            raise ValueError(f"the file cannot be unpacked ({error})") from None
    _refuse_past(MOST_BYTES, len(content), "bytes")
    return content, path.suffix.lower()


def read_text(content: bytes, encoding: str | None, delimiter: str | None) -> Grid:
    decoded = UnicodeDammit(content, [encoding] if encoding else [], user_encodings=["utf-8"])
    text, used = decoded.unicode_markup or "", decoded.original_encoding or "utf-8"
    is_meant = used.lower().startswith((encoding or "utf").lower())
    if content and (not is_meant or decoded.contains_replacement_characters or "\0" in text):
        raise ValueError(
            f"the file is not {encoding or 'UTF-8'} text, or holds NUL bytes. Give its --encoding, "
            "such as cp1252 (Western Windows), cp1250 (Central European) or cp932 (Japanese)"
        )
    if declared := re.match(r'"?sep=(.)"?(?=[\r\n])', text):  # Excel's way to name the delimiter
        text, delimiter = text[declared.end() :], delimiter or declared[1]
    delimiter = {"tab": "\t", "\\t": "\t", "space": " "}.get(delimiter or "", delimiter)
    delimiter = delimiter or _choose_delimiter(text[:2_000_000])
    if len(delimiter) != 1 or delimiter in '"\r\n':
        raise ValueError(f"--delimiter must be one character, 'tab' or 'space', not {delimiter!r}")
    return Grid(dict(_split(text, delimiter)), "line", delimiter)


def _split(text: str, delimiter: str, strict: bool = True) -> Iterator[tuple[int, Row]]:
    lines: Iterator[str] = io.StringIO(text, newline="")
    if delimiter == " ":
        lines = (f"{line.strip()}\n" for line in lines)
    is_padded = delimiter == " " or f'{delimiter} "' in text
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=is_padded, strict=strict)
    line = 1
    try:
        for row in reader:
            yield line, row if len(row) > 1 or "".join(row).strip() else []
            line = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise ValueError(f"line {line} has a misplaced or unclosed quote ({error})") from None


def _choose_delimiter(text: str) -> str:
    """One that splits every line alike, and leaves the most inside numbers: 1,5;2,5 has two."""
    splits, merits = {}, {}
    for each in "\t;|, ":
        splits[each] = rows = [r for _, r in islice(_split(text, each, False), SAMPLE_ROWS) if r]
        if rows and usual_width(rows) > 1:
            digits = sum(len(cell) for row in rows for cell in row if is_number(cell))
            merits[each] = len(set(map(len, rows))) == 1 and (digits > 0 or each != " "), digits
    best, lines = max(merits, key=merits.__getitem__, default="\t"), splits["\t"]
    # One name above lines such as 2,5 or 9 172 is a single column.
    names = [i for i, row in enumerate(lines) if not (is_number(row[0]) or is_missing(row[0]))]
    is_named = best in ", " and names and names[-1] < min(len(names), len(lines) / 3, 10)
    return "\t" if is_named and (best == " " or lines[names[-1]] in splits[best]) else best


def usual_width(rows: list[Row]) -> int:
    """Judged from the later rows, since titles come first."""
    return Counter(map(len, rows[len(rows) // 3 :])).most_common(1)[0][0]


def read_workbook(content: bytes, sheet: str | None) -> Grid:
    """The named sheet, or else the first visible one with a few rows of numbers."""
    from openpyxl import load_workbook

    try:
        with warnings.catch_warnings(action="ignore"), io.BytesIO(content) as file:
            size = sum(part.file_size for part in zipfile.ZipFile(file).infolist())
            _refuse_past(MOST_BYTES, size, "bytes")
            book, typed = (load_workbook(file, True, data_only=only) for only in (True, False))
            names = [each.title for each in book.worksheets if each.sheet_state == "visible"]
            name = sheet or next((n for n in names if _has_numbers(book[n], typed[n])), names[0])
            rows = list(_sheet_rows(book[name], typed[name])) if name in book else None
    except Exception as error:  # openpyxl raises whatever its zip and XML readers do
        raise ValueError(f"the file is not a readable Excel workbook ({error})") from None
    if rows is None:
        raise ValueError(f"--sheet is {name!r}, but the sheets are {names}")
    while rows and not any(rows[-1]):
        rows.pop()
    width = max(map(len, rows), default=0)
    _refuse_past(MOST_CELLS, width * len(rows), "cells")
    note = f"Sheet {name!r} was read; choose another of {names} with --sheet."
    padded = {line: row + [""] * (width - len(row)) for line, row in enumerate(rows, 1)}
    return Grid(padded, "row", notes=(note,) if len(names) > 1 and sheet is None else ())


def _sheet_rows(stored: Any, typed: Any) -> Iterator[Row]:
    """A formula whose value was never stored comes back as it was typed."""
    stored.reset_dimensions(), typed.reset_dimensions()  # Some programs record them wrongly.
    for row, formulas in zip(stored.rows, typed.values, strict=True):
        pairs = zip(row, formulas, strict=True)
        cells = (f if c.value is None and c.data_type == "n" else c.value for c, f in pairs)
        yield ["" if cell is None else str(cell).removesuffix(" 00:00:00") for cell in cells]


def _has_numbers(*sheet: Any) -> bool:
    return sum(any(map(is_number, row)) for row in islice(_sheet_rows(*sheet), SAMPLE_ROWS)) > 4


def read_parquet(content: bytes) -> Any:
    """A pandas frame, with any stored index as ordinary columns."""
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(pyarrow.BufferReader(content)) as file:
            _refuse_past(MOST_CELLS, file.metadata.num_rows * file.metadata.num_columns, "cells")
            return file.read().to_pandas(ignore_metadata=True, integer_object_nulls=True)
    except (pyarrow.ArrowException, OSError) as error:
        raise ValueError(f"the file is not a readable Parquet file ({error})") from None


def _refuse_past(limit: int, size: int, unit: str) -> None:
    if size > limit:
        raise ValueError(f"the file has too many {unit}; the limit is {limit:,}")
