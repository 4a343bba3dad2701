"""A wide table, clustered on its leading principal components.

With about as many columns as rows, no cluster has the rows to learn a covariance of its own, and
chance outweighs the distances between groups. But K groups' means span K - 1 directions, which
stand out among the principal components. So each row is taken to be

    centre + scale * (axes @ scores + noise)

with the same axes and noise in every cluster, and the mixture is fitted to the scores alone.
"""

import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mapmix.arrays import Bools, Floats
from mapmix.data.matching import find_columns
from mapmix.data.prepared import PreparedTable
from mapmix.data.reading import Cells, as_table
from mapmix.data.screening import ColumnScreen, varying_columns
from mapmix.data.table import ALWAYS_WIDE, Table

ROWS_PER_COLUMN = {20: 1, 40: 3}  # with more columns than the key, fewer rows to each are too few
FEWEST_AXES, MOST_AXES = 2, 20
CLEAR_DROP = 1.25  # a ratio of successive variances
MOST_PRODUCTS = 2e12  # rows x columns x the lesser of the two: a minute's arithmetic
_LESS_SKEWED = 0.5
_SAME_ROW = 1e-5  # a distance between scores, in standard deviations of the first


def is_wide(n_rows: int, n_columns: int) -> bool:
    needed = (each * n_columns for least, each in ROWS_PER_COLUMN.items() if n_columns > least)
    return n_columns > ALWAYS_WIDE or n_rows < max(needed, default=0)


@dataclass(frozen=True, eq=False)
class Projection:
    """From a table's kept columns to its principal components."""

    offsets: Floats  # (column,): NaN, or c for a skewed amount, which is taken as log(x + c)
    centre: Floats  # (column,)
    scale: Floats  # (column,)
    axes: Floats  # (column, component), each of unit length
    shrinkage: Floats  # (component,): how much nearer 0 a new row scores than a fitted one
    explained: float  # the share of the variance that the components hold
    n_signals: int  # how many components, kept or not, are above the noise

    def scores(self, values: Floats) -> Floats:
        """NaN for a wholly empty row."""
        return _standardised(_logged(values, self.offsets), self.centre, self.scale) @ self.axes


@dataclass(frozen=True, eq=False, kw_only=True)
class ReducedTable(PreparedTable):
    """``values`` and ``columns`` are the components'. ``given`` and ``screen`` are the user's."""

    projection: Projection

    @cached_property
    def observed(self) -> Floats:
        return self.values

    @property
    def unreduced(self) -> PreparedTable:
        return PreparedTable.of(self.given, self.screen, self.used)

    @cached_property
    def of_scores(self) -> PreparedTable:
        """The same table, as if the user had given the components."""
        scores = PreparedTable.of(self.match(self.given), used=self.used)
        return replace(scores, weights=self.weights)

    @property
    def notes(self) -> tuple[str, ...]:
        notes = [
            f"The table is wide ({len(self.positions):,} columns), so rows were clustered on the "
            f"first {len(self.columns)} principal components of the standardised columns, which "
            f"hold {self.projection.explained:.0%} of their variance."
        ]
        if not self.projection.n_signals:
            notes.append("No component is larger than independent columns would give by chance.")
        if logged := np.isfinite(self.projection.offsets).sum():
            notes.append(f"Skewed amounts ({logged:,} columns) were put on a log scale first.")
        if constant := len(self.screen.constant):
            notes.append(f"Columns that do not vary ({constant:,}) were set aside.")
        taken = {*self.screen.kept, *self.screen.constant}
        if others := [name for j, name in enumerate(self.given.columns) if j not in taken]:
            more = f" and {len(others) - 12:,} more" if len(others) > 12 else ""
            notes.append(f"Not clustered on: {', '.join(others[:12])}{more}.")
        if missing := np.isnan(self.given.values)[self.used][:, self.positions].sum():
            notes.append(f"Rows are scored on the cells that they have; {missing:,} are missing.")
        return tuple(notes)

    def match(self, X: Any) -> Table:
        """The scores of rows in the user's columns. Rows of scores are returned as they are."""
        from scipy.spatial import KDTree

        cells = Cells.of(X)
        if len(cells.columns) != len(self.columns) or (
            cells.named and cells.columns != self.columns
        ):
            names = tuple(self.given.columns[j] for j in self.positions)
            cells = cells.select(find_columns(cells, self.given.columns, self.positions), names)
        values = as_table(cells.coded({}), allow_missing=True).values
        if values.shape[1] == len(self.columns):
            return Table(values, self.columns)
        scores = self.projection.scores(values)
        distances = KDTree(self.values).query(np.nan_to_num(scores))[0]
        scores[distances > _SAME_ROW * self.values[:, 0].std()] /= self.projection.shrinkage
        return Table(scores, self.columns)

    def rows_with_scores(self, scores: Floats, rng: np.random.Generator) -> Floats:
        """New rows in the user's columns, with noise drawn in every other direction."""
        offsets, centre, scale, axes, shrinkage, explained, _ = astuple(self.projection)
        noise = np.sqrt(max(1 - explained, 0)) * rng.standard_normal((len(scores), len(axes)))
        cells = centre + scale * (noise + (scores * shrinkage - noise @ axes) @ axes.T)
        logged = np.isfinite(offsets)
        cells[:, logged] = np.maximum(np.exp(cells[:, logged]) - offsets[logged], 0)
        rows = np.tile(np.fmax.reduce(self.given.values[self.used]), (len(scores), 1))
        rows[:, self.positions] = cells
        return rows


def reduce_if_wide(
    given: Table, numeric: Sequence[int] | None = None, weights: Floats | None = None
) -> ReducedTable | None:
    """The ``numeric`` columns' components, if they are many. By default every column is numeric.

    The axes are those of the distinct rows, whatever their weights, unless a weight is 0.
    """
    numeric = range(len(given.columns)) if numeric is None else numeric
    if not is_wide(1, len(numeric)):
        return None
    used = np.ones(len(given.values), dtype=bool) if weights is None else weights > 0
    is_numeric = np.isin(range(len(given.columns)), numeric)
    varies = is_numeric & varying_columns(given.values[used])
    used &= ~np.isnan(given.values)[:, varies].all(axis=1)
    if not is_wide(int(used.sum()), int(varies.sum())):
        return None
    kept, constant = (tuple(np.flatnonzero(x).tolist()) for x in (varies, is_numeric & ~varies))
    screen = ColumnScreen(kept, constant)
    values = given.values[np.ix_(used, varies)]
    projection = _principal_components(values[_first_of_each(values)])
    return ReducedTable(
        projection.scores(values),
        tuple(f"PC{j + 1}" for j in range(projection.axes.shape[1])),
        given=given,
        screen=screen,
        used=used,
        weights=None if weights is None else weights[used],
        projection=projection,
    )


def _first_of_each(values: Floats) -> Bools:
    import pandas as pd

    return np.asarray(~pd.Series(map(bytes, values)).duplicated())


def _standardised(values: Floats, centre: Floats, scale: Floats) -> Floats:
    """A row's cells stand in for those it misses, so that gaps do not draw it to the centre."""
    missing = np.isnan(values)
    seen = 1 - missing.mean(axis=1, keepdims=True)
    return np.where(missing, 0.0, values - centre) / scale / np.where(seen > 0, seen, np.nan)


def _principal_components(rows: Floats) -> Projection:
    n, p = rows.shape
    if n * p * min(n, p) > MOST_PRODUCTS:
        raise ValueError(
            f"{n:,} rows by {p:,} columns are too many to find the principal components of; "
            "keep the columns that vary most"
        )
    offsets = _log_offsets(rows)
    rows = _logged(rows, offsets)
    centre, scale = np.nanmean(rows, axis=0), np.nanstd(rows, axis=0)
    Z = _standardised(rows, centre, scale)
    squares, vectors = np.linalg.eigh(Z @ Z.T if n < p else Z.T @ Z)  # whichever is smaller
    squares, vectors = squares[::-1], vectors[:, ::-1]
    variances = squares[squares > 1e-10 * squares[0]] / (n - 1)
    n_signals, noise = _above_noise(variances, n - 1, p)
    q = _how_many(variances, n_signals, n)
    axes = Z.T @ vectors[:, :q] / np.sqrt(squares[:q]) if n < p else vectors[:, :q]
    axes = axes * np.sign(axes[np.abs(axes).argmax(axis=0), range(q)])  # the same on any machine
    shrinkage = np.ones(q)
    shrinkage[:n_signals] = _shrinkage(variances[: min(q, n_signals)] / noise, p / (n - 1))
    explained = float(variances[:q].sum() / variances.sum())
    return Projection(offsets, centre, scale, axes, shrinkage, explained, n_signals)


def _log_offsets(rows: Floats) -> Floats:
    """Logs are for a table of amounts or counts, most of which they make far less skewed.

    A single skewed column among others may be so because a small group stands out in it.
    """
    amounts = np.nanmin(rows, axis=0) >= 0
    offsets = np.where(amounts, np.where(rows > 0, rows, np.inf).min(axis=0), np.nan)
    helped = _skewness(rows) > np.abs(_skewness(_logged(rows, offsets))) + _LESS_SKEWED
    return offsets if helped.mean() > 0.5 else np.full(len(offsets), np.nan)


def _skewness(rows: Floats) -> Floats:
    standard = (rows - np.nanmean(rows, axis=0)) / np.nanstd(rows, axis=0)
    return np.asarray(np.nanmean(standard * standard * standard, axis=0))


def _logged(values: Floats, offsets: Floats) -> Floats:
    if np.isnan(offsets).all():
        return values
    return np.where(np.isnan(offsets), values, np.log(np.maximum(values, 0) + offsets))


def _above_noise(variances: Floats, n: int, p: int) -> tuple[int, float]:
    """How many components are larger than noise could make them, and the noise's variance.

    Noise of variance s gives none above s (1 + sqrt(p / n))^2, by the Marchenko-Pastur law. Each
    component is tested against the noise that it and those after it would be.
    """
    for j, variance in enumerate(variances):
        noise = variances[j:].sum() / ((n - j) * (p - j))
        if variance <= noise * (np.sqrt(n - j) + np.sqrt(p - j)) ** 2:
            return j, noise * n
    return len(variances), 1e-10 * variances[-1]


def _how_many(variances: Floats, n_signals: int, n_rows: int) -> int:
    """Those above the noise; but at most log2(rows), unless they end in a clear drop.

    A long tail that fades into the noise is the variation within groups, and each component kept
    is a dimension in which every cluster has to learn its covariance.
    """
    drops = 1 + np.flatnonzero(variances[:-1] > CLEAR_DROP * variances[1:])
    at_the_end = drops[(n_signals - 2 <= drops) & (drops <= min(n_signals, MOST_AXES))]
    most = max([round(math.log2(n_rows)), *at_the_end])
    return int(min(max(FEWEST_AXES, min(n_signals, most)), len(variances)))


def _shrinkage(variances: Floats, aspect: float) -> Floats:
    """A fitted row's own noise pulls the axes its way, which a new row's does not.

    With variances in units of the noise's, the true one solves v = t + aspect t / (t - 1), and new
    scores are smaller by (t - 1) / (t - 1 + aspect), as Lee, Zou & Wright (2010) show.
    """
    half = (variances + 1 - aspect) / 2
    excess = np.maximum(half + np.sqrt(np.maximum(half**2 - variances, 0)) - 1, np.sqrt(aspect))
    return np.asarray(excess / (excess + aspect))
