"""Weighted rows, turned into plain ones for a sampler that knows of no weights.

A row with a count of 3 is entered three times. Survey weights are first scaled to add up to their
effective number of rows, and then rounded to whole numbers by systematic sampling. So the modelled
rows are a self-weighting sample: a heavy row may be in it several times, a light one not at all.
"""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from mapmix.arrays import Bools, Floats, Ints
from mapmix.data.constraints import UNKNOWN, read_classes
from mapmix.data.prepared import PreparedTable, Resample
from mapmix.data.reading import Cells, UnseenLevelWarning, as_frame, as_table
from mapmix.data.repeats import design_effect, equal_rows, times_copied
from mapmix.data.table import CellError, Table
from mapmix.data.weights import read_weighting

MOST_COPIES = 20_000  # in all, unless the table has more rows; larger totals are scaled down


def prepare_weighted[Model](
    prepare: Callable[[Any], tuple[PreparedTable, Model]],
    X: Any,
    weights: Any,
    counts: Any,
    known: Any = None,
) -> tuple[PreparedTable, Model]:
    """``prepare(X)``, but with the resample as the modelled rows if there are weights or counts."""
    if weights is None and counts is None:
        return prepare(X)
    X = X.given if isinstance(X, PreparedTable) else X
    weighting = read_weighting(values := as_numbers(X), weights, counts)
    assert weighting.values is not None
    relative = weighting.relative or _would_be_lost(values, weighting.values)
    classes = read_classes([None] * len(values) if known is None else known, len(values))[0]
    rows = rows_to_model(values, weighting.values, relative)
    rows = _with_every_class(rows, classes, weighting.values, ~np.isnan(values).all(axis=1))
    try:
        table, model = prepare(take_rows(X, rows))
    except CellError as error:  # by the user's own row number
        raise CellError(rows[error.row], error.column, error.value, error.reason) from None
    given = _read_like(table, X)
    rows, used = rows[table.used], ~np.isnan(given.values)[:, table.positions].all(axis=1)
    used[rows] = True
    stand_ins = np.full(len(used), -1)
    stand_ins[rows[::-1]] = np.arange(len(rows))[::-1]
    is_known = np.isin(classes, classes[rows]) & (classes != UNKNOWN)
    classes, left_out = np.where(is_known, classes, UNKNOWN), used & (stand_ins < 0)
    for each in np.unique(classes[left_out]):  # A known row's stand-in is of its own class.
        own = left_out & (classes == each)
        among = np.flatnonzero((classes[rows] == each) | (each == UNKNOWN))
        stand_ins[own] = among[_nearest(table.match(given).values[own], table.observed[among])]
    resample = Resample(rows, stand_ins[used], weighting.values, weighting.relative)
    resample = resample if known is None else replace(resample, is_known=is_known)
    return replace(table, given=given, used=used, resample=resample), model


def _with_every_class(rows: Ints, classes: Ints, weights: Floats, has_values: Bools) -> Ints:
    """A class that is too light to be drawn is there by its heaviest row."""
    classes = np.where(has_values, classes, UNKNOWN)
    absent = np.setdiff1d(classes, [UNKNOWN, *classes[rows]])
    heaviest = [np.where(classes == each, weights, -1).argmax() for each in absent]
    rows = np.sort(np.append(rows, heaviest).astype(np.int64))
    # Labels of the modelled rows are told from those of the given rows by their number.
    copies = np.flatnonzero(np.diff(rows) == 0)
    return np.delete(rows, copies[:1]) if len(rows) == len(classes) else rows


def _would_be_lost(X: Floats, counts: Floats) -> bool:
    """Whether the counts carry the table's shape, on rows too finely recorded to tie by rounding.

    The sampler counts such copies once. So these counts must pick the rows, as survey weights do.
    """
    X, counts = X[counts > 0], counts[counts > 0]
    return bool(counts.std() > counts.mean()) and times_copied(X, counts) > 1


def as_numbers(X: Any) -> Floats:
    """Every column, with codes for text."""
    cells = Cells.of(X)
    text = [j for j in range(len(cells.columns)) if not cells.holds_numbers(j)]
    return cells.coded(dict.fromkeys(text, ())).values


def rows_to_model(X: Floats, weights: Floats, relative: bool) -> Ints:
    """Positions in X, in increasing order. No chance is involved."""
    total = weights.sum() / (design_effect(weights) if relative else 1.0)
    size = min(round(total), max(MOST_COPIES, int(np.count_nonzero(weights))))
    # Rows that are alike are adjacent in this order, so their errors of rounding cancel.
    order = equal_rows(X)[0]
    reached = weights[order].cumsum() / weights.sum()

    def evenly(size: int) -> Ints:
        return np.sort(order[reached.searchsorted((np.arange(size) + 0.5) / size)])

    # Labels of the modelled rows are told from those of the given rows by their number.
    rows = evenly(size)
    return evenly(size - 1) if size == len(X) and (np.diff(rows) == 0).any() else rows


def take_rows(X: Any, rows: Ints) -> Any:
    """Those rows of a Table, a frame or an array, with the columns' names and types."""
    if isinstance(X, Table):
        return Table(X.values[rows], X.columns, X.levels)
    frame, named = as_frame(X)
    return frame.iloc[rows] if named else Cells.of(X).grid[rows]


def _read_like(table: PreparedTable, X: Any) -> Table:
    """All of X, coded as the rows that ``table`` was prepared from. Other levels are missing."""
    with warnings.catch_warnings(action="ignore", category=UnseenLevelWarning):
        if table.treatments:
            return table.treatments.whole_table(X)
        given, cells = table.given, Cells.of(X)
        read = sorted({*table.positions, *table.screen.constant, *table.screen.dependent})
        own = given.select(read)
        categories = {j: levels for j, levels in enumerate(own.levels) if levels}
        own = cells.select(read, own.columns).coded(categories, unseen_is_missing=True)
    own = as_table(own, allow_missing=True)
    return Table.blank(len(own.values), given.columns).with_columns(read, own)


def _nearest(rows: Floats, among: Floats) -> Ints:
    from sklearn.metrics import pairwise_distances_argmin

    filled = np.ma.masked_invalid(among)
    centre, scale = filled.mean(axis=0).filled(0), filled.std(axis=0).filled(0)
    points = (np.nan_to_num((x - centre) / np.where(scale > 0, scale, 1)) for x in (rows, among))
    return np.asarray(pairwise_distances_argmin(*points))
