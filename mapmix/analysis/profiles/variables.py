"""The columns that a profile describes, in the user's units, each with the summary that suits it.

Every summary is a function of one table: the weight that each group has at each distinct value.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from mapmix.arrays import Floats, Ints
from mapmix.data.chunks import Chunks
from mapmix.data.prepared import PreparedTable
from mapmix.data.reading import as_frame
from mapmix.data.table import default_names
from mapmix.data.treatments.kinds import MOST_RATINGS

MEAN, MEDIAN, SHARE = "mean", "median", "share"
MOST_LEVELS = 20  # the rarer ones are pooled
OTHER_LEVELS = "(all others)"
_SKEWED = 1.0  # the usual line for a high skewness
_COLUMNS_COMPARED = 20  # enough to show that rows were reordered
_PILE = 0.2  # of the rows at the least value, where a median may say nothing


@dataclass(frozen=True, eq=False)
class Variable:
    """``codes`` gives each row's position in ``values``, or -1 if its cell is missing."""

    name: str
    used: bool
    codes: Ints
    values: Any  # increasing numbers, or the levels of a category
    is_category: bool

    @classmethod
    def of(cls, name: str, cells: pd.Series, used: bool) -> Self:
        if pd.api.types.is_datetime64_any_dtype(cells):
            cells = cells.dt.year + (cells.dt.day_of_year - 1) / 366
        elif pd.api.types.is_timedelta64_dtype(cells):
            cells = cells / pd.Timedelta(days=1)
        elif cells.dtype == object:
            cells = cells.infer_objects()
        if cells.dtype.kind in "iuf":
            numbers = cells.to_numpy(float, na_value=np.nan)
            codes, values = pd.factorize(np.where(np.isinf(numbers), np.nan, numbers), sort=True)
            return cls(name, used, codes, values, len(values) == 2)
        if not isinstance(cells.dtype, pd.CategoricalDtype):
            cells = cells.map(str, na_action="ignore").astype("category")
        codes, levels = pd.factorize(cells, sort=True)
        values = np.array(levels, dtype=object)
        if MOST_LEVELS < len(values) <= len(cells) / 2:
            kept = np.sort(np.argsort(-np.bincount(codes[codes >= 0]))[: MOST_LEVELS - 1])
            pooled = np.where(np.isin(codes, kept), np.searchsorted(kept, codes), len(kept))
            codes, values = np.where(codes < 0, -1, pooled), np.append(values[kept], OTHER_LEVELS)
        return cls(name, used, codes, values, True)

    @property
    def can_be_described(self) -> bool:
        """Not if it is empty, or is text that differs in most rows, as names do."""
        return 0 < len(self.values) <= (MOST_LEVELS if self.is_category else np.inf)

    @cached_property
    def counts(self) -> Ints:
        return np.bincount(self.codes[self.codes >= 0])

    @cached_property
    def spread(self) -> float:
        """The standard deviation."""
        return 0.0 if self.is_category else float(np.repeat(self.values, self.counts).std())

    @cached_property
    def is_skewed(self) -> bool:
        if (
            self.is_category or len(self.values) <= MOST_RATINGS
        ):  # Medians of ratings seldom differ.
            return False
        standard = (self.values - np.average(self.values, weights=self.counts)) / self.spread
        return bool(abs(np.average(standard**3, weights=self.counts)) > _SKEWED)

    @cached_property
    def shown_levels(self) -> slice:
        """The values that get a share: a category's levels, or a pile such as an amount's zeros."""
        has_pile = self.is_skewed and self.counts[0] >= _PILE * self.counts.sum()
        return slice(None if self.is_category else int(has_pile))

    @property
    def items(self) -> list[tuple[str, str]]:
        """The level, if any, and the statistic of each line that it has in a profile."""
        centre = [] if self.is_category else [("", MEDIAN if self.is_skewed else MEAN)]
        levels = self.values[self.shown_levels]
        return centre + [(f"{x:.10g}" if isinstance(x, float) else str(x), SHARE) for x in levels]

    def masses(self, labels: Ints, weights: Floats, n_groups: int) -> Floats:
        """(group, value): the weight of the rows."""
        width = len(self.values) + 1
        totals = np.bincount(labels * width + self.codes + 1, weights, n_groups * width)
        return np.asarray(totals.reshape(n_groups, width)[:, 1:])

    @np.errstate(invalid="ignore")
    def statistics(self, masses: Floats) -> Floats:
        """(group, item); NaN for a group with no value."""
        shares = masses / masses.sum(axis=1, keepdims=True)
        if self.is_category:
            return shares
        centre = shares @ self.values
        if self.is_skewed:
            # Where exactly half lie below a value, the median is midway to the next.
            below = shares.cumsum(axis=1)
            ends = (self.values[(below < half).sum(axis=1)] for half in (0.5 - 1e-9, 0.5 + 1e-9))
            centre = np.where(np.isnan(centre), np.nan, sum(ends) / 2)
        return np.column_stack([centre, shares[:, self.shown_levels]])

    @np.errstate(invalid="ignore")
    def contrasts(self, masses: Floats) -> Floats:
        """(group, item): Cliff's delta against the other rows, from -1 to 1.

            P(a row of the group is above one of the others) - P(it is below)

        For a level, that is the difference between the two shares.
        """
        own, rest = (each / each.sum(axis=1, keepdims=True) for each in (masses, others(masses)))
        delta = (own * (2 * rest.cumsum(axis=1) - rest - 1)).sum(axis=1, keepdims=True)
        by_level = (own - rest)[:, self.shown_levels]
        return np.asarray(by_level if self.is_category else np.hstack([delta, by_level]))


def others(masses: Floats) -> Floats:
    """(group, value): the weight of the rows outside the group."""
    return np.asarray(np.maximum(masses.sum(axis=0) - masses, 0.0))


def used_variables(data: PreparedTable, rows: Ints) -> list[Variable]:
    table = data.given.select(data.screen.kept)
    variables = []
    for j, name in enumerate(table.columns):
        cells, levels = table.values[rows, j], table.levels[j] if table.levels else ()
        if levels:
            cells = pd.Categorical(table.select([j]).cells()[rows, 0], levels)
        variables.append(Variable.of(name, pd.Series(cells), used=True))
    return variables


def other_variables(X: Any, data: PreparedTable, rows: Ints) -> list[Variable]:
    """The columns of X that were not clustered on. Its rows are the table's, in the same order."""
    if data.subset:
        chunks = Chunks.of(pd.DataFrame(X) if isinstance(X, dict) else X)
        X = chunks.take(data.subset.positions) if chunks.n_rows == data.subset.n_rows else X
    frame, named = as_frame(X)
    frame = pd.DataFrame(X) if frame is None else frame
    if len(frame) != len(data.used):
        n_rows = data.subset.n_rows if data.subset else len(data.used)
        raise ValueError(
            f"the other columns have {len(frame):,} rows, but {n_rows:,} were fitted; "
            "they must be of the same rows, in the same order"
        )
    named = named or isinstance(X, dict)
    names = list(
        map(str, frame.columns) if named else (f"other {x}" for x in default_names(frame.shape[1]))
    )
    _check_order(frame, names, data)
    used = {data.given.columns[j] for j in data.screen.kept}
    if chosen := data.treatments:  # Dummies are described as the category that they make.
        used |= {chosen.columns[j] for each in chosen.modelled for j in each.sources}
    return [
        Variable.of(name, frame.iloc[rows, j], used=False)
        for j, name in enumerate(names)
        if name not in used
    ]


def _check_order(frame: pd.DataFrame, names: list[str], data: PreparedTable) -> None:
    """The frame may hold the fitted columns in other units, but not their values reordered."""
    fitted = {data.given.columns[j]: j for j in data.screen.kept[:_COLUMNS_COMPARED]}
    for j, name in enumerate(names):
        if name not in fitted or names.count(name) > 1 or data.given.columns.count(name) > 1:
            continue
        cells = data.given.select([fitted[name]]).cells()[:, 0]
        own = frame.iloc[:, j].to_numpy(object, na_value=np.nan)
        first, second = np.split(pd.factorize(np.concatenate([cells, own]))[0], 2)
        if (first != second).any() and (np.sort(first) == np.sort(second)).all():
            raise ValueError(
                f"the other columns' rows are not in the order that was fitted: {name!r} has the "
                "same values in another order"
            )
