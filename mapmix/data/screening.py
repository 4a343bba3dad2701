"""Columns that say nothing new: constants, and exact linear functions of other columns.

Either kind makes every covariance singular, so both are set aside before a model sees the rows.
"""

from dataclasses import dataclass

import numpy as np

from mapmix.arrays import Bools, Floats

# A residual this far below a column's spread is rounding: single precision keeps seven digits.
EXACT = 1e-6
_PILOT_ROWS = 2000


@dataclass(frozen=True)
class ColumnScreen:
    """Positions of the columns to model and of those set aside, each in increasing order.

    A column with no values counts as constant. ``kept`` is empty if all rows are the same.
    """

    kept: tuple[int, ...]
    constant: tuple[int, ...] = ()
    dependent: tuple[int, ...] = ()

    def notes(self, names: tuple[str, ...]) -> tuple[str, ...]:
        """A sentence for each column set aside."""
        reasons = dict.fromkeys(self.constant, "it does not vary")
        reasons |= dict.fromkeys(self.dependent, "it follows from other columns")
        return tuple(f"Column {names[j]!r} was set aside: {reasons[j]}." for j in sorted(reasons))


def screen_columns(values: Floats) -> ColumnScreen:
    """Sort the columns of ``values`` (row, column; NaN where missing) into kept and set aside.

    Dependencies are sought only when distinct rows outnumber columns, since otherwise there always
    are some. Of the columns in a dependency, the one with most missing cells goes, or the last.

    >>> x = np.array([[0.0, 7, 1], [1, 7, 3], [2, 7, 5], [4, 7, 9]])
    >>> screen_columns(x)
    ColumnScreen(kept=(0,), constant=(1,), dependent=(2,))
    """
    varies = varying_columns(values)
    varying = np.flatnonzero(varies)
    if _plainly_independent(values[:: 1 + len(values) // _PILOT_ROWS, varying]):
        return ColumnScreen(tuple(varying.tolist()), tuple(np.flatnonzero(~varies).tolist()))
    order = varying[np.argsort(np.isnan(values).sum(axis=0)[varying], kind="stable")]
    dependent = sorted(order[_dependent(values[:, order])].tolist())
    kept = tuple(j for j in varying.tolist() if j not in dependent)
    return ColumnScreen(kept, tuple(np.flatnonzero(~varies).tolist()), tuple(dependent))


def varying_columns(values: Floats) -> Bools:
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    return np.asarray(high - low > 4 * np.spacing(np.maximum(np.abs(low), np.abs(high))))


def centre_and_spread(values: Floats) -> tuple[Floats, Floats]:
    """Each varying column's median, and the median distance from it of the cells that differ."""
    centre = np.nanmedian(values, axis=0)
    distance = np.abs(values - centre)
    return centre, np.nanmedian(np.where(distance > 0, distance, np.nan), axis=0)


def _plainly_independent(pilot: Floats) -> bool:
    """A dependency would hold in any complete rows, so a few can rule one out at little cost."""
    rows = pilot[~np.isnan(pilot).any(axis=1)]
    if not 0 < rows.shape[1] < len(rows) or not (extent := np.ptp(rows, axis=0)).all():
        return False
    lengths = np.linalg.svdvals((rows - rows.mean(axis=0)) / extent)
    rounding = np.max(np.spacing(np.abs(rows).max(axis=0)) / extent)
    return bool(lengths[-1] > 1000 * max(EXACT, rounding) * lengths[0])


def _dependent(values: Floats) -> list[int]:
    """Positions of the columns that are affine functions of earlier ones."""
    values = values[~np.isnan(values).all(axis=1)]
    if not 1 < values.shape[1] < len(values):
        return []
    centre, spread = centre_and_spread(values)
    scaled = (values - centre) / spread
    tolerance = max(EXACT, 8 * np.max(np.spacing(np.abs(centre)) / spread))
    complete = scaled[~np.isnan(scaled).any(axis=1)]
    if len(complete) == len(scaled):
        return _dependent_in_complete(scaled, tolerance)
    enough_rows = len(complete) > 2 * values.shape[1]
    suspects = (
        _dependent_in_complete(complete, tolerance) if enough_rows else range(1, values.shape[1])
    )
    found: list[int] = []
    for column in suspects:
        earlier = [j for j in range(column) if j not in found]
        if _holds_where_observed(scaled, column, earlier, tolerance):
            found.append(column)
    return found


def _design(rows: Floats) -> Floats:
    """An intercept and the rows, each of unit length so that one wild row cannot pose as a line."""
    design = np.column_stack([np.ones(len(rows)), rows])
    design /= np.abs(design).max(axis=1, keepdims=True)
    return np.asarray(design / np.linalg.norm(design, axis=1, keepdims=True))


def _dependent_in_complete(rows: Floats, tolerance: float) -> list[int]:
    """Gram-Schmidt on the triangular factor, passing over columns that leave no residual."""
    triangle = np.linalg.qr(_design(rows), mode="r")
    basis, found = np.empty((len(triangle), 0)), []
    for position, column in enumerate(triangle.T):
        residual = column - basis @ (basis.T @ column)
        residual -= basis @ (basis.T @ residual)
        if np.linalg.norm(residual) <= tolerance * np.linalg.norm(column):
            found.append(position - 1)
        else:
            basis = np.column_stack([basis, residual / np.linalg.norm(residual)])
    # m distinct rows span m - 1 directions whatever they are.
    return found if found and len(np.unique(rows, axis=0)) > rows.shape[1] else []


def _holds_where_observed(rows: Floats, column: int, others: list[int], tolerance: float) -> bool:
    """Whether some of ``others`` give ``column`` exactly, in every row where they all have values.

    Predictors are added by their correlation with the residual, while enough rows stay complete.
    """
    chosen: list[int] = []
    rows = rows[~np.isnan(rows[:, column])]
    while len(rows) > 2 * (len(chosen) + 1):
        design = _design(rows[:, [*chosen, column]])
        filled = np.nan_to_num(rows[:, others]) * design[:, :1]
        targets = np.column_stack([design[:, -1], filled])
        residuals = targets - design[:, :-1] @ np.linalg.lstsq(design[:, :-1], targets)[0]
        lengths = np.linalg.norm(residuals, axis=0)
        if chosen and lengths[0] <= tolerance * np.linalg.norm(design[:, -1]):
            return len(np.unique(design, axis=0)) > len(chosen) + 1
        if not others:
            break
        best = others[np.argmax(np.abs(residuals[:, 0] @ residuals[:, 1:]) / (lengths[1:] + EXACT))]
        chosen, others = [*chosen, best], [j for j in others if j != best]
        rows = rows[~np.isnan(rows[:, best])]
    return False
