"""Choose a treatment for every column of a table."""

import re
from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from mapmix.data.levels import as_number, is_text
from mapmix.data.positions import position_of
from mapmix.data.reading import Cells, as_frame, as_table
from mapmix.data.screening import ColumnScreen, screen_columns
from mapmix.data.table import ALWAYS_WIDE, CellError, Table, check_width
from mapmix.data.treatments import kinds as kind
from mapmix.data.treatments.dummies import find_dummies, folded, name_and_levels
from mapmix.data.treatments.identifiers import IDENTIFIER, is_date, is_identifier
from mapmix.data.treatments.implied import banded_columns, implied_columns
from mapmix.data.treatments.missing_codes import missing_codes, without_codes
from mapmix.data.treatments.plan import Treatment, Treatments
from mapmix.data.treatments.together import treat_columns

Kinds = Mapping[str | int, str] | str | None

MOST_CATEGORIES = 100  # text with more levels, or with fewer than two rows to each, is free text
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    r"(?i)\d{4}[-/.]\d\d?[-/.]\d|\d\d?[/.]\d\d?[/.]\d\d|\d\d?-\d\d?-\d{4}"
    rf"|\d\d?[- ]?{_MONTH}[- ]?\d\d|{_MONTH} \d\d?,? \d{{4}}"
)
_UNUSED = "identifier", "free text", "date", kind.IGNORE
_CATEGORIES = kind.CATEGORY, kind.YES_NO


class ReadColumns(NamedTuple):
    table: Table  # NaN in the columns that are not used
    stated: dict[int, str | None]  # each used column's kind, if the user or its type says
    unused: dict[int, str]
    insisted: frozenset[int]  # the columns that the user singled out in ``kinds``
    is_settled: bool  # whether a reader, such as the command line's, has said what is missing

    @property
    def free_numbers(self) -> list[int]:
        """The columns of more than two numbers whose kinds are still open.

        Yes or no counts too where there is nothing else, in over ``ALWAYS_WIDE`` columns. As
        categories they would cost a cluster so much that rows of even odds would each stand alone.
        """
        cells = self.table.values
        is_between = ((np.fmin.reduce(cells) < cells) & (cells < np.fmax.reduce(cells))).any(axis=0)
        is_between |= len(cells) < 2 * kind.ROWS_A_LEVEL  # too few rows to tell yes or no
        free = [j for j, stated in self.stated.items() if stated is None]
        is_all_yes_no = len(free) == len(self.stated) and not is_between[free].any()
        if is_all_yes_no and len(free) > ALWAYS_WIDE and not find_dummies(self.table, free):
            return free
        return [j for j in free if is_between[j]]


def read_columns(X: Any, kinds: Kinds = None) -> ReadColumns:
    """``kinds`` states the kind of some columns, by name or position, or one kind for all."""
    cells, frame = Cells.of(X), as_frame(X)[0]
    asked = kinds_by_position(kinds, cells.columns)
    types = [None] * len(cells.columns) if frame is None else list(frame.dtypes)
    stated = {j: asked.get(j) or kind_by_type(cells, j, types[j]) for j in range(len(types))}
    unused = {j: str(why) for j, why in stated.items() if why in _UNUSED}
    if not (used := [j for j in stated if j not in unused]):
        reasons = ", ".join(f"{cells.columns[j]!r} ({why})" for j, why in list(unused.items())[:20])
        raise ValueError(f"no column is left to cluster on: {reasons}. See kinds=")
    is_for_all = len({asked.get(j) for j in used}) == 1
    insisted = frozenset(() if is_for_all else asked)
    table = _read(cells, used, stated)
    return ReadColumns(table, {j: stated[j] for j in used}, unused, insisted, isinstance(X, Table))


def choose_treatments(read: ReadColumns) -> Treatments:
    """
    >>> choose_treatments(read_columns([[1.2, "a"], [3.4, "b"], [2.2, "a"], [0.7, "b"]]))
    Treatments({'x0': 'measurement', 'x1': 'yes/no'})
    """
    (table, stated, unused, insisted, is_settled), used = read, list(read.stated)
    check_width(len(used))
    free = [j for j in used if stated[j] is None]
    codes = {} if is_settled else missing_codes(table.values, free)
    table = _without_codes(table, codes)
    modelled, taken = {}, set(table.columns)
    for own in find_dummies(table, [j for j in free if not codes.get(j)]):
        name, levels = name_and_levels(table.select(own))
        name = " to ".join(table.select([own[0], own[-1]]).columns) if name in taken else name
        modelled[own[0]], taken = Treatment(name, kind.CATEGORY, own, levels), taken | {name}
    single = sorted(set(used).difference(*(each.sources for each in modelled.values())))
    screen = _screen(table, single, {j for j in single if stated[j] in _CATEGORIES})
    if varied := screen.kept:
        found = treat_columns(table.select(varied), [stated[j] for j in varied])
        for j, each in zip(varied, found, strict=True):
            modelled[j] = replace(each, sources=(j,), codes=codes.get(j, ()))
    implied = _implied(table, modelled, insisted)
    kept, dependent = sorted(modelled.keys() - implied), sorted([*screen.dependent, *implied])
    screen = replace(screen, kept=tuple(kept), dependent=tuple(dependent))
    return Treatments(table.columns, tuple(modelled[j] for j in screen.kept), screen, unused)


def _without_codes(table: Table, codes: dict[int, tuple[float, ...]]) -> Table:
    if not any(codes.values()):
        return table
    columns = [without_codes(x, codes.get(j, ())) for j, x in enumerate(table.values.T)]
    return replace(table, values=np.column_stack(columns))


def _implied(table: Table, modelled: dict[int, Treatment], insisted: frozenset[int]) -> set[int]:
    """The columns that say again what another says. A set of dummies goes whole."""
    values, columns = table.values.copy(), sorted(modelled)
    for j, each in modelled.items():
        if len(each.sources) > 1:
            values[:, j] = folded(table.select(each.sources), len(each.levels))
    categories = [j for j in columns if modelled[j].is_category]
    numbers = [j for j in columns if j not in categories]
    found = set(implied_columns(values, categories, numbers)) - insisted
    coarse = [j for j in columns if j in categories or modelled[j].kind == kind.ORDINAL]
    candidates = [j for j in coarse if j not in found | insisted]
    found.update(banded_columns(values, candidates, [j for j in numbers if j not in found]))
    return {source for j in found for source in modelled[j].sources}


def kinds_by_position(kinds: Kinds, columns: tuple[str, ...]) -> dict[int, str]:
    if kinds is None or isinstance(kinds, str):
        kinds = {} if kinds is None else dict.fromkeys(range(len(columns)), kinds)
    if not isinstance(kinds, Mapping):
        raise ValueError(f'kinds must be a dict such as {{"age": "measurement"}}, not {kinds!r}')
    for asked in kinds.values():
        if asked not in (*kind.KINDS, *_UNUSED):
            raise ValueError(
                f"{asked!r} is not a kind of column; choose from {', '.join(kind.KINDS)}"
            )
    return {position_of(column, columns, "kinds"): asked for column, asked in kinds.items()}


def kind_by_type(cells: Cells, j: int, dtype: Any) -> str | None:
    """What a column's type, name or text says of it. None leaves it to its numbers."""
    import pandas as pd

    name, column = cells.columns[j], cells.grid[:, j]
    if cells.holds_numbers(j) and not cells.declared[j]:
        if dtype is None or not cells.named:  # An array's columns were picked to be clustered.
            return None
        values = cells.select([j], (name,)).coded({}).values
        values = values[np.isfinite(values)]
        if len(values) and is_date(name, values):
            return "date"
        return "identifier" if len(values) and is_identifier(name, values) else None
    if getattr(dtype, "ordered", False):
        return kind.ORDINAL
    if pd.api.types.infer_dtype(column).startswith(("date", "time", "period")):
        return "date"
    cells_given = pd.Series(column).dropna()
    if 2 * sum(not isinstance(cell, Hashable) for cell in cells_given) > len(cells_given):
        return "free text"  # such as the lists of tags that JSON gives
    counts = Counter(cells_given.astype(str))
    n_numbers = sum(count for cell, count in counts.items() if as_number(cell) is not None)
    # A few codes may well include a word, as "0", "1", "2" and "3+" do.
    are_codes = len(counts) <= min(kind.MOST_RATINGS + 1, counts.total() / kind.ROWS_A_LEVEL)
    if not (cells.declared[j] or are_codes) and 2 * n_numbers > counts.total():
        return None  # Numbers with a stray word, which reading them will point out.
    return kind_of_text("" if dtype is None else name, counts)


def kind_of_text(name: str, counts: Counter[str]) -> str:
    """A category, or why a column with these cells is none."""
    if counts and all(map(_DATE.match, counts)):
        return "date"
    if IDENTIFIER.fullmatch(name):
        return "identifier"
    is_free = len(counts) > min(MOST_CATEGORIES, max(counts.total() / 2, 2))
    return "free text" if is_free else kind.CATEGORY


def _read(cells: Cells, used: list[int], stated: dict[int, str | None]) -> Table:
    """The whole table, with NaN in the columns that are not used."""
    in_words = {j for j in used if stated[j] == kind.ORDINAL and is_text(cells.declared[j])}
    coded = {i: () for i, j in enumerate(used) if stated[j] in _CATEGORIES or j in in_words}
    names = tuple(cells.columns[j] for j in used)
    try:
        table = cells.select(used, names).coded(dict(coded))
    except CellError as error:
        advice = f"{error.reason}. Make it a missing value, or give the column another kind"
        raise CellError(error.row, error.column, error.value, advice) from None
    table = as_table(table, allow_missing=True)
    if np.isnan(table.values).all():
        raise ValueError("every cell is missing (NaN), so there is nothing to cluster")
    return Table.blank(len(table.values), cells.columns).with_columns(used, table)


def _screen(table: Table, columns: list[int], categories: set[int]) -> ColumnScreen:
    """A category can be constant, but its codes are no numbers to depend on."""
    parts = [[j for j in columns if j not in categories], *([j] for j in categories)]
    screens = [(np.array(own), screen_columns(table.values[:, own])) for own in parts if own]
    fields = (
        sorted(int(j) for own, screen in screens for j in own[list(getattr(screen, name))])
        for name in ("kept", "constant", "dependent")
    )
    return ColumnScreen(*map(tuple, fields))
