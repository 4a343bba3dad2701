"""How much each row counts.

Counts are copies: a row with a count of 3 is three rows. Survey weights are relative: they say
what share of the population each row stands for, and together are worth Kish's effective number
of rows, (sum w)^2 / sum w^2.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mapmix.arrays import Floats
from mapmix.data.intervals import recording_step
from mapmix.data.repeats import equal_rows

LARGEST_COUNT = 2.0**53  # beyond it a float skips whole numbers
SMALL_COUNT = 10  # see _look_like_counts


@dataclass(frozen=True, eq=False)
class Weighting:
    """A number for each of the user's rows, or None if they all count once."""

    values: Floats | None = None
    relative: bool = False


def read_weighting(
    X: Floats, weights: Any = None, counts: Any = None, sample_weight: Any = None
) -> Weighting:
    """At most one of the three may be given. ``weights`` come back with a mean of 1.

    >>> read_weighting(np.eye(3), weights=[1000, 0, 4000])
    Weighting(values=array([0.4, 0. , 1.6]), relative=True)
    """
    named = {"weights": weights, "counts": counts, "sample_weight": sample_weight}
    named = {name: each for name, each in named.items() if each is not None}
    if len(named) > 1:
        raise ValueError(f"give only one of {' and '.join(named)}")
    if not named:
        return Weighting()
    name, given = named.popitem()
    values = _checked(name, given, len(X))
    uncountable = (values != np.round(values)) | (values > LARGEST_COUNT)
    if name == "counts" and uncountable.any():
        raise ValueError(
            f"counts is {values[uncountable][0]:g} in row {uncountable.argmax()}, which is no "
            "number of copies. For relative weights, use weights="
        )
    if name == "counts":
        return Weighting(values)
    used = values > 0
    if (
        name == "sample_weight"
        and not uncountable.any()
        and _look_like_counts(X[used], values[used])
    ):
        return Weighting(values)
    if name == "weights" or values[used].mean() < 1:
        # Rounded, so that the weights' unit leaves no trace in the last digits.
        values = (values / values.max()).astype(np.float32).astype(float)
        values /= values[used].mean()
    return Weighting(values, relative=True)


def _checked(name: str, given: Any, n_rows: int) -> Floats:
    try:
        values = np.array(given, dtype=float)
    except TypeError, ValueError:
        raise ValueError(f"{name} must be numbers, one a row") from None
    if values.shape != (n_rows,):
        raise ValueError(f"{name} needs one entry a row ({n_rows}); its shape is {values.shape}")
    if (bad := ~np.isfinite(values) | (values < 0)).any():
        raise ValueError(f"{name} is {values[bad][0]} in row {bad.argmax()}")
    if not values.any():
        raise ValueError(f"{name} is zero in every row, so all weights are zero")
    return values


def _look_like_counts(X: Floats, whole_numbers: Floats) -> bool:
    """Small numbers do. Large ones do in a histogram, which lists each row once, and either has
    rare rows or lists most cells of a grid.
    """
    if whole_numbers.mean() < SMALL_COUNT:
        return True
    if len(equal_rows(X)[1]) < len(X):
        return False
    return bool(whole_numbers.min() < SMALL_COUNT or fills_a_grid(X))


def fills_a_grid(X: Floats) -> bool:
    """Whether there are rows enough for most cells of the grid that the columns span."""
    columns = (column[~np.isnan(column)] for column in X.T)
    sides = [np.ptp(cells) / step + 1 for cells in columns if (step := recording_step(cells))]
    return bool(np.log(sides).sum() < np.log(2 * len(X)))
