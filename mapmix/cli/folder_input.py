"""A folder of Parquet files as a command's table. A sample settles how its columns are read.

Every row is then read, labelled and written by a Dask task, so the table is never in one place.
"""

import shutil
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mapmix.arrays import Ints
from mapmix.cli.labels import carried_titles
from mapmix.cli.options import Source
from mapmix.data.chunks import Chunks
from mapmix.data.table import CellError
from mapmix.data.treatments.identifiers import numbers_the_rows
from mapmix.inference.progress import progress_bar
from mapmix.tables.batches import read_like
from mapmix.tables.folders import RESULTS_MARK, Folder, open_folder
from mapmix.tables.reading import Sheet, sheet_of_frame
from mapmix.tables.selection import choose_columns

_SAMPLE_ROWS = 5000
_FOR_FILES = ("encoding", "delimiter", "header", "sheet", "skip")


@dataclass(frozen=True, eq=False)
class FolderInput:
    folder: Folder
    source: Source
    sample: Sheet

    @property
    def n_rows(self) -> int:
        return sum(sum(part.group_rows) for part in self.folder.parts)

    def sheet_at(self, positions: Ints) -> Sheet:
        return _sheet_at(self.folder, self.source, positions)

    def row_numbers(self) -> list[str]:
        """Columns that identify rows by running on, which a sample alone does not show."""
        found = choose_columns(self.sheet_at(np.arange(len(self.sample.lines))))
        return [
            name
            for name, column in self.sample.columns.items()
            if found.carried.get(name) == "identifier"
            or numbers_the_rows(column.reading.values, self.n_rows)
        ]

    def converted(self, columns: Sequence[str], convert: Callable[[Sheet], Any]) -> Chunks:
        return self.folder.chunks(columns).mapped(_converted, self._like(columns), convert)

    @contextmanager
    def labelled(
        self, columns: Sequence[str], label: Callable[[Sheet], tuple[pd.DataFrame, Any]], out: Path
    ) -> Iterator[tuple[Path, list[Any]]]:
        """A hidden folder with each row beside its results, and what else each batch gave.

        It lies as near to ``out`` as exists, and is removed unless it has been moved by the end.
        """
        parent = next(each for each in out.absolute().parents if each.exists())
        (staged := parent / f".{out.name[:40]}-{uuid.uuid4().hex}.part").mkdir()
        try:
            (staged / RESULTS_MARK).touch()
            with progress_bar(f"Writing {self.n_rows:,} rows"):
                others = self.folder.chunks().map(_write, self._like(columns), label, staged)
            yield staged, others
        finally:
            shutil.rmtree(staged, ignore_errors=True)

    @contextmanager
    def locating_cells(self) -> Iterator[None]:
        try:
            yield
        except CellError as error:
            cell = f"column {error.column!r} holds {error.value!r}"
            raise ValueError(f"{self.folder.locate(error.row)}, {cell}: {error.reason}") from None

    def _like(self, columns: Sequence[str]) -> Sheet:
        return replace(self.sample, columns={name: self.sample.columns[name] for name in columns})


@contextmanager
def opened_if_folder(source: Source, n_jobs: int = -1) -> Iterator[FolderInput | None]:
    """Meanwhile Dask's tasks run on the source's scheduler, or else in this process's threads."""
    if source.data == "-" or not Path(source.data).is_dir():
        if source.scheduler:
            raise ValueError("--scheduler is for a folder of Parquet files")
        yield None
        return
    for name in (name for name in _FOR_FILES if getattr(source, name) not in (None, ())):
        raise ValueError(f"--{name} is for a single file, not a folder of Parquet files")
    folder = open_folder(Path(source.data))
    if not (find_spec("dask") and find_spec("distributed")):
        raise ValueError("a folder is read with Dask; install mapmix[dask]")
    with _scheduler(source.scheduler, n_jobs):
        n_rows = folder.chunks().n_rows
        chosen = np.random.default_rng(0).choice(n_rows, min(n_rows, _SAMPLE_ROWS), replace=False)
        with progress_bar("Reading"):
            sample = _sheet_at(folder, source, np.sort(chosen))
        yield FolderInput(folder, source, replace(sample, notes=folder.notes))


def _scheduler(address: str | None, n_jobs: int) -> Any:
    if address:
        import distributed

        return distributed.Client(address)
    import dask

    return dask.config.set(num_workers=n_jobs if n_jobs > 0 else None)


def _sheet_at(folder: Folder, source: Source, positions: Ints) -> Sheet:
    frame, lines = folder.chunks().take(positions), (positions + 1).tolist()
    return sheet_of_frame(frame, lines, source.decimal, source.missing)


def _converted(rows: pd.DataFrame, first: int, like: Sheet, convert: Callable[[Sheet], Any]) -> Any:
    return convert(read_like(like, rows, first))


def _write(
    rows: pd.DataFrame, first: int, like: Sheet, label: Callable[[Sheet], Any], folder: Path
) -> Any:
    import pyarrow as pa
    import pyarrow.parquet as pq

    results, others = label(read_like(like, rows[list(like.columns)], first))
    table = pa.Table.from_pandas(results, preserve_index=False)
    names = [*carried_titles(list(rows), results), *table.column_names]
    columns = [*(pa.array(cells) for _, cells in rows.items()), *table.columns]
    pq.write_table(pa.table(columns, names), folder / f"part-{first:012d}.parquet")
    return others
