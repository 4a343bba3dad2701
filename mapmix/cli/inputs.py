"""From the file that the command was given to the table that a model sees."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd

from mapmix import datasets
from mapmix.arrays import Floats
from mapmix.cli.options import Source
from mapmix.data.table import CellError
from mapmix.data.treatments.choosing import kind_of_text
from mapmix.data.treatments.kinds import CATEGORY
from mapmix.inference.progress import progress_bar
from mapmix.tables.columns import Column
from mapmix.tables.numbers import is_missing
from mapmix.tables.reading import Sheet, read_sheet
from mapmix.tables.selection import CLASS, Selection

_ROLES = ("weights", "counts", "known", "together")  # why a column that an option names is carried
_TRUTH = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}


def open_sheet(source: Source) -> Sheet:
    settings = asdict(source)
    path, _ = Path(settings.pop("data")), settings.pop("scheduler")
    if source.data in datasets.NAMES and not path.is_file():
        return read_sheet(datasets.load(source.data), **settings)
    if source.data != "-" and not path.exists():
        names = ", ".join(datasets.NAMES)
        raise ValueError(f"there is no file {source.data!r}, and the data sets are {names}")
    if path.is_dir():
        raise ValueError(f"{source.data} is a folder, which only fit and predict read")
    with progress_bar("Reading"):
        return read_sheet(path, **settings)


@contextmanager
def cells_located_in(sheet: Sheet) -> Iterator[None]:
    """The library counts rows from 0; a user looks for a line of the file."""
    try:
        yield
    except CellError as error:
        if error.column not in sheet.columns:
            raise
        place = sheet.columns[error.column].locate(error.row)
        raise ValueError(f"{place}: {error.reason}") from None


def as_model_sees(column: Column, as_category: bool) -> Floats | list[str | None]:
    """Categories are numbers if all of them are. Among measurements, yes or true is 1."""
    if as_category:
        values, unreadable, _ = column.reading
        return column.words() if unreadable.any() else values
    if column.is_text and is_yes_or_no(column):
        return np.array([_TRUTH.get(cell.strip().lower(), np.nan) for cell in column.cells])
    return column.numbers()


def other_columns(sheet: Sheet, selection: Selection) -> pd.DataFrame:
    """The columns that were not used but may describe the groups, as identifiers cannot."""
    cells = {}
    for name, why in selection.carried.items():
        column = sheet.columns[name]
        if why not in ("identifier", "date", "earlier result", "empty", *_ROLES):
            is_category = column.is_text or why == "class codes"
            cells[name] = column.words() if is_category else column.reading.values
    return pd.DataFrame(cells, index=range(len(sheet.lines)))


def repeats_its_values(column: Column) -> bool:
    return not CLASS.fullmatch(column.name) and 2 * len(set(column.cells)) <= len(column.cells)


def is_category(column: Column) -> bool:
    """Text that is no identifier, date, free text or class to compare the groups with."""
    words = Counter(cell for cell in column.cells if not is_missing(cell))
    varies = len(words) > 1 and not CLASS.fullmatch(column.name)
    return varies and kind_of_text(column.name, words) == CATEGORY


def is_yes_or_no(column: Column) -> bool:
    return all(is_missing(cell) or cell.strip().lower() in _TRUTH for cell in set(column.cells))
