"""The one prepared table: what a model sees, and how that lines up with what the user gave."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mapmix.arrays import Bools, Floats, Ints
from mapmix.data.constraints import UNKNOWN, Constraints, read_classes, read_ids, shared_classes
from mapmix.data.intervals import recording_step
from mapmix.data.labels import NO_CLUSTER, Labelled, as_labels, cluster_names
from mapmix.data.matching import find_columns
from mapmix.data.reading import Cells, ColumnRules, UnseenLevelWarning, as_table
from mapmix.data.screening import ColumnScreen, screen_columns
from mapmix.data.subset import Subset
from mapmix.data.table import Table, check_width
from mapmix.data.treatments.plan import Treatments


@dataclass(frozen=True, eq=False)
class Resample:
    """How weighted rows were turned into plain ones: see ``resampling``."""

    rows: Ints  # (modelled row,): its position among the given ones
    stand_ins: Ints  # (used row,): its first copy among the modelled rows, or else the nearest
    weights: Floats  # (given row,)
    relative: bool  # whether they are survey weights, and not counts
    is_known: Bools | None = None  # (given row,): its class is known, and is its stand-in's

    @property
    def note(self) -> str:
        if self.relative:
            return (
                f"The weights were taken as relative. The model was fitted to {len(self.rows):,} "
                "rows, their effective number, picked in proportion to the weights."
            )
        total = self.weights.sum()
        scaled = f", scaled down to {len(self.rows):,}" if len(self.rows) < 0.99 * total else ""
        return f"The counts make {total:,.0f} rows{scaled}."


@dataclass(frozen=True, eq=False, kw_only=True)
class PreparedTable(Table):
    """``values``, ``columns`` and ``levels`` are those of the rows and columns that are modelled.

    A Bayesian result's ``values`` have the missing cells filled in; ``observed`` never has.

    Attributes
    ----------
    given
        The user's whole table.
    screen
        Which of its columns were kept, and which set aside. If none varies, all are modelled.
    used
        (given row,): whether it is modelled, or with a ``resample``, has a stand-in that is.
    weights, known, ids
        For each modelled row, if they were given: its weight, its known class, and the id that it
        shares with rows that must share its cluster. Both count from 0, and -1 is unknown.
    classes
        The known classes, as the user named them, in sorted order.
    treatments
        What was chosen for each column, if no family was named. ``values`` are then on the
        working scale, while ``observed`` and ``match`` are in the user's units.
    subset
        If the given rows were taken from a longer table, where they lie in it.
    """

    given: Table
    screen: ColumnScreen
    used: Bools
    weights: Floats | None = None
    known: NDArray[Any] | None = None
    ids: NDArray[Any] | None = None
    classes: tuple[Any, ...] = ()
    resample: Resample | None = None
    treatments: Treatments | None = None
    subset: Subset | None = None

    @classmethod
    def of(cls, given: Table, screen: ColumnScreen | None = None, used: Any = None) -> Self:
        """The given table's kept columns and used rows, which by default are all of them."""
        screen = screen or ColumnScreen(tuple(range(len(given.columns))))
        used = np.ones(len(given.values), dtype=bool) if used is None else used
        kept = given.select(screen.kept) if 0 < len(screen.kept) < len(given.columns) else given
        values = kept.values if used.all() else kept.values[used]
        return cls(values, kept.columns, kept.levels, given=given, screen=screen, used=used)

    @property
    def positions(self) -> tuple[int, ...]:
        """Where the modelled columns are among the given ones."""
        return self.screen.kept or tuple(range(len(self.given.columns)))

    @property
    def rows(self) -> Ints:
        """Where the modelled rows are among the given ones."""
        return self.resample.rows if self.resample else np.flatnonzero(self.used)

    @property
    def unreduced(self) -> PreparedTable:
        """The table in the user's columns, which it is already unless it is wide."""
        return self

    @property
    def row_weights(self) -> Floats | None:
        """(given row,): its weight or count, if there are any."""
        if drawn := self.resample or self.subset:
            return drawn.weights
        return None if self.weights is None else self.to_all_rows(self.weights, 0.0)

    @cached_property
    def observed(self) -> Floats:
        """``values`` as they were given, with NaN in the missing cells."""
        return np.asarray(self.given.values[np.ix_(self.rows, self.positions)])

    @cached_property
    def empty(self) -> Bools:
        """(given row,): whether it has no value in any modelled column."""
        return np.asarray(np.isnan(self.given.values)[:, self.positions].all(axis=1))

    @cached_property
    def steps(self) -> Floats:
        """(column,): the step in which each was recorded."""
        return np.array([recording_step(column) for column in self.observed.T])

    @property
    def notes(self) -> tuple[str, ...]:
        """A sentence for each column set aside, and for the treatments chosen."""
        chosen = self.treatments.notes if self.treatments and self.screen.kept else ()
        return *chosen, *self.screen.notes(self.given.columns)

    @property
    def rescaling(self) -> Treatments | None:
        """The treatments, if any working value differs from the recorded one."""
        return None if self.treatments is None or self.treatments.are_plain else self.treatments

    @cached_property
    def log_jacobians(self) -> Floats:
        """(row,): what turns a log density of ``values`` into one of the recorded values."""
        if not (treatments := self.rescaling):
            return np.zeros(len(self.values))
        return treatments.working(self.observed, treatments.even_points(self.observed))[1]

    def working(self, rows: Floats) -> Floats:
        """Matched rows on the scale of ``values``. A tied cell is at the middle of its range."""
        return self.rescaling.working(rows)[0] if self.rescaling else rows

    @cached_property
    def constraints(self) -> Constraints:
        return Constraints(self.known, self.ids)

    def constrained(self, known: Any = None, together: Any = None) -> Self:
        """With a class for some of the given rows, and one id for rows that belong together."""
        if known is None and together is None:
            return self
        if together is not None and len(np.unique(self.rows)) < self.used.sum():
            raise ValueError(
                "together cannot go with these weights, under which some rows are not drawn into "
                "the sample"
            )
        # On the given rows, so that a class may come from a row that is otherwise empty.
        ids, classes = (
            None if each is None else self.to_all_rows(each, UNKNOWN)
            for each in (self.ids, self.known)
        )
        names = self.classes
        if together is not None:
            ids = read_ids(together, len(self.used))
        if known is not None:
            classes, names = read_classes(known, len(self.used))
        if ids is not None and classes is not None:
            classes = shared_classes(classes, names, as_labels(ids))
        if ids is not None:
            ids = as_labels(ids[self.rows])
            ids = None if ids.max() + 1 == len(ids) else ids
        if classes is not None:
            names = tuple(names[code] for code in np.setdiff1d(classes[self.rows], UNKNOWN))
            classes = Constraints(classes).take(self.rows).classes
        return replace(self, known=classes, ids=ids, classes=names)

    def refuse(self, bad: Bools, reason: str) -> None:
        if bad.any():  # by the user's own row number
            self.with_all_rows().refuse(self.to_all_rows(bad, False), reason)

    def with_all_rows(self) -> Table:
        """The modelled columns, with NaN in the rows that are not used."""
        return Table(self.to_all_rows(self.values), self.columns, self.levels)

    def match(self, X: Any) -> Table:
        """New rows in the modelled columns, with categories coded by this table's levels.

        A level that it does not have is taken as missing, with an ``UnseenLevelWarning``.
        """
        if isinstance(X, PreparedTable) and X.rescaling:
            X = Table(X.observed, X.columns, X.levels)
        if self.treatments and self.screen.kept:
            return self.treatments.read(X)
        cells = Cells.of(X)
        cells = cells.select(find_columns(cells, self.given.columns, self.positions), self.columns)
        categories = {j: levels for j, levels in enumerate(self.levels) if levels}
        return as_table(cells.coded(categories, unseen_is_missing=True), allow_missing=True)

    def is_of(self, X: Any) -> bool:
        """Whether X has these rows and no other columns. Its missing cells may be filled in."""
        try:
            with warnings.catch_warnings(action="error", category=UnseenLevelWarning):
                values, names = self.match(X).values, set(Cells.of(X).columns)
        except ValueError, UnseenLevelWarning:
            return False
        has_more = names > set(self.columns) and not names <= set(self.given.columns)
        as_recorded = replace(self, values=self.observed) if self.rescaling else self
        return not has_more and as_recorded.agrees_with(values)

    def agrees_with(self, values: Floats) -> bool:
        """Whether every value in the modelled columns, of all rows or the used ones, is as here."""
        if self.resample and len(values) == len(self.used):
            values = values[self.rows]
        own = self.values if len(values) == len(self.values) else self.to_all_rows(self.values)
        return own.shape == values.shape and bool((np.isnan(values) | (values == own)).all())

    def to_all_rows(self, values: NDArray[Any], blank: float = np.nan) -> NDArray[Any]:
        """An entry for each modelled row, spread out to one for each given row."""
        if self.resample and len(values) == len(self.values):
            values = values[self.resample.stand_ins]
        if self.used.all():
            return values
        full = np.full((len(self.used), *values.shape[1:]), blank, values.dtype)
        full[self.used] = values
        return full

    def to_used_rows(self, labels: Any) -> NDArray[Any]:
        """The modelled rows' labels, from a result or from labels of all rows or of those."""
        names = cluster_names(labels)
        if self.subset and len(names) == self.subset.n_rows:
            names = names[self.subset.positions]
        names = names[self.rows] if names.shape == self.used.shape else names
        if isinstance(labels, Labelled) and (unplaced := names == NO_CLUSTER).any():
            # With nothing to go by, a row is likeliest to be in the largest cluster.
            return np.where(unplaced, np.bincount(names[~unplaced]).argmax(), names)
        return names


def prepare_table(
    X: Any,
    model: ColumnRules | None = None,
    *,
    allow_missing: bool = True,
    keep_empty_rows: bool = False,
    weights: Floats | None = None,
    treatments: Treatments | None = None,
) -> PreparedTable:
    """Read X, and set aside the columns that say nothing new and the rows that say nothing.

    With no model every column is a number, and may be set aside. A row of weight 0 is not used.
    A table that is already prepared keeps its rows and columns.

    >>> table = prepare_table([[0, 7, 1], [np.nan] * 3, [1, 7, 3], [2, 7, 5], [4, 7, 9]])
    >>> table.columns, table.used.tolist()
    (('x0',), [True, False, True, True, True])
    """
    if treatments and not (isinstance(X, PreparedTable) and X.treatments):
        given = treatments.whole_table(X)
        as_table(given.select(treatments.screen.kept), allow_missing=allow_missing)
    else:
        given, treatments = as_table(X, model, allow_missing=allow_missing), None
    by_row: dict[str, Any] = {} if weights is None else {"weights": np.asarray(weights)}
    if isinstance(X, PreparedTable) and not (by_row or treatments) and given.levels == X.levels:
        return X
    n_rows, n_columns = given.values.shape
    check_width(len(treatments.modelled) if treatments else n_columns)
    for name, each in by_row.items():
        if each.shape != (n_rows,):
            raise ValueError(f"{name} must have one entry a row ({n_rows}), not {each.shape}")
    used = np.ones(n_rows, dtype=bool) if weights is None else by_row["weights"] > 0
    counted = given.values if used.all() else given.values[used]
    if np.isnan(counted).all():
        raise ValueError("every cell is missing (NaN), so there is nothing to cluster")
    screen = ColumnScreen(tuple(range(n_columns)))
    if treatments:
        screen = treatments.screen
    elif model is None or model.sets_columns_aside(n_columns):
        screen = screen_columns(counted)
    if not keep_empty_rows:
        used &= ~np.isnan(given.values)[:, screen.kept or slice(None)].all(axis=1)
    table = PreparedTable.of(Table(given.values, given.columns, given.levels), screen, used)
    if treatments:
        table = replace(table, levels=treatments.levels, treatments=treatments)
    if rescaling := table.rescaling:
        values = rescaling.working(table.values, rescaling.even_points(table.values))[0]
        table = replace(table, values=values)
    return replace(table, **{name: each[used] for name, each in by_row.items()})
