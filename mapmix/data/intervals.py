"""A recorded value stands for the interval around it. Both engines take that from here.

A density can reward a tie without limit by shrinking onto it. So in a column with many ties, the
value x stands for x + h u, where u has the triangular density 1 - |u|. On a grid, h is the step:
what lies between two values is recorded as either, the nearer the likelier. A density f then gives
x the probability h E f(x + h u). These add up to 1, and by Jensen's inequality

    log probability  >=  log h + E log f(x + h u).

EM maximises the right side, which for a Gaussian needs only the variance of h u. The Bayesian
default draws u once for each cell. Either way a cluster gains nothing by sitting on a tie.
"""

import numpy as np

from mapmix.arrays import Floats, Ints

VARIANCE = 1 / 6  # of u
# A Gaussian at its rounding floor gains 0.08 for each tied row, so fewer cannot pay for a cluster.
MANY_TIES = 20
_FINE = 0.02  # of a column's spread: so short an interval is as good as a point
_BALANCE = 0.25  # an interval reaches as many other rows as this share of those at its centre
_HALVINGS = 40


def recording_step(column: Floats) -> float:
    """The least gap between a column's values, or 0 if it has only one. NaN cells are ignored.

    Where most values are tied, a stray one between two others says nothing about the step, which
    is then the lower quartile of the gaps between tied values.

    >>> recording_step(np.array([1, 1, 1, 1.5, 1.5, 1.52, 2, 2, 2]))
    0.5
    """
    return _step(*tally(column))


def _step(values: Floats, counts: Floats) -> float:
    between_ties = np.sort(np.diff(values[counts > 1]))
    if 2 * len(values) <= counts.sum() and len(between_ties) > 1:
        return float(between_ties[len(between_ties) // 4])
    return float(np.diff(values).min()) if len(values) > 1 else 0.0


def tally(column: Floats, copies: Floats | None = None) -> tuple[Floats, Floats]:
    """The distinct values, and how many rows hold each."""
    seen = ~np.isnan(column)
    if copies is None:
        values, counts = np.unique(column[seen], return_counts=True)
        return values, counts.astype(float)
    values, places = np.unique(column[seen], return_inverse=True)
    return values, np.bincount(places, copies[seen], len(values)).astype(float)


def half_widths(values: Floats, counts: Floats, rows_repeat: bool = False) -> Floats:
    """h for each value of a ``tally``: all 0 unless the column is coarse.

    It is coarse if the average row shares its value with ``MANY_TIES`` or with a sixth of the rows.
    Where whole ``rows_repeat``, a fit could put a cluster on each, so then any ties count.

    >>> half_widths(np.array([1.0, 2, 3, 4]), np.array([30.0, 50, 40, 20]))
    array([1., 1., 1., 1.])
    """
    n_rows = counts.sum()
    needed = n_rows * (2 if rows_repeat else np.clip(n_rows / 6, 3, MANY_TIES))
    if len(values) < 2 or counts @ counts < needed:
        return np.zeros(len(values))
    step, widths = _step(values, counts), np.zeros(len(values))
    tied = np.flatnonzero(counts > 1)
    # A pile far from everything else is a real feature, and must not be spread across the gap.
    widths[tied] = np.minimum(
        _reach(values, counts, tied), 2 * _spread_of_others(values, counts)[tied]
    )
    widths = np.maximum(widths, step)
    low, high = values[np.searchsorted(counts.cumsum(), [0.1 * n_rows, 0.9 * n_rows])]
    coarse = widths > _FINE * (high - low) / 2
    if counts[coarse] @ counts[coarse] < needed:
        return np.zeros(len(values))
    # Or the fine end of an uneven scale, such as log counts, would have the last word on the fit.
    ordinary = np.arange(len(values)) != counts.argmax()
    widths = np.maximum(widths, np.average(widths[ordinary], weights=counts[ordinary]))
    return _open_ended(values, counts, widths)


def _open_ended(values: Floats, counts: Floats, widths: Floats) -> Floats:
    """A commonest value at the end of a scale also stands for all that the scale cut off.

    Its interval grows, up to double, until the skewness that the cut left is gone. For a value at
    d from the mean, E (d + h u)^3 = d^3 + 3 d h^2 Var u.
    """
    offsets, end = values - np.average(values, weights=counts), counts.argmax()
    if end in (0, len(values) - 1):
        offsets, squares = offsets / widths[end], (widths / widths[end]) ** 2
        third_moment = counts @ (offsets**3 + 3 * offsets * squares * VARIANCE)
        lacking = -third_moment / (3 * counts[end] * offsets[end] * VARIANCE)
        widths[end] *= np.sqrt(1 + np.clip(lacking, 0, 3))
    return widths


def _reach(values: Floats, counts: Floats, centres: Ints) -> Floats:
    """How far each centre must reach to be ``_BALANCE``d: on a grid, to the nearer neighbour.

    Counting rows lets it pass over stray values, and widen with a heap at a round number.
    """
    x, own, below = values[centres], counts[centres], np.append(0, counts.cumsum())
    wanted = own + _BALANCE * np.minimum(own, below[-1] - own)
    short, enough = np.zeros(len(x)), np.full(len(x), 2 * np.ptp(values))
    for _ in range(_HALVINGS):
        middle = (short + enough) / 2
        first, last = values.searchsorted(x - middle), values.searchsorted(x + middle, "right")
        suffices = below[last] - below[first] >= wanted
        short, enough = np.where(suffices, short, middle), np.where(suffices, middle, enough)
    first, last = values.searchsorted(x - enough), values.searchsorted(x + enough, "right")
    return np.asarray(np.maximum(x - values[first], values[last - 1] - x))


def _spread_of_others(values: Floats, counts: Floats) -> Floats:
    """For each value, the standard deviation of the rows that hold another."""
    offsets, others = values - np.average(values, weights=counts), counts.sum() - counts
    squares = (counts @ offsets**2 - counts * offsets**2) / others
    return np.asarray(np.sqrt(np.maximum(squares - (counts * offsets / others) ** 2, 0)))


def coarse_columns(X: Floats, copies: Floats, rows_repeat: bool) -> dict[int, Floats]:
    """For each coarse column, (2, value): its values, and the variance of h u at each."""
    found = {}
    for j, column in enumerate(X.T):
        values, counts = tally(column, None if (copies == 1).all() else copies)
        if (widths := half_widths(values, counts, rows_repeat)).any():
            found[j] = np.array([values, VARIANCE * widths**2])
    return found


def variances_within(X: Floats, coarse: dict[int, Floats]) -> Floats | None:
    """The variance of h u in each cell, 0 if it is missing; or None if no column is coarse."""
    if not coarse:
        return None
    variances = np.zeros(X.shape)
    for j, (values, own) in coarse.items():
        variances[:, j] = np.nan_to_num(np.interp(X[:, j], values, own))
    return variances


def triangular(shares: Floats | float) -> Floats:
    """The quantiles of u."""
    return np.asarray(np.sign(shares - 0.5) * (1 - np.sqrt(1 - np.abs(2 * shares - 1))))
