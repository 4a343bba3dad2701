"""A table with several rows for each subject, on which the subject's own numbers are repeated.

Such rows tie exactly in those columns, so taken one by one they make a group of every subject.
"""

import re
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

    @property
    def note(self) -> str:
        return (
            f"Rows with one {self.column!r} repeat its {self.repeated!r}, so they were kept "
            f"together as one subject. Give {self.column!r} the kind 'ignore' to group single rows."
        )


def find_subjects(X: Any, table: PreparedTable) -> Subjects | None:
    """The first identifier that fixes some modelled number, while other columns vary within it."""
    if (chosen := table.treatments) is None:
        return None
    names = [j for j, why in chosen.unused.items() if why in ("identifier", "free text")]
    names = [j for j in names if not _NO_SUBJECT.fullmatch(chosen.columns[j])]
    is_fine = np.array([not each.is_category and each.kind != ORDINAL for each in chosen.modelled])
    if not names or not is_fine.any():
        return None
    cells = Cells.of(X).grid
    for j in names:
        codes = pd.factorize(cells[table.rows, j])[0]
        sizes = np.bincount(codes[codes >= 0])
        if len(sizes) < _LEAST_SUBJECTS or sizes @ sizes < _LEAST_ROWS * len(codes):
            continue
        is_fixed, varies = _within(codes, table.observed)
        if (is_fixed & is_fine).any() and varies.any():
            repeated = chosen.names[int((is_fixed & is_fine).argmax())]
            return Subjects(chosen.columns[j], cells[:, j], repeated)
    return None


def _within(codes: Ints, values: Floats) -> tuple[Any, Any]:
    """For each column, whether every subject repeats one value, and whether some has two."""
    by_subject = pd.DataFrame(values[codes >= 0]).groupby(codes[codes >= 0])
    varies = (by_subject.max() > by_subject.min()).any().to_numpy()
    # A value that is on only one of a subject's rows makes no ties.
    return ~varies & (by_subject.count().median().to_numpy() > 1), varies
