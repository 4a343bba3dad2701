"""Write a file's rows back out with results beside them, safe to open in a spreadsheet."""

import re
from collections.abc import Collection
from pathlib import Path

import pandas as pd

from mapmix.storage.atomic import replacing
from mapmix.tables.reading import Sheet

# A spreadsheet runs a cell that starts so, and some split cells at semicolons and tabs as well.
_FORMULA = re.compile(r"(^|[;\t\r\n])(?=\s*(?:[=@]|[+-](?![\d.,]*(?:\d[eE][+-]?\d+)?$)))")


def write_rows(path: Path, sheet: Sheet, numeric: Collection[str], results: pd.DataFrame) -> None:
    """Input columns come first. One that shares a result's name gains the prefix "input_"."""
    carried = {}
    for name, column in sheet.columns.items():
        title = name
        while title in results or (title != name and title in sheet.columns):
            title = f"input_{title}"
        if name in numeric and not column.problem:
            cells = [repr(x).removesuffix(".0") if x == x else "" for x in column.values.tolist()]
        else:
            cells = list(map(as_text, column.cells))
        carried[title] = cells
    frame = pd.concat([pd.DataFrame(carried, dtype=object), results], axis=1)
    titles = list(map(as_text, frame.columns))
    text = frame.to_csv(index=False, header=titles, float_format="%.6g", lineterminator="\n")
    with replacing(path) as temporary:
        # Without a byte-order mark, Excel garbles anything but ASCII.
        temporary.write_text(text, "utf-8" if text.isascii() else "utf-8-sig", newline="")


def as_text(cell: str) -> str:
    """
    >>> as_text("=1+1"), as_text("-3.5")
    ("'=1+1", '-3.5')
    """
    return _FORMULA.sub(r"\1'", cell)
