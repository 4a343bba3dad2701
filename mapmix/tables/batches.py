"""Any rows of a long table, read as a sample of them was: as text or numbers, with its marks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mapmix.arrays import Floats
from mapmix.tables.columns import Column
from mapmix.tables.numbers import Numbers, read_both_ways
from mapmix.tables.reading import Sheet, cells_as_text


def read_like(sample: Sheet, rows: pd.DataFrame, first: int) -> Sheet:
    """The rows are those from position ``first`` on."""
    lines = range(first + 1, first + 1 + len(rows))
    columns = {name: _column(sample.columns[name], cells, lines) for name, cells in rows.items()}
    return Sheet(columns, lines, sample.place)


@dataclass(frozen=True, eq=False)
class _BatchColumn(Column):
    """What the sample settled is not asked again."""

    text_in_sample: bool

    @property
    def is_text(self) -> bool:
        return self.text_in_sample

    def _check_for_codes(self, values: Floats) -> None:
        pass


@dataclass(frozen=True, eq=False)
class _StoredNumbers(Sequence[str]):
    """As text, which is made only if it is asked for."""

    cells: pd.Series

    def __len__(self) -> int:
        return len(self.cells)

    def __getitem__(self, row: Any) -> Any:
        return cells_as_text(self.cells.iloc[[row]])[0]

    def __iter__(self) -> Iterator[str]:
        return iter(cells_as_text(self.cells))


def _column(like: Column, stored: pd.Series, lines: range) -> Column:
    cells: Sequence[str]
    mark: str | None
    if stored.dtype.kind in "iuf":
        values = stored.to_numpy(float, na_value=np.nan)
        cells, mark = _StoredNumbers(stored), "."
        readings = {mark: Numbers(like.without_codes(values), np.zeros(len(values), bool))}
    else:
        codes, distinct = pd.factorize(np.array(cells := cells_as_text(stored), dtype=object))
        # Beside the sample's cells, one with another unit or decimal mark stands out.
        together = read_both_ways([*distinct, *([] if like.is_text else like.cells)], like.missing)
        readings = {
            m: Numbers(x.values[codes], x.unreadable[codes], x.unit) for m, x in together.items()
        }
        mark = like.mark if like.mark in readings or len(readings) > 1 else "."
    return _BatchColumn(
        like.name, cells, readings, mark, like.missing, lines, like.place, like.is_text
    )
