"""A regression's table: the response, and covariates with a dummy for each level but the first."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mapmix.arrays import Floats
from mapmix.data.levels import level_values
from mapmix.data.prepared import PreparedTable
from mapmix.data.reading import Cells, as_table
from mapmix.data.screening import ColumnScreen, screen_columns
from mapmix.data.table import Table, check_width
from mapmix.data.treatments.choosing import kind_by_type
from mapmix.data.treatments.kinds import CATEGORY

Term = tuple[int, int]  # a given column, and the position of a level; 0 for a column of numbers


@dataclass(frozen=True, eq=False, kw_only=True)
class DesignTable(PreparedTable):
    """``values`` and ``columns`` are the ``terms``'. ``given`` and ``screen`` are the user's."""

    terms: tuple[Term, ...]

    @cached_property
    def observed(self) -> Floats:
        return _expanded(self.given, self.terms).values[self.rows]

    @property
    def unreduced(self) -> PreparedTable:
        return PreparedTable.of(self.given, self.screen, self.used)

    @property
    def notes(self) -> tuple[str, ...]:
        notes, given = list(super().notes), self.given
        for j in self.positions:
            if levels := given.levels[j] if given.levels else ():
                base = (repr(x) for i, x in enumerate(levels) if (j, i) not in self.terms)
                notes.append(f"Levels of {given.columns[j]!r} are set against {' or '.join(base)}.")
        return tuple(notes)

    def match(self, X: Any) -> Table:
        """The terms of rows in the user's columns. Rows of terms are returned as they are."""
        cells = Cells.of(X)
        is_bare = not cells.named and len(cells.columns) not in (
            len(self.given.columns),
            len(self.positions),
        )
        if cells.columns == self.columns or (is_bare and len(cells.columns) == len(self.columns)):
            return Table(as_table(cells.coded({}), allow_missing=True).values, self.columns)
        terms = tuple((self.positions.index(j), level) for j, level in self.terms)
        return _expanded(self.unreduced.match(X), terms)


def prepare_design(
    X: Any, response: int, width: int | None, keep_empty_rows: bool
) -> PreparedTable:
    """Covariates that are constant or follow from others are set aside, unless the model is stated
    for the table's ``width`` in terms. A width of 0 stands for any.
    """
    given = as_table(_with_categories(Cells.of(X), response), allow_missing=True)
    sizes = [len(levels) for levels in given.levels or [()] * len(given.columns)]
    terms = [(j, level) for j, size in enumerate(sizes) for level in range(1, size) or [0]]
    check_width(len(terms))
    covariates = [term for term in terms if term[0] != response]
    screen = ColumnScreen(tuple(range(len(covariates))))
    if covariates and width not in (0, len(terms)):
        screen = screen_columns(_expanded(given, tuple(covariates)).values)
        if not screen.kept:
            raise ValueError("a regression needs a column besides the response that varies")
    kept = tuple(sorted([(response, 0), *(covariates[i] for i in screen.kept)]))
    design = _expanded(given, kept)
    if not (filled := ~np.isnan(design.values).all(axis=1)).any():
        raise ValueError("every cell is missing (NaN), so there is nothing to cluster")
    used = filled | keep_empty_rows
    if not given.levels and len(kept) == len(terms):
        return PreparedTable.of(given, used=used)
    sources = {j for j, _ in kept}
    dependent = {covariates[i][0] for i in screen.dependent} - sources
    constant = set(range(len(sizes))) - sources - dependent
    screen = ColumnScreen(*(tuple(sorted(each)) for each in (sources, constant, dependent)))
    return DesignTable(
        design.values[used], design.columns, given=given, screen=screen, used=used, terms=kept
    )


def _with_categories(cells: Cells, response: int) -> Table:
    """Text and pandas categories are coded by the levels that occur."""
    categories = {}
    for j, name in enumerate(cells.columns):
        if j == response or (kind := kind_by_type(cells, j, None)) is None:
            continue
        if kind != CATEGORY:
            raise ValueError(f"column {name!r} is {kind}, which is no covariate: leave it out")
        column = cells.select([j], (name,)).coded({0: ()})
        occurs = np.isin(level_values(column.levels[0]), column.values)
        categories[j] = tuple(x for x, seen in zip(column.levels[0], occurs, strict=True) if seen)
    return cells.coded(categories)


def _expanded(table: Table, terms: tuple[Term, ...]) -> Table:
    """A missing category leaves all its dummies missing."""
    values, names = table.values.take([j for j, _ in terms], axis=1), []
    for i, (j, level) in enumerate(terms):
        names.append(table.columns[j] + (f"={table.levels[j][level]}" if level else ""))
        if level:
            seen = ~np.isnan(values[:, i])
            values[seen, i] = values[seen, i] == level_values(table.levels[j])[level]
    return Table(values, tuple(names))
