"""Which columns are measurements. Text, identifiers and class codes are only carried through."""

import difflib
import os
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from mapmix.data.treatments.identifiers import is_date, is_identifier
from mapmix.tables.columns import Column
from mapmix.tables.numbers import is_missing
from mapmix.tables.reading import Sheet, read_sheet

CLASS = re.compile(r"(?i)(true[\W_])?(labels?|class|cluster|group|target|category|species|type)")
_EARLIER_RESULT = re.compile(
    r"(input_)*(p_cluster_\d+|p_new_cluster|(map|best_visited|vi)_cluster|cluster_probability)"
)


class Selection(NamedTuple):
    """The columns to cluster on, and for each of the others, why not."""

    used: tuple[str, ...]
    carried: dict[str, str]
    notes: tuple[str, ...]


@np.errstate(invalid="ignore")  # An infinity is read, and left for the model to refuse.
def read_table(
    path: str | os.PathLike[str],
    *,
    encoding: str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    header: int | None = None,
    sheet: str | None = None,
    missing: str | float | Iterable[str | float] = (),
    skip: int | Iterable[int] = (),
    text: str | Sequence[str] = (),
) -> pd.DataFrame:
    """Read delimited text, an Excel workbook or Parquet, as ``mapmix fit`` does, with its options.

    Measurements come back as floats. Text, identifiers and the columns named in ``text`` come back
    as written. ``frame.attrs["notes"]`` lists what was decided on the way. ``header`` is the line
    of names, or 0 for none; ``missing`` lists codes for missing values, and ``skip`` lines to omit.
    """
    codes = [str(code) for code in (missing if pd.api.types.is_list_like(missing) else [missing])]  # type: ignore[union-attr]
    lines = list(skip) if isinstance(skip, Iterable) else [skip]
    found = read_sheet(Path(path), encoding, delimiter, decimal, header, sheet, codes, lines)
    used, _, notes = choose_columns(found, exclude=[text] if isinstance(text, str) else text)
    columns = found.columns.items()
    frame = pd.DataFrame({n: c.numbers() if n in used else list(c.cells) for n, c in columns})
    frame.attrs["notes"] = found.notes + notes
    return frame


def choose_columns(
    sheet: Sheet,
    columns: Sequence[str] = (),
    exclude: Sequence[str] = (),
    usable_text: Callable[[Column], bool] | None = None,
) -> Selection:
    """Columns asked for by name are always used, and other text if it passes ``usable_text``."""
    asked, excluded = (
        {name for each in names for name in _names_in(each, sheet.columns)}
        for names in (columns, exclude)
    )
    carried = {}
    for name, column in sheet.columns.items():
        if name in excluded or (asked and name not in asked):
            carried[name] = "left out"
        elif column.is_text and usable_text and usable_text(column):
            continue
        elif not asked and (reason := _why_not_a_measurement(column)):
            carried[name] = reason
    used = tuple(name for name in sheet.columns if name not in carried)
    notes = [
        f"Column {name!r} was read "
        + ("as fractions." if unit == "%" else f"without its {unit!r}.")
        for name in used
        if (unit := sheet.columns[name].reading.unit) and not sheet.columns[name].is_text
    ]
    notes += [note for name in used for note in notes_on_spelling(sheet.columns[name])]
    return Selection(used, carried, tuple(notes))


def notes_on_spelling(column: Column) -> list[str]:
    """Levels that may be one. They are kept apart, since "aa" and "Aa" are two genotypes."""
    first: dict[str, str] = {}
    for cell in dict.fromkeys(column.cells) if column.is_text else ():
        word = unicodedata.normalize("NFC", cell.strip())
        if (
            not is_missing(word)
            and (twin := first.setdefault(fold(word).rstrip("."), word)) != word
        ):
            return [
                f"Column {column.name!r} has both {twin!r} and {word!r}, which were kept apart."
            ]
    return []


def find_column(name: str, known: Collection[str]) -> str:
    """The column of that name, or the only one that differs from it just in case or spacing."""
    alike = [name] if name in known else [each for each in known if fold(each) == fold(name)]
    if len(alike) == 1:
        return alike[0]
    close = alike or difflib.get_close_matches(name, known, n=1)
    hint = f"did you mean {close[0]!r}?" if close else f"the columns are {list(known)[:30]}"
    raise ValueError(f"there is no column {name!r}; {hint}")


def fold(name: str) -> str:
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", name)).strip().casefold()


def _names_in(option: str, known: Collection[str]) -> list[str]:
    is_one_name = any(fold(option) == fold(name) for name in known)
    return [find_column(part, known) for part in ([option] if is_one_name else option.split(","))]


def _why_not_a_measurement(column: Column) -> str | None:
    (values, unreadable, unit), name = column.reading, column.name
    values = values[~np.isnan(values)]
    if column.is_text or len(values) == 0:
        return "text" if column.is_text else None if unreadable.any() else "empty"
    if _EARLIER_RESULT.fullmatch(name):
        return "earlier result"
    if is_date(name, values):
        return "date"
    if unit or (values != np.round(values)).any():
        return None
    if CLASS.fullmatch(name):
        return "class codes"
    is_padded = any(re.fullmatch(r" *0\d+", cell) for cell in column.cells[:1000])
    return "identifier" if is_padded or is_identifier(name, values) else None
