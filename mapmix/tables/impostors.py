"""Numbers that are not observations: rows of totals and means, and codes for missing values."""

import re
from collections.abc import Sequence

import numpy as np

from mapmix.arrays import Floats

_SUMMARY = re.compile(r"(?i)((grand|sub) ?)?(totals?|sum|mean|average|median|summe|gesamt):?")
_BESIDE_ONE = re.compile(r"(?i)(sd|std|min|max|count):?")  # Alone, these may be names.
_CODE = re.compile(r"-?(9+[78]?|77+|88+)\.(0|9+|25)|-1\.0")
_FAR = 10  # ranges of the other values: so far off, any repeated value but 0 may be a code
_MOST_FOOTERS = 9
_COINCIDENCE = 1e-4  # the greatest chance that an ordinary row would match so closely


def summary_rows(values: Floats, rows: Sequence[Sequence[str]]) -> set[int]:
    """Positions of totals anywhere, and of the means and the like that end a table."""
    data = np.flatnonzero(np.isfinite(values).any(axis=1))
    found: set[int] = set()
    while len(data) > 3:  # A subtotal is the sum of the rows since the last one.
        sums = np.nancumsum(values[data], axis=0)[2:-1]
        end = 3 + int(np.argmin((abs(values[data[3:]] - sums) > 1e-9 * abs(sums)).any(axis=1)))
        if not _summarises(values[data[end]], values[data[:end]], only_sums=True):
            break
        found, data = found | {int(data[end])}, data[end + 1 :]
    data = np.setdiff1d(np.flatnonzero(np.isfinite(values).any(axis=1)), list(found))
    if len(data) > 3 and _summarises(values[data[0]], values[data[1:]], only_sums=True):
        found.add(int(data[0]))
    for i in range(max(3, len(data) - _MOST_FOOTERS), len(data)):
        above, pair = values[data[:i]], values[data[i : i + 2]]  # One mean may be a coincidence.
        if _summarises(pair[0], above, True) or all(_summarises(x, above, False) for x in pair):
            found.update(data[i:].tolist())
    last = {i: [cell.strip() for cell in rows[i]] for i in range(len(rows))[-60:]}
    named = {i for i, row in last.items() if any(map(_SUMMARY.fullmatch, row))}
    may_end = {i for i, row in last.items() if _BESIDE_ONE.fullmatch(row[0]) or not any(row)}
    ending = set(last).difference(range(1 + max(set(last) - named - may_end - found, default=0)))
    # Where the words also come earlier, they are one column's values.
    if named and named <= ending and len([i for i in ending if any(last[i])]) <= _MOST_FOOTERS:
        found |= ending
    return found


def _summarises(row: Floats, others: Floats, only_sums: bool) -> bool:
    """Whether each number is its column's sum, mean or deviation, to the digits written."""
    row, others = row[np.isfinite(row)], others[:, np.isfinite(row)]
    step = 10.0 ** -np.sum([row.round(digits) != row for digits in range(9)], axis=0)
    total, mean = np.nansum(others, axis=0), np.nanmean(others, axis=0)
    is_sum = abs(row - total) <= step / 2 + 1e-4 * abs(total)  # The rows may have been rounded.
    if is_sum.all() and len(others) > 9 and (abs(row) > 4 * np.nanmax(abs(others), axis=0)).any():
        return True
    usual = [] if only_sums else [mean, np.nanstd(others, 0), np.nanstd(others, 0, ddof=1)]
    matches = np.any([is_sum, *(abs(row - each) <= 0.501 * step for each in usual)], axis=0)
    spread = np.fmax(np.nanstd(others, axis=0), abs(row - mean))
    chances = np.where((others == row).mean(axis=0) > 0.05, 1, step / np.fmax(spread, step))
    return bool(matches.all() and chances.prod() < _COINCIDENCE)


def missing_value_code(values: Floats) -> float | None:
    """A repeated value, such as 999 or a lone -1, that stands further off than the rest spread."""
    distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    suspects = [x for x in [*distinct[:4], *distinct[-4:]] if _CODE.fullmatch(str(x))]
    for end, others in ((0, distinct[1:]), (-1, distinct[:-1])) if len(distinct) > 10 else ():
        if distinct[end] != 0 and abs(distinct[end] - others[end]) > _FAR * np.ptp(others):
            suspects += [distinct[end]] * int(counts[end] > 1)
    rest = np.setdiff1d(distinct, suspects)
    for code in np.intersect1d(suspects, distinct[counts > 1]) if len(rest) > 2 else ():
        is_next_step = code == rest[0] - 1 and not (rest % 1).any()
        is_only_negative = code < 0 <= rest[0] and len(rest) > 10 and not is_next_step
        if is_only_negative or max(rest[0] - code, code - rest[-1]) >= np.ptp(rest):
            return float(code)
    return None
