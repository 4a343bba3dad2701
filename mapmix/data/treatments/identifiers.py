"""Numbers that name or date rows and do not measure them."""

import re

import numpy as np

from mapmix.arrays import Floats

IDENTIFIER = re.compile(
    r"(?i:(.*[\W_])?(id|uu?id|key|(zip|post|postal)?code|zip|phone)|id[\W_].*|row_?names?|#|row"
    r"|unnamed: \d+|\.\.\.1|(customer|user|patient|sample|subject|row|record|order)_?id"
    r"|subject|patient|participant)|.*[a-z](ID|Id)"
)
# These may also name a count or a score, so they identify rows only if no value repeats.
_SERIAL = re.compile(
    r"(?i:(.*[\W_])?(no|nr|num|number|index|idx)\.?|sample|case|record|obs|serial)"
    r"|.*[a-z](No|Nr|Num|Number)"
)
_DATE = re.compile(r"(?i:(.*[\W_])?(date|datetime|timestamp)([\W_].*)?)|.*[a-z](Date|Timestamp)")
_TIME = re.compile(r"(?i)t|ts|epoch|(.*[\W_])?time([\W_].*)?|.*_(at|ts)")
_EPOCHS = 10.0 ** np.array([9, 12, 15, 18])  # 2001, in seconds and on down to nanoseconds
_LEAST_RUN = 10  # numbers in a pattern that chance would not explain


def is_identifier(name: str, values: Floats) -> bool:
    """By the column's name or its values, of which none is missing."""
    if (values != np.round(values)).any():
        return False
    is_serial = _SERIAL.fullmatch(name) and len(np.unique(values)) == len(values)
    return bool(is_serial or IDENTIFIER.fullmatch(name)) or _are_codes(values)


def is_date(name: str, values: Floats) -> bool:
    """A spreadsheet's serial number or an epoch time. Under a vaguer name, only the second."""
    if _DATE.fullmatch(name):
        return bool(values.min() > 20_000)
    is_epoch = (values.min() > _EPOCHS) & (values.max() < 3 * _EPOCHS)
    return bool(_TIME.fullmatch(name) and is_epoch.any())


def numbers_the_rows(sample: Floats, n_rows: int) -> bool:
    """Whether a sample of a column looks drawn from a run 1, 2, 3, ... with one for each row."""
    if (sample != np.round(sample)).any() or len(np.unique(sample)) < max(len(sample), _LEAST_RUN):
        return False
    # The range falls short by two mean gaps on average, and by fifteen once in 200,000 samples.
    return bool(1 - 15 / len(sample) < np.ptp(sample) / (n_rows - 1) <= 1)


def _are_codes(values: Floats) -> bool:
    """Whole numbers that count the rows or blocks of them, or that look like postcodes."""
    distinct, counts = np.unique(values, return_counts=True)
    is_even = len(distinct) >= _LEAST_RUN and np.ptp(counts) == 0
    is_run = np.ptp(values) == len(values) - 1 == len(distinct) - 1
    in_blocks = counts[0] > 1 and (np.diff(values) >= 0).all()
    has_one_length = 1000 <= distinct[0] < distinct[-1] < 10 ** np.ceil(np.log10(distinct[0] + 1))
    is_sparse = np.ptp(distinct) > 100 * len(distinct) and len(distinct) <= len(values) / 5
    are_prices = np.mean((distinct % 5 == 0) | (distinct % 100 == 99)) > 0.5
    is_arbitrary = (is_sparse and not are_prices) or distinct[0] > 2**53
    return bool((is_even and (is_run or in_blocks)) or (has_one_length and is_arbitrary))
