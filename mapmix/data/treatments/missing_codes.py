"""Numbers that stand for "no answer", as 99 does in a rating from 1 to 5.

Taken at face value, the rows that skipped one question would be a tight group of their own.
"""

import numpy as np

from mapmix.arrays import Floats
from mapmix.data.intervals import tally

_NINES = 10.0 ** np.arange(1, 10) - 1
_CODES = np.concatenate([_NINES, _NINES[1:] - 1, _NINES[1:] - 2])  # 9, 97, 98, 99, 997, ...
_MOST_SHARE = 0.3  # of a column's cells; more would make a pile, or a level in its own right
_FEWEST_OTHERS = 2


def missing_codes(values: Floats, columns: list[int]) -> dict[int, tuple[float, ...]]:
    """Each of these columns' codes. One that occurs once, and beside no other, is an outlier.

    >>> missing_codes(np.array([[1, 2, 3, 4, 5] * 4 + [99, 99, 98.0]]).T, [0])
    {0: (98.0, 99.0)}
    """
    cells = {j: _unlikely_nines(values[:, j]) for j in columns}
    repeated = {code for own in cells.values() if len(own) > 1 for code in own}
    return {j: tuple(sorted(repeated.intersection(own))) for j, own in cells.items()}


def _unlikely_nines(column: Floats) -> list[float]:
    """Those further from the other values than these range, or negative where none of these is."""
    is_nines = np.isin(np.abs(column), _CODES)
    if not is_nines.any():
        return []
    others = tally(column[~is_nines])[0]
    if len(others) < _FEWEST_OTHERS or _are_prices(others):
        return []
    (low, high), cells = others[[0, -1]], column[is_nines]
    is_far = np.maximum(low - cells, cells - high) >= high - low
    cells = cells[is_far | ((cells < 0) & (low >= 0))]
    return cells.tolist() if len(cells) <= _MOST_SHARE * (~np.isnan(column)).sum() else []


def _are_prices(values: Floats) -> bool:
    """Beside 19, 29 and 49, a 99 is one more."""
    return bool(np.mean(np.floor(values) % 10 == 9) > 0.5)


def without_codes(column: Floats, codes: tuple[float, ...]) -> Floats:
    return np.where(np.isin(column, codes), np.nan, column) if codes else column
