"""What a column's cells mean. One that could mean two things is refused only when it is used."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mapmix.arrays import Floats
from mapmix.tables.impostors import missing_value_code
from mapmix.tables.numbers import Numbers, is_missing, is_number, read_roughly

ONLY_BLANKS = "blank"  # as a code for missing values: presume no others
_MOST_LEVELS = 20


@dataclass(frozen=True, eq=False)
class Column:
    """``cells`` are as written, and ``mark`` is their decimal mark, or None if that is in doubt."""

    name: str
    cells: Sequence[str]
    readings: dict[str, Numbers]
    mark: str | None
    missing: Sequence[str]
    lines: Sequence[int]
    place: str

    @property
    def reading(self) -> Numbers:
        return self.readings[self.mark or "."]

    @property
    def is_text(self) -> bool:
        """Mostly words, or a few levels such as 1st and 2nd. 462 beside 76K is not text."""
        values, unreadable, _ = self.reading
        others = {self.cells[row] for row in np.flatnonzero(unreadable)[:1000]}
        is_numeric = len(others) > _MOST_LEVELS and all(map(is_number, others))
        is_formulas = self.place == "row" and any(cell.startswith("=") for cell in others)
        return not (is_numeric or is_formulas or unreadable.sum() <= np.sum(values == values))

    def locate(self, row: int) -> str:
        shown = self.cells[row][:60] + "..." * (len(self.cells[row]) > 60)
        return f"{self.place} {self.lines[row]}, column {self.name!r} holds {shown!r}"

    def numbers(self) -> Floats:
        values, unreadable, _ = self.reading
        if unreadable.any():
            cell, why = self.cells[row := int(unreadable.argmax())].strip(), "not a number"
            if is_number(cell):
                why = "its unit or decimal mark differs from the other cells'"
            elif cell.startswith("="):
                why = "a formula with no stored value, which saving in a spreadsheet would give it"
            options = f"--missing, --exclude or --skip {self.lines[row]}"
            options += f"; if this {self.place} has the names, --header {self.lines[0]}" * (
                row == 0
            )
            raise ValueError(f"{self.locate(row)}: {why}. Mend the cell, or give {options}")
        if self.mark is None and (differ := abs(values - self.readings[","].values) > 0).any():
            raise ValueError(
                f"{self.locate(int(differ.argmax()))}: that mark may be decimal or group "
                "thousands. Give --decimal . or --decimal ,"
            )
        self._check_for_codes(values := self.without_codes(values))
        return values

    def without_codes(self, values: Floats) -> Floats:
        return np.where(np.isin(values, [read_roughly([c]) for c in self.missing]), np.nan, values)

    def _check_for_codes(self, values: Floats) -> None:
        if (code := missing_value_code(values)) is not None:
            self._doubt(int(np.argmax(values == code)), "it recurs, far from the other values")

    def words(self) -> list[str | None]:
        """The cells as categories, among which "none" and "nil" are answers."""
        word_of: dict[str, str | None] = {}
        for cell in set(self.cells):
            word = unicodedata.normalize("NFC", cell.strip())
            is_presumed = ONLY_BLANKS not in self.missing and word.lower() not in ("none", "nil")
            is_absent = word in ("", *self.missing) or (is_presumed and is_missing(word))
            word_of[cell] = None if is_absent else word
        is_like_na = [word.isupper() and 1 < len(word) < 6 for word in word_of.values() if word]
        if "NA" in word_of and "NA" not in self.missing and is_like_na and all(is_like_na):
            self._doubt(self.cells.index("NA"), "it is like the other categories")
        return [word_of[cell] for cell in self.cells]

    def _doubt(self, row: int, why: str) -> None:
        if ONLY_BLANKS not in self.missing:
            raise ValueError(
                f"{self.locate(row)}, which may stand for a missing value: {why}. Give --missing "
                f"{self.cells[row].strip()} if it does, or --missing {ONLY_BLANKS} if it does not"
            )


def evident_mark(readings: dict[str, Numbers]) -> str | None:
    """The mark under which more cells can be read, if most can."""
    point, comma = readings["."], readings.get(",")
    if comma is None:
        return "."
    best = min(point, comma, key=lambda each: each.unreadable.sum())
    is_tied = point.unreadable.sum() == comma.unreadable.sum()
    if is_tied or np.sum(best.values == best.values) < best.unreadable.sum():
        return None
    return "." if best is point else ","


def likely_mark(
    cells: Sequence[str], readings: dict[str, Numbers], evident: set[str], delimiter: str | None
) -> str | None:
    """For a column such as 1,250 that reads either way. None if the file gives no clear lead."""
    if delimiter is None and not any("," in cell for cell in cells):
        # A stored number never prints as 3.750, so that was typed as text.
        return None if any(re.fullmatch(r"-?\d+\.\d\d0", cell) for cell in cells) else "."
    mark = min(evident) if len(evident) == 1 else "." if delimiter in (",", " ") else None
    # 1.440 beside 720 is more likely 1440, whatever the other columns say.
    sizes = {each: abs(reading.values) for each, reading in readings.items()}
    spans = {each: np.ptp(np.log10(x[x > 0])) for each, x in sizes.items() if (x > 0).any()}
    return mark if mark in spans and spans[mark] < min(spans.values()) + 1 else None
