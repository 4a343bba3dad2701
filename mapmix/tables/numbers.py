"""Numbers as people write them: either decimal mark, grouped digits, units, and missing values."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from mapmix.arrays import Bools, Floats

MISSING = frozenset({
    "", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "-nan", "null", "none", "nil",
    "missing", "\\n", "?", ".", "..", "-", "--", "\N{EM DASH}",
})  # fmt: skip
_SIGNS = str.maketrans("\N{MINUS SIGN}\N{EN DASH}\N{RIGHT SINGLE QUOTATION MARK}", "--'")
_PATTERNS = {
    mark: re.compile(
        rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{other} ']\d{{3}})+|[1-9]\d?(?:[{other}]\d\d)+"
        rf"[{other}]\d{{3}})(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[+-]?\d+)?|[+-]?inf(?:inity)?"
    )
    for mark, other in (".,", ",.")
}
_UNGROUP = {".": str.maketrans("", "", ", '"), ",": str.maketrans(",", ".", ". '")}
_WITH_UNIT = re.compile(r"([+-]?)([$€£¥]?) ?([+-]?[\d.,' ]*\d) ?([%$€£¥]|[^\W\d][\w/]{0,7}|°\w?|)")
_ACCOUNTING = re.compile(r"\((.*\d.*)\)|(.*\d)-")


class Numbers(NamedTuple):
    """A column read with one decimal mark. ``values`` is NaN where missing or unreadable."""

    values: Floats
    unreadable: Bools
    unit: str = ""

    @property
    def n_read(self) -> int:
        return int((~np.isnan(self.values)).sum())


def is_missing(cell: str) -> bool:
    return _tidy(cell) in MISSING


def is_number(cell: str) -> bool:
    """Under either decimal mark, and with any unit."""
    bare = _split_unit(_tidy(cell))[0]
    return any(pattern.fullmatch(bare) for pattern in _PATTERNS.values())


def read_both_ways(cells: Sequence[str]) -> dict[str, Numbers]:
    """The column under each decimal mark. Only a unit that most cells share is taken off.

    >>> read_both_ways(["1.250,5 kg", "NA", "3 kg"])[","].values
    array([1250.5,    nan,    3. ])
    """
    if (plain := _read_plain(cells)) is not None:
        return {".": plain}
    bare, units = zip(*(_split_unit(_tidy(cell)) for cell in cells), strict=True)
    missing = np.array([text in MISSING for text in bare])
    shared = (unit for unit, count in Counter(units).items() if 2 * count > np.sum(~missing))
    unit = max(shared, default="")
    other_unit = np.array([each not in ("", unit) for each in units])
    readings = {}
    for mark, pattern in _PATTERNS.items():
        texts = (t.translate(_UNGROUP[mark]) if pattern.fullmatch(t) else "nan" for t in bare)
        values = np.where(other_unit, np.nan, np.fromiter(map(float, texts), float))
        readings[mark] = Numbers(values, np.isnan(values) & ~missing, unit)
    return readings


def _read_plain(cells: Sequence[str]) -> Numbers | None:
    """The quick way, for a column whose cells Python can read and prove the mark a point."""
    proves_point = any(_evident_point(cell) for cell in cells[:100])
    if proves_point and "_" not in "".join(cells):
        with suppress(ValueError):
            values = np.array([cell if cell not in ("", "NA") else "nan" for cell in cells], float)
            return Numbers(values, np.zeros(len(cells), bool))
    return None


def _evident_point(cell: str) -> bool:
    return bool(_PATTERNS["."].fullmatch(cell)) and not _PATTERNS[","].fullmatch(cell)


def _tidy(cell: str) -> str:
    if not cell.isascii():
        cell = unicodedata.normalize("NFKC", cell).translate(_SIGNS)
    return cell.strip().lower()


def _split_unit(text: str) -> tuple[str, str]:
    if negative := _ACCOUNTING.fullmatch(text):
        text = f"-{negative[1] or negative[2]}"
    if len(text) > 40 or _PATTERNS["."].fullmatch(text) or _PATTERNS[","].fullmatch(text):
        return text, ""
    parts = _WITH_UNIT.fullmatch(text)
    return (parts[1] + parts[3], parts[2] + parts[4]) if parts else (text, "")
