"""A table with several rows for each subject, on which the subject's own numbers are repeated.

Such rows tie exactly in those columns, so taken one by one they make a group of every subject.
"""

import re
from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mapmix.arrays import Floats, Ints
from mapmix.data.prepared import PreparedTable
from mapmix.data.reading import Cells
from mapmix.data.treatments.kinds import ORDINAL

_LEAST_ROWS = 4  # of the average row's subject; fewer are too few for a group
_LEAST_SUBJECTS = 10
_NO_SUBJECT = re.compile(r"(?i).*(zip|code)")  # a place or a class, whose rows may well differ


class Subjects(NamedTuple):
    column: str
    ids: Any  # (given row,)
    repeated: str  # a column of the subjects' own

    def note(self, remedy: str) -> str:
        return (
            f"Rows with one {self.column!r} repeat its {self.repeated!r}, so they were kept "
            f"together as one subject. To group single rows, {remedy}."
        )


def identifiers_in(X: Any, table: PreparedTable) -> dict[str, Any]:
    """The cells of each column that was left out for naming things."""
    unused = table.treatments.unused if table.treatments else {}
    named = [j for j, why in unused.items() if why in ("identifier", "free text")]
    cells = Cells.of(X) if named else None
    return {cells.columns[j]: cells.grid[:, j] for j in named} if cells else {}


def find_subjects(
    identifiers: Mapping[str, Any], prepared: Callable[[], PreparedTable]
) -> Subjects | None:
    """The first identifier that fixes some modelled number, while other columns vary within it."""
    for name, ids in identifiers.items():
        if not all(isinstance(each, Hashable) for each in ids) or _NO_SUBJECT.fullmatch(name):
            continue
        codes = pd.factorize(np.asarray(ids, dtype=object))[0]
        sizes = np.bincount(codes[codes >= 0])
        if len(sizes) < _LEAST_SUBJECTS or sizes @ sizes < _LEAST_ROWS * len(codes):
            continue
        if (chosen := (table := prepared()).treatments) is None:
            return None
        is_fixed, varies = _within(codes[table.rows], table.observed)
        for each, fixed in zip(chosen.modelled, is_fixed, strict=True):
            if fixed and not each.is_category and each.kind != ORDINAL and varies.any():
                return Subjects(name, ids, each.name)
    return None


def _within(codes: Ints, values: Floats) -> tuple[Any, Any]:
    """For each column, whether every subject repeats one value, and whether some has two."""
    by_subject = pd.DataFrame(values[codes >= 0]).groupby(codes[codes >= 0])
    varies = (by_subject.max() > by_subject.min()).any().to_numpy()
    # A value that is on only one of a subject's rows makes no ties.
    return ~varies & (by_subject.count().median().to_numpy() > 1), varies
