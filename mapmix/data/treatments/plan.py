"""The treatments chosen for a table's columns, and how any rows are put through them."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mapmix.arrays import Floats
from mapmix.data.levels import Levels, is_text
from mapmix.data.matching import find_columns
from mapmix.data.reading import Cells, as_table
from mapmix.data.repeats import equal_rows
from mapmix.data.screening import ColumnScreen
from mapmix.data.table import Table
from mapmix.data.treatments.dummies import folded
from mapmix.data.treatments.kinds import CATEGORY, MEASUREMENT, YES_NO
from mapmix.data.treatments.missing_codes import without_codes
from mapmix.data.treatments.scales import CurvedScale, Scale


@dataclass(frozen=True, eq=False)
class Treatment:
    """One modelled column. Its ``sources`` are positions in the table: several for dummies."""

    name: str
    kind: str
    sources: tuple[int, ...]
    levels: Levels = ()  # of a category, or of a rating in words, which is held as its position
    scale: Scale = field(default_factory=CurvedScale)
    codes: tuple[float, ...] = ()  # the numbers that stand for a missing cell

    @property
    def is_category(self) -> bool:
        return self.kind in (CATEGORY, YES_NO)

    @property
    def is_plain(self) -> bool:
        """Whether its working values are the recorded ones."""
        return not str(self.scale)

    @property
    def details(self) -> str:
        return f"{len(self.sources)} dummies" if len(self.sources) > 1 else str(self.scale)


@dataclass(frozen=True, eq=False, repr=False)
class Treatments:
    """``modelled`` is in the order of ``screen.kept``. ``unused`` says why others are left out."""

    columns: tuple[str, ...]  # all those of the table
    modelled: tuple[Treatment, ...]
    screen: ColumnScreen
    unused: dict[int, str]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(each.name for each in self.modelled)

    @property
    def working_names(self) -> tuple[str, ...]:
        """For formulas, in which a working value must not pass for the recorded one."""
        return tuple(each.name if each.is_plain else f"z({each.name})" for each in self.modelled)

    @property
    def levels(self) -> tuple[Levels, ...]:
        """As a Table's."""
        levels = tuple(each.levels if each.is_category else () for each in self.modelled)
        return levels if any(levels) else ()

    @property
    def are_plain(self) -> bool:
        return all(each.is_plain for each in self.modelled)

    @property
    def have_codes(self) -> bool:
        return any(each.codes for each in self.modelled)

    @property
    def _has_dummies(self) -> bool:
        return any(len(each.sources) > 1 for each in self.modelled)

    @property
    def kinds(self) -> dict[str, str]:
        """For each column of the table, its kind or why it is not used."""
        kinds = dict.fromkeys(self.screen.constant, "constant") | self.unused
        kinds |= dict.fromkeys(self.screen.dependent, "dependent")
        kinds |= {j: each.kind for each in self.modelled for j in each.sources}
        return {name: kinds[j] for j, name in enumerate(self.columns)}

    @property
    def notes(self) -> tuple[str, ...]:
        """What was chosen, unless every column is a plain measurement."""
        by_kind: dict[str, list[str]] = {}
        for each in self.modelled:
            by_kind.setdefault(each.kind + f" ({each.details})" * bool(each.details), []).append(
                each.name
            )
        chosen = "; ".join(f"{kind}: {_some(names)}" for kind, names in by_kind.items())
        notes = [f"Columns were taken as {chosen}."] * (set(by_kind) != {MEASUREMENT})
        notes += [self._codes_note] * self.have_codes
        return (*notes, *[self.unused_note] * bool(self.unused))

    @property
    def _codes_note(self) -> str:
        coded = [
            f"{each.name} ({', '.join(f'{code:.0f}' for code in each.codes)})"
            for each in self.modelled
            if each.codes
        ]
        return (
            f"Numbers that look like codes for a missing value were taken as missing: "
            f"{_some(coded)}. State a column's kind to keep them."
        )

    @property
    def unused_note(self) -> str:
        unused = [f"{self.columns[j]} ({why})" for j, why in self.unused.items()]
        return f"Not clustered on: {_some(unused)}."

    def __repr__(self) -> str:
        return f"Treatments({self.kinds})"

    def read(self, X: Any) -> Table:
        """The modelled columns of any rows, in the user's units. An unseen level is missing."""
        cells = Cells.of(X)
        sources: list[tuple[int, ...]] = [(j,) for j in range(len(self.names))]
        if self._has_dummies and set(self.names) <= set(cells.columns):
            cells = cells.select([cells.columns.index(name) for name in self.names], self.names)
        elif cells.named or len(cells.columns) != len(self.names):
            needed = sorted(j for each in self.modelled for j in each.sources)
            names = tuple(self.columns[j] for j in needed)
            cells = cells.select(find_columns(cells, self.columns, needed), names)
            places = {j: i for i, j in enumerate(needed)}
            sources = [tuple(places[j] for j in each.sources) for each in self.modelled]
        categories = {
            own[0]: each.levels + each.codes
            for each, own in zip(self.modelled, sources, strict=True)
            if len(own) == 1 and (each.is_category or _is_in_words(each, cells, own[0]))
        }
        read = as_table(cells.coded(categories, unseen_is_missing=True), allow_missing=True)
        values = read.values.take([own[0] for own in sources], axis=1)
        for j, (each, own) in enumerate(zip(self.modelled, sources, strict=True)):
            if len(own) > 1:
                values[:, j] = folded(read.select(own), len(each.levels))
            values[:, j] = without_codes(values[:, j], each.codes)
        return Table(values, self.names, self.levels)

    def whole_table(self, X: Any) -> Table:
        """X at the fitted table's width. A category stands in the place of its first dummy."""
        cells, aside = Cells.of(X), self.screen.constant + self.screen.dependent
        table = Table.blank(len(cells.grid), self.columns)
        if aside and cells.columns == self.columns:
            cells = cells.select(aside, tuple(self.columns[j] for j in aside))
            in_words = {j: () for j in range(len(aside)) if not cells.holds_numbers(j)}
            table = table.with_columns(aside, cells.coded(dict(in_words)))
        if not self.modelled:
            return table
        levels = tuple(each.levels for each in self.modelled)
        modelled = replace(self.read(X), levels=levels if any(levels) else ())
        return table.with_columns(self.screen.kept, modelled)

    def working(self, rows: Floats, points: Any = 0.5) -> tuple[Floats, Floats]:
        """Working values, and each row's log weight (see ``scales``).

        ``points`` picks, for each cell, a point of the range that it stands for.
        """
        values, weights, points = (
            rows.copy(),
            np.zeros(len(rows)),
            np.broadcast_to(points, rows.shape),
        )
        for j, each in enumerate(self.modelled):
            if not each.is_plain:
                values[:, j], weight = each.scale.working(rows[:, j], points[:, j])
                weights += np.where(np.isnan(rows[:, j]), 0.0, weight)
        return values, weights

    def recorded(self, values: Floats) -> Floats:
        """Working values, with columns last, as they would have been recorded."""
        scales = enumerate(each.scale for each in self.modelled)
        return np.stack([scale.recorded(values[..., j]) for j, scale in scales], axis=-1)

    def even_points(self, rows: Floats) -> Floats:
        """Points that spread each set of tied cells evenly over their range, in a shuffled order.

        They depend on the rows alone, not on their order. Rows that agree even in a finely
        recorded column are copies and not ties, so they stay equal.
        """
        points, (order, starts) = np.full(rows.shape, 0.5), equal_rows(rows)
        numeric = [each.scale.has_ranges for each in self.modelled if not each.is_category]
        if all(numeric):
            starts = np.arange(len(rows))
        distinct, rng = rows[order[starts]], np.random.default_rng(0)
        for j in np.flatnonzero([each.scale.has_ranges for each in self.modelled]):
            ranked = np.lexsort((rng.random(len(distinct)), distinct[:, j]))
            column, own = distinct[ranked, j], np.empty(len(distinct))
            first, last = column.searchsorted(column), column.searchsorted(column, "right")
            own[ranked] = (np.arange(len(column)) - first + 0.5) / (last - first)
            points[order, j] = own.repeat(np.diff(starts, append=len(rows)))
        return points


def _is_in_words(rating: Treatment, cells: Cells, column: int) -> bool:
    """Rows that have been read once hold the levels' positions."""
    return is_text(rating.levels) and not cells.holds_numbers(column)


def _some(names: list[str], most: int = 12) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)
