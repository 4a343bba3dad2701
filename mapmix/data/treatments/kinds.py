"""What kind of number a column holds, judged by its values, and the scale that suits it."""

import numpy as np

from mapmix.arrays import Floats
from mapmix.data.intervals import half_widths, tally
from mapmix.data.treatments.curves import best_scale, log_scales, logit_scales
from mapmix.data.treatments.scales import CurvedScale, PiledScale, RankedScale, Scale

MEASUREMENT, AMOUNT, PILE = "measurement", "amount", "pile"
COUNT, PROPORTION, ORDINAL = "count", "proportion", "ordinal"
YES_NO, CATEGORY, IGNORE = "yes/no", "category", "ignore"
KINDS = MEASUREMENT, AMOUNT, PILE, COUNT, PROPORTION, ORDINAL, YES_NO, CATEGORY, IGNORE

ROWS_A_LEVEL = 3  # with fewer on average, values that repeat do so by chance
MOST_RATINGS = 11  # as from 0 to 10
_MOST_UNEVEN = 3.5  # the widest gap over the narrowest; ranks would hide a wider one
_HUMP_OVER_DIP, _DEVIATIONS_OF_A_DIP = 3.0, 3.0
_LEAST_PILE, _LEAST_PILE_SHARE, _PILE_OVER_NEIGHBOURS = 8, 0.05, 3.0
_MOST_OFF_TREND, _DEVIATIONS_OF_CHANCE = 0.25, 6.0


def kind_and_scale(x: Floats, asked: str | None, rows_repeat: bool) -> tuple[str, Scale]:
    """For the values of a column that varies, with none missing. ``asked`` overrides the kind."""
    values, counts = tally(x)
    if asked == ORDINAL or (asked is None and is_rating(values, len(x))):
        return ORDINAL, RankedScale(values, counts / len(x))
    piles = _is_pile(counts), _is_pile(counts[::-1])
    if asked == PILE and not any(piles):
        piles = counts[0] >= counts[-1], counts[0] < counts[-1]
    if asked in (None, PILE) and any(piles):
        return PILE, _piled(x, values, counts, piles)
    scale, found = _curved(x, asked, rows_repeat), MEASUREMENT
    if scale.bend is not None:
        found = PROPORTION if scale.top else AMOUNT if (values % 1).any() else COUNT
    return asked or found, scale


def is_rating(values: Floats, n_rows: int) -> bool:
    """Whether the distinct values are few, and about evenly spaced."""
    gaps, most = np.diff(values), min(MOST_RATINGS, n_rows / ROWS_A_LEVEL)
    return bool(len(values) <= most and gaps.max() <= _MOST_UNEVEN * gaps.min())


def has_humps(x: Floats) -> bool:
    """Whether a clear dip parts two humps of a rating, which normal scores would make one.

    Heaps are no humps: smoothing levels those at favourite values, and one at an end of the scale
    may be the tail of one Normal.
    """
    values, counts = tally(x[~np.isnan(x)])
    places = np.round((values - values[0]) / np.diff(values).min()).astype(int)
    counts = np.convolve(np.bincount(places, counts), [0.25, 0.5, 0.25])[1:-1]
    inner = counts[1:-1]
    peaks = np.where((inner >= counts[:-2]) & (inner >= counts[2:]), inner, 0)
    lower_peak = np.minimum(np.maximum.accumulate(peaks), np.maximum.accumulate(peaks[::-1])[::-1])
    is_clear = lower_peak - inner > _DEVIATIONS_OF_A_DIP * np.sqrt(lower_peak + inner)
    return bool((is_clear & (lower_peak >= _HUMP_OVER_DIP * inner)).any())


def is_unordered(codes: Floats, others: Floats) -> bool:
    """Whether a few whole numbers are only names, as far as the other columns can tell.

    ``others`` are standardised, with 0 where missing. Their sum of squares between the levels is
    mostly a trend if the order means something. Chance adds about 1 for each degree of freedom.
    """
    seen = ~np.isnan(codes)
    _, levels, sizes = np.unique(codes[seen], return_inverse=True, return_counts=True)
    sums = np.eye(len(sizes))[levels].T @ (others[seen] - others[seen].mean(axis=0))
    ranks = sizes.cumsum() - sizes / 2 - seen.sum() / 2
    between, trend = (
        (sums**2).sum(axis=1) @ (1 / sizes),
        ((ranks @ sums) ** 2).sum() / (sizes @ ranks**2),
    )
    freedom = (len(sizes) - 2) * others.shape[1]
    least = max(_MOST_OFF_TREND * between, _DEVIATIONS_OF_CHANCE * np.sqrt(2 * freedom))
    return bool(between - trend - freedom > least)


def _is_pile(counts: Floats) -> bool:
    """Whether the first value has many rows, and far more than those that follow it."""
    least = max(_LEAST_PILE, _LEAST_PILE_SHARE * counts.sum())
    return bool(counts[0] >= max(least, _PILE_OVER_NEIGHBOURS * counts[1:3].mean()))


def _piled(x: Floats, values: Floats, counts: Floats, piles: tuple[bool, bool]) -> Scale:
    low, high = np.where(piles, values[[0, -1]], [-np.inf, np.inf]).tolist()
    rest = x[(low < x) & (x < high)]
    if len(np.unique(rest)) < 2:
        return RankedScale(values, counts / len(x))
    between = _curved(rest, None, False)
    y = between.working(rest, 0.5)[0]
    lower, upper = (counts[[0, -1]] * piles / len(x)).tolist()
    return PiledScale((low, high), (lower, upper), between, float(y.mean()), float(y.std()))


def _curved(x: Floats, asked: str | None, rows_repeat: bool) -> CurvedScale:
    values, counts = tally(x)
    widths = half_widths(values, counts, rows_repeat)
    plain = CurvedScale(values=values, widths=widths) if widths.any() else CurvedScale()
    if asked == MEASUREMENT or values[0] < 0:
        return plain
    if asked is not None:
        return best_scale(x, (logit_scales if asked == PROPORTION else log_scales)(plain, x), None)
    # Only values near the top show that there is one.
    high = np.quantile(x, 0.95)
    has_top = any(0.8 * top <= high and values[-1] <= top for top in (1, 100))
    return best_scale(x, log_scales(plain, x) + (logit_scales(plain, x) if has_top else []), plain)
