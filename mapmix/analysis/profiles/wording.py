"""A line of a profile's table in words, with as many digits as its interval supports."""

from typing import Any

import numpy as np

from mapmix.analysis.profiles.variables import MEDIAN, SHARE


def item_name(line: Any) -> str:
    if line.statistic == SHARE:
        return f"{line.column} = {line.level}"
    return f"{line.column} (median)" if line.statistic == MEDIAN else str(line.column)


def estimate_and_interval(line: Any) -> tuple[str, str]:
    if np.isnan(line.estimate):
        return "no value", ""
    estimate, lower, upper = (number(line, x) for x in (line.estimate, line.lower, line.upper))
    if lower == upper:
        return estimate, ""
    return estimate, f"{lower.removesuffix('%')} to {upper}"


def trait(line: Any) -> str:
    """Such as "higher age (41, against 35)", where the second number is the other rows'."""
    against = f"({number(line, line.estimate)}, against {number(line, line.others)})"
    is_higher = line.estimate > line.others
    if line.statistic == SHARE:
        return f"{'more' if is_higher else 'less'} often {item_name(line)} {against}"
    return f"{'higher' if is_higher else 'lower'} {line.column} {against}"


def number(line: Any, value: float) -> str:
    if line.statistic == SHARE:
        return percent(value)
    # Down to the first digit in doubt, within an eighth to a hundredth of the column's spread.
    unit = min(line.upper - line.lower or np.inf, line.sd / 8)
    unit = max(unit, line.sd / 100) or abs(value) / 1e5 or 1.0
    decimals = max(0, -int(np.floor(np.log10(unit))))
    if decimals > 6 or abs(value) >= 1e12:
        return f"{value:.{int(np.clip(np.log10(abs(value) / unit + 1) + 1, 2, 15))}g}"
    return "0" if value == 0 else f"{value:z,.{decimals}f}"


def share_of_rows(share: float) -> str:
    """A group's share, which is counted, so however near to none or all it is never either.

    >>> [share_of_rows(share) for share in (0.0003, 0.004, 0.5, 0.9968, 1.0)]
    ['0.03%', '0.4%', '50%', '99.7%', '100%']
    """
    gap = min(share, 1 - share)
    return f"{share:.{max(0, -2 - int(np.floor(np.log10(gap)))) if gap > 1e-9 else 0}%}"


def percent(share: float) -> str:
    """Rounding never turns some into none."""
    return f"{share:.1%}" if 0.0005 <= share < 0.01 else f"{share:.0%}"
