"""Numbers as people write them: either decimal mark, grouped digits, units, and missing values."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from mapmix.arrays import Bools, Floats

_MISSING = frozenset({
    "", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "-nan", "null", "none", "nil",
    "missing", "\\n", "?", ".", "..", "-", "--", "\N{EM DASH}",
})  # fmt: skip
_SIGNS = str.maketrans("\N{MINUS SIGN}\N{EN DASH}\N{RIGHT SINGLE QUOTATION MARK}", "--'")
_PATTERNS = {
    mark: re.compile(
        rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{other} ']\d{{3}})+|[1-9]\d?(?:[{other}]\d\d)+"
        rf"[{other}]\d{{3}})(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[+-]?\d+)?|[+-]?inf(?:inity)?",
        re.IGNORECASE,
    )
    for mark, other in (".,", ",.")
}
_UNGROUP = {".": str.maketrans("", "", ", '"), ",": str.maketrans(",", ".", ". '")}
_MONEY = "[A-Z]{0,2}[$£¥\u20a0-\u20c0]|USD|EUR|GBP|CHF"
_WITH_UNIT = re.compile(
    rf"([+-]?)({_MONEY}|) ?([+-]?[\d.,' ]*\d) ?(%|{_MONEY}|[^\W\d][\w/]{{0,7}}|°\w?|)"
)
_ACCOUNTING = re.compile(r"\((.*\d.*)\)|(.*\d)-")


class Numbers(NamedTuple):
    """A column read with one decimal mark. ``values`` is NaN where missing or unreadable."""

    values: Floats
    unreadable: Bools
    unit: str = ""


def is_missing(cell: str) -> bool:
    return _tidy(cell).lower() in _MISSING


def unit_of(cell: str) -> str | None:
    """None unless the cell is a number under one decimal mark or the other."""
    bare, unit = _split_unit(cell)
    return unit if any(pattern.fullmatch(bare) for pattern in _PATTERNS.values()) else None


def is_number(cell: str) -> bool:
    return unit_of(cell) is not None


def read_both_ways(cells: Sequence[str], codes: Sequence[str] = ()) -> dict[str, Numbers]:
    """The column under each decimal mark. Only zero may lack the commonest unit. 36% is 0.36.

    >>> read_both_ways(["1.250,5 kg", "NA", "3 kg"])[","].values
    array([1250.5,    nan,    3. ])
    """
    cells = ["" if cell.strip() in codes else cell for cell in cells] if codes else cells
    points = [cell for cell in cells[:100] if _PATTERNS["."].fullmatch(cell)]
    if not all(map(_PATTERNS[","].fullmatch, points)) and "_" not in "".join(cells):
        with suppress(ValueError):  # the quick way, for a column that proves its mark a point
            values = np.array([cell if cell not in ("", "NA") else "nan" for cell in cells], float)
            return {".": Numbers(values, np.zeros(len(cells), bool))}
    distinct = {cell: k for k, cell in enumerate(dict.fromkeys(cells))}
    which = np.fromiter(map(distinct.__getitem__, cells), int)
    bare, units = zip(*map(_split_unit, distinct), strict=True)
    missing = np.array(list(map(is_missing, distinct)))[which]
    counts = Counter(units[k] for k in which[~missing].tolist() if bare[k] != "0")
    unit = max(counts, key=counts.__getitem__, default="")
    readings, scale = {}, "e-2" * (unit == "%")
    for mark, pattern in _PATTERNS.items():
        texts = (
            text.translate(_UNGROUP[mark]) + scale
            if (own == unit or text == "0") and pattern.fullmatch(text)
            else "nan"
            for text, own in zip(bare, units, strict=True)
        )
        values = np.fromiter(map(float, texts), float)[which]
        readings[mark] = Numbers(values, np.isnan(values) & ~missing, unit)
    return readings


def read_roughly(cells: Sequence[str]) -> Floats:
    """Under whichever mark reads more of the cells."""
    return min(read_both_ways(cells).values(), key=lambda each: each.unreadable.sum()).values


def _tidy(cell: str) -> str:
    if not cell.isascii():
        cell = unicodedata.normalize("NFKC", cell).translate(_SIGNS)
    return cell.strip()


def _split_unit(cell: str) -> tuple[str, str]:
    text = _tidy(cell)
    if negative := _ACCOUNTING.fullmatch(text):
        text = f"-{negative[1] or negative[2]}"
    if len(text) > 40 or _PATTERNS["."].fullmatch(text) or _PATTERNS[","].fullmatch(text):
        return text, ""
    parts = _WITH_UNIT.fullmatch(text)
    return (parts[1] + parts[3], parts[2] + parts[4]) if parts else (text, "")
