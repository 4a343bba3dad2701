"""Which columns are measurements. Text, identifiers and class codes are only carried through."""

import difflib
import re
import unicodedata
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mapmix.arrays import Floats
from mapmix.data.reading import as_table
from mapmix.data.table import Table
from mapmix.models.component import Component
from mapmix.tables.layout import ROW_NAMES
from mapmix.tables.numbers import is_missing
from mapmix.tables.reading import Column, Sheet

_IDENTIFIER = re.compile(
    rf"(.*[\W_])?(id|uid|uuid|key|code|zip|postcode|phone)|id[\W_].*|{ROW_NAMES}s?|rownames|#"
    r"|unnamed: \d+|\.\.\.1|row|(customer|user|patient|sample|subject|row|record|order)_?id",
    re.IGNORECASE,
)
_CAMEL_CASE_IDENTIFIER = re.compile(r".*[a-z](ID|Id)")
# These may also name a count or a score, so they identify rows only if no value repeats.
_PERHAPS_IDENTIFIER = re.compile(
    r"(.*[\W_])?(no|nr|num|number|index|idx)\.?|sample|subject|patient|case|record|obs|serial",
    re.IGNORECASE,
)
_CLASS = re.compile(
    r"(true[\W_])?(labels?|class|cluster|group|target|category|species|type)", re.IGNORECASE
)
_DATE = re.compile(r"(.*[\W_])?(date|datetime|timestamp)([\W_].*)?", re.IGNORECASE)
_EARLIER_RESULT = re.compile(
    r"(input_)*(p_cluster_\d+|p_new_cluster|(map|best_visited|vi)_cluster|cluster_probability)"
)
_TRUTH = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_LEAST_RUN = 10  # consecutive whole numbers that chance would not explain


@dataclass(frozen=True)
class Selection:
    """The columns to cluster on, and for each of the others, why not."""

    used: tuple[str, ...]
    carried: dict[str, str]
    notes: tuple[str, ...]


def choose_columns(
    sheet: Sheet,
    columns: Sequence[str] = (),
    exclude: Sequence[str] = (),
    usable_text: Callable[[Column], bool] | None = None,
) -> Selection:
    """Columns that are asked for by name are used whatever they look like.

    Other text is used only if it passes ``usable_text``, which a model of categories supplies.
    """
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
    units = {name: sheet.columns[name].unit for name in used if not sheet.columns[name].problem}
    notes = [
        f"Column {name!r} was read without its {unit!r}." for name, unit in units.items() if unit
    ]
    return Selection(used, carried, tuple(notes))


def as_model_sees(sheet: Sheet, names: Sequence[str], component: Component | None) -> Table:
    """The named columns as categories or numbers. Among numbers, yes or true is 1."""
    if not names:
        raise ValueError(
            f"none of the columns {list(sheet.columns)[:20]} is a measurement. Name those to use "
            "with --column, or if the file was misread, see --delimiter and --header"
        )
    columns = [sheet.columns[name] for name in names]
    if not (categorical := component and component.categories(tuple(names))):
        table = Table(np.column_stack([_numbers(column) for column in columns]), tuple(names))
        return as_table(table, allow_missing=True)
    cells = {
        column.name: _words(column) if j in categorical and column.problem else _numbers(column)
        for j, column in enumerate(columns)
    }
    return as_table(pd.DataFrame(cells), component, allow_missing=True)


def repeats_its_values(column: Column) -> bool:
    return not _CLASS.fullmatch(column.name) and 2 * len(set(column.cells)) <= len(column.cells)


def is_yes_or_no(column: Column) -> bool:
    return all(word is None or word.lower() in _TRUTH for word in _words(column))


def find_column(name: str, known: Collection[str]) -> str:
    """The column of that name, or the only one that differs from it just in case or spacing."""
    alike = [name] if name in known else [each for each in known if _fold(each) == _fold(name)]
    if len(alike) == 1:
        return alike[0]
    close = alike or difflib.get_close_matches(name, known, n=1)
    hint = f"did you mean {close[0]!r}?" if close else f"the columns are {list(known)[:30]}"
    raise ValueError(f"there is no column {name!r}; {hint}")


def _fold(name: str) -> str:
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", name)).strip().casefold()


def _names_in(option: str, known: Collection[str]) -> list[str]:
    is_one_name = any(_fold(option) == _fold(name) for name in known)
    return [find_column(part, known) for part in ([option] if is_one_name else option.split(","))]


def _words(column: Column) -> list[str | None]:
    """Among categories, "none" and "nil" are answers."""
    words = (cell.strip() for cell in column.cells)
    return [None if is_missing(w) and w.lower() not in ("none", "nil") else w for w in words]


def _numbers(column: Column) -> Floats:
    if column.is_text and is_yes_or_no(column):
        return np.array([_TRUTH[word.lower()] if word else np.nan for word in _words(column)])
    return column.numbers()


def _why_not_a_measurement(column: Column) -> str | None:
    if column.is_text:
        return "text"
    values = column.values[~np.isnan(column.values)]
    if len(values) == 0:
        return "empty"
    if _EARLIER_RESULT.fullmatch(column.name):
        return "earlier result"
    if _DATE.fullmatch(column.name) and values.min() > 20_000:  # a serial number or an epoch time
        return "date"
    if (values != np.round(values)).any():
        return None
    name, distinct = column.name, pd.unique(values)
    if _IDENTIFIER.fullmatch(name) or _CAMEL_CASE_IDENTIFIER.fullmatch(name):
        return "identifier"
    if _CLASS.fullmatch(name):
        return "class codes"
    is_padded = not column.unit and any(re.fullmatch(r"0\d+", c) for c in column.cells[:1000])
    is_unique = len(distinct) == len(values)
    is_run = len(values) >= _LEAST_RUN and np.ptp(values) == len(values) - 1
    if is_padded or (is_unique and (is_run or _PERHAPS_IDENTIFIER.fullmatch(name))):
        return "identifier"
    return None
