"""Find the table among a file's rows. A header is a row that is unlike the rows under it."""

import re
import unicodedata
from itertools import chain, count, islice, takewhile

import numpy as np

from mapmix.tables.numbers import is_missing, is_number, read_roughly, unit_of
from mapmix.tables.sources import SAMPLE_ROWS, Grid, Row, usual_width

ROW_NAMES = "row_name"
_UNIT = re.compile(
    r"[(\[].*[)\]]|[%$€£]|°.?|([kcmµμn]?([gmsl]|mol|hz|pa)[23²³]?/?)+|min|h|in|ft|lbs?|days|years"
    r"|(milli|centi|kilo)?(met(er|re)s|grams|seconds)|minutes|hours|units?|count|usd|eur",
    re.IGNORECASE,
)
_SPOILT = re.compile(r"#.*[!?]|(about |[<>~] ?)-?\d[\d.,]*")


def find_table(grid: Grid, header: int | None) -> tuple[int, Row, dict[int, Row]]:
    """The header's line (0 for none; looked for if not given), its names, and the rows of data."""
    filled = {line: row for line, row in grid.rows.items() if "".join(row).strip()}
    if not filled:
        raise ValueError("the file is empty")
    if header and header not in filled:
        raise ValueError(f"--header is {header}, but that {grid.place} is blank or past the end")
    sample = {n: [cell.strip() for cell in row] for n, row in islice(filled.items(), SAMPLE_ROWS)}
    top, start = _find_header(sample, grid.place) if header is None else (header, header + 1)
    body = {n: row for n, row in grid.rows.items() if n >= start and row and not _is_comment(row)}
    if not body:
        raise ValueError("the file has a header, but no rows below it")
    width = usual_width(list(body.values()))
    names = _header_cells(grid, top, list(body.values())) if top else [""] * width
    ending = takewhile(lambda n: n not in filled or _is_sentence(body[n]), reversed(body))
    footnotes = set(ending) if len(names) > 1 or is_number(body[min(body)][0]) else set()
    if 0 < len(filled.keys() & footnotes) < 10:
        body = {n: row for n, row in body.items() if n not in footnotes} or body
    if len(names) == 1 and any(n + 1 in body for n in body):  # Here a blank line is an empty cell.
        body |= {n: [""] for n in range(start, max(body)) if grid.rows.get(n) == []}
    return top, names, {n: _fitted(grid, n, names) for n in sorted(body)}


def stored_name(name: str) -> str:
    """What pandas and Dask call an index with no name in Parquet, as the name of an identifier.

    >>> [stored_name(name) for name in ("__null_dask_index__", "__index_level_1__", "age")]
    ['row_name', 'level_1_id', 'age']
    """
    if not (index := re.fullmatch(r"__(?:index_level_([0-9]+)|null_dask_index)__", name)):
        return name
    return f"level_{index[1]}_id" if int(index[1] or 0) else ROW_NAMES


def distinct_names(names: Row) -> Row:
    """Blank names become x0, x1, ..., and repeats gain .1, .2, ..., as in R and pandas."""
    chosen: dict[str, None] = {}
    for stem in (name or f"x{position}" for position, name in enumerate(names)):
        spellings = chain([stem], (f"{stem}.{n}" for n in count(1)))
        chosen[next(name for name in spellings if name not in chosen)] = None
    return list(chosen)


def _find_header(rows: dict[int, Row], place: str) -> tuple[int, int]:
    """The line of the header, or 0, and the first line that may be data."""
    width = usual_width(listed := list(rows.values()))
    later = [row for row in listed[len(rows) // 3 or len(rows) > 1 :] if len(row) == width]
    units = {}  # of each column of numbers
    for j, cells in enumerate(zip(*later, strict=True)):
        found = [unit_of(cell) for cell in cells if not is_missing(cell)]
        if 2 * found.count(None) < len(found):
            units[j] = set(found) - {None}
    # R leaves out the name of its row names.
    wide = {n: [""] * (width - len(row)) + row for n, row in rows.items() if len(row) >= width - 1}
    present = {n: [j for j in units if not is_missing(row[j])] for n, row in wide.items()}
    odd = {n: [j for j in present[n] if unit_of(wide[n][j]) not in units[j]] for n in wide}
    first = next((n for n in wide if len(rows[n]) >= width and present[n] and not odd[n]), None)
    if first is None:  # The first full row is the header, unless its words recur below it.
        top = max(rows, key=lambda n: (len(rows[n]) == width) * sum(map(bool, rows[n])))
        below = [row for n, row in rows.items() if n > top and len(row) == len(rows[top])]
        recurs = [any(row[j] == cell for row in below) for j, cell in enumerate(rows[top])]
        return (0, top) if all(recurs) else (top, top + 1)
    # A header has words over the numbers, unless the only numbers are unnamed row names.
    above = [n for n in wide if n < first and (odd[n] or (list(units) == [0] and any(wide[n][1:])))]
    above = [n for n in above if _could_be_header(rows[n], width, units)]
    # Details of an export stand above a blank line. Names are more varied than headings or units.
    above = [n for n in above if all(m in rows for m in range(n, above[-1]))]
    variety = {n: (not _is_comment(rows[n]), len({"", *wide[n][1:]})) for n in above}
    top = max(above, key=variety.__getitem__, default=first)
    words, below = [wide[top][j] for j in odd[top]], [wide[n] for n in wide if n > first]
    if numbers := [j for j in present[top] if j not in odd[top]]:
        is_header = _are_names(wide[top], numbers, below)
    else:  # ND in every column, or <0.5, is a spoilt row of data.
        is_repeated = len(words) > 1 == len(set(words)) and len(words[0]) < 4
        is_header = not (is_repeated or (bool(words) and all(map(_SPOILT.fullmatch, words))))
    if is_header is None or (words and not is_header):
        raise ValueError(
            f"{place} {top} ({', '.join(rows[top][:6])[:60]}) may be names or data. Give --header "
            f"{top} if it names the columns, or --header 0 if there are no names"
        )
    if not is_header:
        start = min(n for n in wide if len(rows[n]) >= width and not odd[n])
        # Too few names just above, as when decimal commas split the cells, are no title.
        names = rows.get(start - 1, [""])
        are_names = 1 < len(names) < width and all(names) and not any(map(is_number, names))
        return (start - 1 if are_names and not _is_comment(names) else 0), start
    under = next((n for n in wide if top < n < first), None)
    return top, 1 + (under if under and _is_units(wide[under], odd[under]) else top)


def _could_be_header(row: Row, width: int, numeric: dict[int, set[str | None]]) -> bool:
    filled = sum(map(bool, row))
    if width == 2 and len(row) == 1:
        return " " not in row[0]
    return filled >= len(numeric) / 2 and (filled > 1 or len(numeric) == 1 or not row[0])


def _is_units(row: Row, columns: list[int]) -> bool:
    """Words that look like units, or that differ and stand only over the numbers."""
    words = [row[j] for j in columns]
    is_apart = len(row) > sum(map(bool, row)) == len(words) == len(set(words)) > 1
    looks_so = 2 * sum(bool(_UNIT.fullmatch(word)) for word in words) > len(words)
    return (looks_so or is_apart) and not any(map(is_number, row))


def _are_names(row: Row, columns: list[int], below: list[Row]) -> bool | None:
    """Whether numbers are names, such as 0, 1, 2 or 1990, 2005, or data. None if in doubt."""
    names = read_roughly([row[j] for j in columns])
    steps, is_whole = np.diff(names), all(row[j].isdecimal() for j in columns)
    counts = is_whole and names[0] <= 1 and (steps == 1).all()
    if counts and names[0] == 0 and not row[0] and len(names) == len(row) - 1:
        return True  # as pandas writes an index and unnamed columns
    if len(below) < 5 or not ((steps > 0).all() or (steps < 0).all()):
        return False
    unlike, table = [], [read_roughly([each[j] for each in below]) for j in columns]
    for name, values in zip(names, table, strict=True):
        low, high = np.fmin.reduce(values), np.fmax.reduce(values)
        is_far = max(low - name, name - high) > (high - low) / 4
        unlike.append(bool(is_far or (is_whole and (values % 1 > 0).mean() > 0.7)))
    are_years = is_whole and ((names >= 1900) & (names <= 2100)).all()
    if len(names) == 1:
        return None if unlike[0] and (are_years or names[0] == 0) else False
    if all(unlike) and (counts or are_years):
        return True
    stand_out = are_years and np.mean(abs(np.array(table) - 2000) <= 100) < 0.5
    is_series = stand_out or (len(names) > 2 and (counts or are_years))
    return None if is_series or (np.mean(unlike) > 0.5 and len(names) + all(unlike) > 2) else False


def _is_comment(row: Row) -> bool:
    is_spaced = row[0] == "#" and len(row) > 1 and not is_number(row[1])
    return is_spaced or (row[0].startswith(("# ", "```")) and not any(map(is_number, row[1:])))


def _is_sentence(row: Row) -> bool:
    return not any(row[1:]) and row[0].strip().count(" ") > 1 and not is_number(row[0])


def _header_cells(grid: Grid, top: int, body: list[Row]) -> Row:
    names = [unicodedata.normalize("NFC", " ".join(cell.split())) for cell in grid.rows[top]]
    width = usual_width(body)
    if names[0] == "#" and len(names) == width + 1:  # as NumPy's savetxt writes a header
        return names[1:]
    if len(names) == width - 1 and len({row[0] for row in body if row[-1].strip()}) == len(body):
        return [ROW_NAMES, *names]
    return [names[0].removeprefix("# ") or ROW_NAMES, *names[1:]]


def _fitted(grid: Grid, line: int, names: Row) -> Row:
    """The row at the header's width. Only blank cells are dropped, or unnamed ones added."""
    row, width = grid.rows[line], len(names)
    if len(row) == width:
        return row
    lacks_cells = len(row) < width and (any(names[len(row) :]) or not any(names))
    if "".join(row[width:]).strip() or (lacks_cells and any(row)):
        raise ValueError(
            f"{grid.place} {line} has {len(row)} cell(s), but the table has {width} column(s). "
            f"Mend it, give --skip {line}, or check --header and --delimiter"
        )
    return (row + [""] * width)[:width]
