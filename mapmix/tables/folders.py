"""A folder of Parquet files as one table, in chunks that Dask reads when they are needed.

Files come in the order of their names, with part-2 before part-10. A folder named key=value gives
its files a column, as in Hive. Names that start with _ or . are their writer's own, and no data.
"""

import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from mapmix.data.chunks import Chunks
from mapmix.tables.layout import ROW_NAMES

RESULTS_MARK = "_mapmix"  # a file in each folder of labels, which is not read as part of its parent
_CHUNK_ROWS = 250_000  # unless one row group has more
_INDEXES = ("__index_level_0__", "__null_dask_index__")  # stored in some files and not in others
_NO_KEY = "__HIVE_DEFAULT_PARTITION__"


class ParquetPart(NamedTuple):
    path: Path
    keys: dict[str, str | None]
    schema: Any
    group_rows: list[int]


@dataclass(frozen=True, eq=False)
class Folder:
    root: Path
    parts: list[ParquetPart]
    schema: Any
    notes: tuple[str, ...]

    def chunks(self, columns: Sequence[str] | None = None) -> Chunks:
        """Frames that keep Arrow's types."""
        import dask

        schema = self.schema if columns is None else pa.schema(map(self.schema.field, columns))
        runs = [(part, *run) for part in self.parts for run in _runs(part.group_rows)]
        reads = (dask.delayed(_Read(part, groups, schema))() for part, groups, _ in runs)
        return Chunks(tuple(reads), tuple(n_rows for *_, n_rows in runs), is_lazy=True)

    @property
    def checksum(self) -> str:
        """Of the files' names and sizes, which tells one table from another without reading it."""
        files = [(str(x.path.relative_to(self.root)), x.path.stat().st_size) for x in self.parts]
        return hashlib.sha256(repr(files).encode()).hexdigest()

    def locate(self, row: int) -> str:
        for part in self.parts:
            if row < sum(part.group_rows):
                break
            row -= sum(part.group_rows)
        return f"{part.path.relative_to(self.root)}, row {row + 1}"


def open_folder(root: Path) -> Folder:
    root, parts, strays = root.resolve(), [], []
    if (root / "_delta_log").is_dir():
        raise ValueError(
            f"{root} is a Delta table, whose files may hold deleted rows; export it as Parquet"
        )
    for path in sorted(_files_under(root), key=_in_natural_order):
        if _is_parquet(path):
            parts.append(_part(path, root))
        else:
            strays.append(str(path.relative_to(root)))
    if not parts:
        raise ValueError(
            f"the folder {root} has no Parquet files" + f", only {strays[:5]}" * bool(strays)
        )
    if not (parts := [part for part in parts if sum(part.group_rows)]):
        raise ValueError("the table has no rows")
    more = f" and {len(strays) - 5:,} more" * (len(strays) > 5)
    note = f"Passed over, as they are not Parquet files: {', '.join(strays[:5])}{more}."
    return Folder(root, parts, _one_schema(parts, root), (note,) * bool(strays))


def _files_under(root: Path) -> Iterator[Path]:
    def fail(error: OSError) -> None:
        raise error

    for folder, folders, files in os.walk(root, onerror=fail, followlinks=True):
        is_data = (x for x in folders if "=" in x or not x.startswith(("_", ".")))
        folders[:] = [x for x in is_data if not Path(folder, x, RESULTS_MARK).exists()]
        yield from (Path(folder, name) for name in files if not name.startswith(("_", ".")))


def _in_natural_order(path: Path) -> list[Any]:
    return [int(x) if i % 2 else x for i, x in enumerate(re.split(r"([0-9]+)", str(path)))]


def _is_parquet(path: Path) -> bool:
    """Hive writes files with no suffix."""
    with path.open("rb") as file:
        return path.suffix.lower() in (".parquet", ".pq", ".parq") or file.read(4) == b"PAR1"


@contextmanager
def _reading(path: Path) -> Iterator[Any]:
    try:
        with pq.ParquetFile(path) as file:
            yield file
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"{path} is not a readable Parquet file ({error})") from None


def _part(path: Path, root: Path) -> ParquetPart:
    with _reading(path) as file:
        stored, footer = file.schema_arrow, file.metadata
    if len(set(stored.names)) < len(stored):
        raise ValueError(f"{path} has two columns with one name")
    pairs = (map(unquote, x.split("=", 1)) for x in path.relative_to(root).parts[:-1] if "=" in x)
    keys = {key: None if x == _NO_KEY else x for key, x in pairs if key not in stored.names}
    types = {
        x.name: x.type.value_type if pa.types.is_dictionary(x.type) else x.type for x in stored
    }
    types = {ROW_NAMES if name in _INDEXES else name: kind for name, kind in types.items()}
    rows = [footer.row_group(group).num_rows for group in range(footer.num_row_groups)]
    return ParquetPart(path, keys, pa.schema(types | dict.fromkeys(keys, pa.string())), rows)


def _one_schema(parts: list[ParquetPart], root: Path) -> Any:
    """Columns go by name, and a type may widen, as from whole numbers to floats."""
    schema, first = parts[0].schema, parts[0].path.relative_to(root)
    for part in parts[1:]:
        files = f"{first} and {part.path.relative_to(root)} are not parts of one table"
        if differing := sorted((set(schema.names) ^ set(part.schema.names)) - {ROW_NAMES}):
            raise ValueError(f"{files}: only one has the columns {differing[:10]}")
        try:
            schema = pa.unify_schemas([schema, part.schema], promote_options="permissive")
        except pa.ArrowException as error:
            raise ValueError(f"{files}: their types differ ({error})") from None
    return schema


def _runs(group_rows: list[int]) -> Iterator[tuple[list[int], int]]:
    """Consecutive row groups, and their number of rows."""
    groups, n_rows = list[int](), 0
    for group, own in enumerate(group_rows):
        if n_rows and n_rows + own > _CHUNK_ROWS:
            yield groups, n_rows
            groups, n_rows = [], 0
        groups, n_rows = [*groups, group], n_rows + own
    if n_rows:
        yield groups, n_rows


@dataclass(frozen=True, eq=False)
class _Read:
    part: ParquetPart
    groups: list[int]
    schema: Any

    def __call__(self) -> pd.DataFrame:
        with _reading(self.part.path) as file:
            stored = {ROW_NAMES if x in _INDEXES else x: x for x in file.schema_arrow.names}
            wanted = [stored[name] for name in self.schema.names if name in stored]
            table = file.read_row_groups(self.groups, wanted, use_threads=False)
            columns = [
                table[stored[name]].cast(kind)
                if name in stored
                else pa.repeat(pa.scalar(self.part.keys.get(name), kind), table.num_rows)
                for name, kind in zip(self.schema.names, self.schema.types, strict=True)
            ]
        return pa.table(columns, self.schema.names).to_pandas(types_mapper=pd.ArrowDtype)
