"""Find the table among a file's rows: titles and a header above it, totals and notes below."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

from mapmix.tables.numbers import is_missing, is_number, read_both_ways
from mapmix.tables.sources import Grid, usual_width

ROW_NAMES = "row_name"
_SAMPLE_ROWS = 200
_TOTAL = re.compile(r"((grand|sub) ?)?(totals?|sum|mean|average|summe|gesamt):?", re.IGNORECASE)
_UNIT = re.compile(
    r"[(\[].*[)\]]|[%$€£-]|°.?|([kcmµμn]?([gmsl]|mol|hz|pa)[23²³]?/?)+|min|h|in|ft|lbs?|days|years"
    r"|(milli|centi|kilo)?(met(er|re)s|grams|seconds)|minutes|hours|units?|count|usd|eur",
    re.IGNORECASE,
)
_SPOILT = re.compile(r"#.*[!?]|(.*\s|[<>~])-?\d[\d.,]*|\d.*")
Row = list[str]


@dataclass(frozen=True)
class Layout:
    names: list[str]
    columns: list[tuple[str, ...]]
    lines: list[int]
    notes: list[str]


def find_table(grid: Grid, header: int | None) -> Layout:
    """``header`` is the line that holds the names, 0 for none, or None to look for it."""
    if not any(map(any, grid.rows)):
        raise ValueError("the file is empty")
    top, first = _find_header(grid.rows) if header is None else _given_header(grid, header)
    body = _body(grid.rows, first)
    if not body:
        raise ValueError("the file has a header, but no rows below it")
    width = usual_width([grid.rows[i] for i in body])
    names = [""] * width if top is None else _header_cells(grid, top, [grid.rows[i] for i in body])
    rows = [_fitted(grid, i, names) for i in body]
    columns = list(zip(*rows, strict=True))
    used = [j for j, name in enumerate(names) if name or any(map(str.strip, columns[j]))]
    notes = list(grid.notes)
    if top is None and header is None:
        notes.append("No header was found, so columns are x0, x1, ...; --header names its line.")
    in_table = {top, *body}
    if others := [n for i, n in enumerate(grid.lines) if i not in in_table and any(grid.rows[i])]:
        listed = ", ".join(map(str, others[:10])) + (", ..." if len(others) > 10 else "")
        notes.append(f"Passed over as titles, units, comments or totals: {grid.place} {listed}.")
    names = [names[j] for j in used]
    if top is not None and not names[0]:
        names[0] = ROW_NAMES
    lines = [grid.lines[i] for i in body]
    return Layout(distinct_names(names), [columns[j] for j in used], lines, notes)


def distinct_names(names: list[str]) -> list[str]:
    """Blank names become x0, x1, ..., and repeats gain .1, .2, ..., as in R and pandas."""
    chosen: dict[str, None] = {}
    repeats: Counter[str] = Counter()
    for position, given in enumerate(names):
        name = stem = given or f"x{position}"
        while name in chosen:
            repeats[stem] += 1
            name = f"{stem}.{repeats[stem]}"
        chosen[name] = None
    return list(chosen)


def _given_header(grid: Grid, line: int) -> tuple[int | None, int]:
    if line == 0:
        return None, 0
    if line not in grid.lines:
        raise ValueError(f"--header is {line}, but that {grid.place} is blank or past the end")
    return grid.lines.index(line), grid.lines.index(line) + 1


def _find_header(rows: list[Row]) -> tuple[int | None, int]:
    """Positions of the header and of the first row below it that may be data."""
    sample = rows[: _SAMPLE_ROWS + next(i for i, row in enumerate(rows) if any(row))]
    width = usual_width([row for row in sample if any(row)])
    later = [row for row in sample[len(sample) // 3 or len(sample) > 1 :] if len(row) == width]
    numeric = [j for j, cells in enumerate(zip(*later, strict=True)) if _mostly_numbers(cells)]
    first = next((i for i, row in enumerate(sample) if _is_data(row, numeric, width)), None)
    if first is None:  # No row is all numbers; the first full one must be the header.
        first = max(range(len(sample)), key=lambda i: sum(map(bool, sample[i]))) + 1
        return first - 1, first
    if _is_numbered_header(sample[first:], numeric):
        has_names = any(_words(row, numeric, width) == len(numeric) > 1 for row in sample[:first])
        if not has_names and (first == 0 or len(numeric) > 1):
            return first, first + 1
    above = [i for i in range(first) if _could_be_header(sample[i], numeric, width)]
    if not above:
        wide = (i for i in range(first) if len(sample[i]) == width and _could_be_data(sample[i]))
        return None, next(wide, first)
    top = max(above, key=lambda i: (_is_names(sample[i]), _words(sample[i], numeric, width), i))
    return top, top + 1 + (top + 1 < first and _is_units(sample[top + 1]))


def _mostly_numbers(cells: tuple[str, ...]) -> bool:
    present = [cell for cell in cells if not is_missing(cell)]
    return 2 * sum(map(is_number, present)) > len(present)


def _is_data(row: Row, numeric: list[int], width: int) -> bool:
    cells = [row[j] for j in numeric if j < len(row) and not is_missing(row[j])]
    return len(row) >= width and bool(cells) and all(map(is_number, cells))


def _could_be_data(row: Row) -> bool:
    return any(row) and all(is_missing(cell) or is_number(cell) for cell in row)


def _words(row: Row, numeric: list[int], width: int) -> int:
    """How many numeric columns have a word here. R leaves out the name of its row names."""
    row = [""] * (width - len(row)) + row
    return sum(not (is_number(row[j]) or is_missing(row[j])) for j in numeric)


def _could_be_header(row: Row, numeric: list[int], width: int) -> bool:
    filled = sum(map(bool, row))
    is_wide = len(row) >= width - 1 and (filled > 1 or len(numeric) == 1 or row[0] == "")
    if width == 2 and len(row) == 1:
        is_wide = not re.search(r"\s", row[0])
    return is_wide and filled >= len(numeric) / 2 and _words(row, numeric, width) > 0


def _is_names(row: Row) -> bool:
    """Not units, nor a first row of data spoilt by #DIV/0! or "about 3.6"."""
    return not _is_units(row) and not all(_SPOILT.fullmatch(cell) for cell in row)


def _is_units(row: Row) -> bool:
    cells = [cell.strip() for cell in row if not is_missing(cell)]
    return 2 * sum(bool(_UNIT.fullmatch(cell)) for cell in cells) > len(cells)


def _is_numbered_header(rows: list[Row], numeric: list[int]) -> bool:
    """Names such as 0, 1, 2 or 2019, 2020: whole, evenly rising, and unlike the cells below."""
    columns = [j for j in numeric if j or rows[0][0]]
    if not columns or not all(rows[0][j].strip().isdecimal() for j in columns):
        return False
    names = [int(rows[0][j]) for j in columns]
    steps = {b - a for a, b in pairwise(names)}
    counts_from_zero = names == list(range(len(names)))
    below = [row for row in rows[1:] if len(row) == len(rows[0])]
    if len(below) < 5 or not (counts_from_zero or (len(steps) == 1 and min(steps) > 0)):
        return False
    if counts_from_zero and len(rows[0]) == len(names) + 1 and not rows[0][0]:
        return True  # as pandas writes an index and unnamed columns
    unlike = []
    for name, j in zip(names, columns, strict=True):
        values = max(read_both_ways([row[j] for row in below]).values(), key=lambda n: n.n_read)[0]
        fractions = (values % 1 > 0).mean() > (0.7 if counts_from_zero else 0.98)
        is_year = 1900 <= name <= 2100 and not (abs(values - name) < 200).any()
        is_outside = counts_from_zero and len(names) > 1 and (values > name + len(names)).all()
        unlike.append(fractions or is_year or is_outside)
    return all(unlike)


def _body(rows: list[Row], first: int) -> list[int]:
    """Positions of the rows of data: not comments, nor totals and footnotes at the end."""
    body = [i for i in range(first, len(rows)) if not _is_comment(rows[i])]
    end = len(body)
    while end > 1 and (not any(rows[body[end - 1]]) or _is_footer(rows[body[end - 1]])):
        end -= 1
    is_footer = any(any(rows[i]) for i in body[end:])
    # Many rows that end in "mean" or "total" are data with a column of such words.
    is_category = any(_is_footer(rows[i]) and any(rows[i][1:]) for i in body[:end][-50:])
    return body[:end] if is_footer and not is_category and len(body) - end < 10 else body


def _is_comment(row: Row) -> bool:
    is_spaced = row[0] == "#" and len(row) > 1 and not is_number(row[1])
    return is_spaced or row[0].startswith(("# ", "```"))


def _is_footer(row: Row) -> bool:
    words = [cell.strip() for cell in row if not is_missing(cell) and not is_number(cell)]
    is_sentence = len(words) == 1 and not any(row[1:]) and row[0].count(" ") > 1
    return is_sentence or (len(words) == 1 and bool(_TOTAL.fullmatch(words[0])))


def _header_cells(grid: Grid, top: int, body: list[Row]) -> Row:
    names = [unicodedata.normalize("NFC", " ".join(cell.split())) for cell in grid.rows[top]]
    width = usual_width(body)
    if names[0] == "#" and len(names) == width + 1:  # as NumPy's savetxt writes a header
        return names[1:]
    names[0] = names[0].removeprefix("# ")
    if len(names) == width - 1 and any(row[-1] for row in body):
        if len({row[0] for row in body}) < len(body):
            raise ValueError(
                f"{grid.place} {grid.lines[top]} has {len(names)} names, but the rows below have "
                f"{width} cells. Add the missing name, or check --header and --delimiter"
            )
        return ["", *names]
    return names


def _fitted(grid: Grid, position: int, names: Row) -> Row:
    """The row at the header's width. Only blank cells are dropped, or unnamed ones added."""
    row, width = grid.rows[position], len(names)
    if len(row) == width:
        return row
    lacks_cells = len(row) < width and (any(names[len(row) :]) or not any(names))
    if any(row[width:]) or (lacks_cells and any(row)):
        raise ValueError(
            f"{grid.place} {grid.lines[position]} has {len(row)} cell(s), but the table has "
            f"{width} column(s). Mend it, or check --header and --delimiter"
        )
    return (row + [""] * width)[:width]
