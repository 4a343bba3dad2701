"""A file's rows as they were written, with results beside them, safe to open in a spreadsheet."""

import re

import numpy as np
import pandas as pd

from mapmix.arrays import Bools, Floats, Ints
from mapmix.tables.numbers import is_number
from mapmix.tables.reading import Sheet

# A spreadsheet runs a cell that starts so, and some split cells at semicolons and tabs as well.
_FORMULA = re.compile(r"(?<![^;\t\r\n])\s*[=@+-][^;\t\r\n]*")
_INERT = re.compile(r"\s*[+-][\d., ]*|\s*-+\s*")  # a telephone number or a dash


def result_columns(labels: Ints, probabilities: Floats) -> pd.DataFrame:
    """A row with no cluster, labelled -1, gets empty cells."""
    names = [f"p_cluster_{k}" for k in range(probabilities.shape[1])]
    frame = pd.DataFrame(probabilities.round(6), columns=names)
    frame.insert(0, "cluster", with_blanks(labels))
    frame.insert(1, "cluster_probability", probabilities[np.arange(len(labels)), labels].round(6))
    return frame


def with_blanks(labels: Ints) -> pd.Series:
    return pd.Series(labels, dtype="Int64").mask(labels < 0)


def outlier_column(labels: Ints, outliers: Bools) -> pd.Series:
    return with_blanks(np.where(labels < 0, -1, outliers))


def class_names(classes: tuple[object, ...], labels: Ints) -> list[str]:
    """The known class of each row's group; blank for a further group, or for none."""
    names = ["" if name is None else as_text(str(name)) for name in (*classes, None)]
    return [names[label] for label in labels]


def carried_titles(names: list[str], results: pd.DataFrame) -> list[str]:
    """An input column that shares a result's name gains the prefix "input_"."""
    titles = []
    for name in names:
        title = name
        while title in results or (title != name and title in names):
            title = f"input_{title}"
        titles.append(title)
    return titles


def labelled_rows(sheet: Sheet, results: pd.DataFrame) -> bytes:
    """Input columns come first. Rows of totals stand in their places, with no results."""
    carried, lines = {}, [*sheet.lines, *sheet.summaries]
    names = carried_titles(list(sheet.columns), results)
    for j, (name, column) in enumerate(zip(names, sheet.columns.values(), strict=True)):
        cells = [*column.cells, *(row[j] for row in sheet.summaries.values())]
        carried[name] = list(map(as_text, cells))
    frame = pd.concat([pd.DataFrame(carried, dtype=object), results], axis=1)
    frame = frame.iloc[np.argsort(lines, kind="stable")]
    titles = list(map(as_text, frame.columns))
    # Only with both characters in the line end does the writer quote a cell that holds either.
    line_end = "\r\n" if any("\r" in "".join(cells) for cells in carried.values()) else "\n"
    text: str = frame.to_csv(
        index=False, header=titles, float_format="%.6g", lineterminator=line_end
    )
    # Without a byte-order mark, Excel garbles anything but ASCII.
    return text.encode("utf-8" if text.isascii() else "utf-8-sig")


def as_text(cell: str) -> str:
    """
    >>> as_text("=1+1"), as_text("-3.5%")
    ("'=1+1", '-3.5%')
    """
    return _FORMULA.sub(_guarded, cell)


def _guarded(start: re.Match[str]) -> str:
    return start[0] if _INERT.fullmatch(start[0]) or is_number(start[0]) else f"'{start[0]}"
