"""A folder of Parquet files as one table, in chunks that Dask reads when they are needed.

Files come in the order of their names, with part-2 before part-10. A folder named key=value gives
its files a column, as in Hive. Names that start with _ or . are their writer's own, and no data.
"""

import hashlib
import os
import re
from collections import Counter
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
from mapmix.tables.layout import ROW_NAMES, distinct_names, stored_name

RESULTS_MARK = "_mapmix"  # a file in each folder of labels, which is not read as part of its parent
_CHUNK_ROWS = 250_000  # unless one row group has more
_NO_KEY = "__HIVE_DEFAULT_PARTITION__"


class ParquetPart(NamedTuple):
    path: Path
    stored: dict[str, str]  # each column's name in the file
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
    paths, repeats = sorted(_files_under(root), key=_in_natural_order), []
    # A file is read once, under its own name if it is also reached by a link such as "latest".
    chosen = {path.resolve(): path for path in reversed(paths)}
    chosen |= {path: path for path in paths if path in chosen}
    for path in paths:
        if chosen[path.resolve()] != path:
            repeats.append(str(path.relative_to(root)))
        elif _is_parquet(path):
            parts.append(_part(path, root))
        else:
            strays.append(str(path.relative_to(root)))
    if not parts:
        raise ValueError(
            f"the folder {root} has no Parquet files" + f", only {strays[:5]}" * bool(strays)
        )
    if not (parts := [part for part in parts if sum(part.group_rows)]):
        raise ValueError("the table has no rows")
    passed = {"they are not Parquet files": strays, "they link to files that are read": repeats}
    notes = (
        f"Passed over, as {why}: {', '.join(names[:5])}"
        + f" and {len(names) - 5:,} more" * (len(names) > 5)
        + "."
        for why, names in passed.items()
        if names
    )
    return Folder(root, parts, _one_schema(parts, root), tuple(notes))


def _files_under(root: Path) -> Iterator[Path]:
    def fail(error: OSError) -> None:
        raise error

    for folder, folders, files in os.walk(root, onerror=fail, followlinks=True):
        above = {each.resolve() for each in (Path(folder), *Path(folder).parents)}
        inner = (x for x in folders if Path(folder, x).resolve() not in above)  # A link may loop.
        is_data = (x for x in inner if "=" in x or not x.startswith(("_", ".")))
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
    names = distinct_names([stored_name(name) for name in stored.names])
    types = [x.value_type if pa.types.is_dictionary(x) else x for x in stored.types]
    schema = pa.schema(dict(zip(names, types, strict=True)) | dict.fromkeys(keys, pa.string()))
    rows = [footer.row_group(group).num_rows for group in range(footer.num_row_groups)]
    return ParquetPart(path, dict(zip(names, stored.names, strict=True)), keys, schema, rows)


def _one_schema(parts: list[ParquetPart], root: Path) -> Any:
    """Columns go by name, and a type may widen, as from whole numbers to floats."""
    types = Counter(name for name, _ in {(x.name, x.type) for part in parts for x in part.schema})
    unsettled = [name for name, count in types.items() if count > 1]
    schema, first = _without_types_of_blanks(parts[0], unsettled), parts[0].path.relative_to(root)
    for part in parts[1:]:
        files = f"{first} and {part.path.relative_to(root)} are not parts of one table"
        # An index is stored in some files and not in others.
        if differing := sorted((set(schema.names) ^ set(part.schema.names)) - {ROW_NAMES}):
            raise ValueError(f"{files}: only one has the columns {differing[:10]}")
        own = _without_types_of_blanks(part, unsettled)
        try:
            schema = pa.unify_schemas([schema, own], promote_options="permissive")
        except pa.ArrowException as error:
            raise ValueError(f"{files}: their types differ ({error})") from None
    return schema


def _without_types_of_blanks(part: ParquetPart, names: list[str]) -> Any:
    """Its schema. pandas stores a column with no values as floats, whatever it holds elsewhere."""
    if not (asked := {part.stored[name]: name for name in names if name in part.stored}):
        return part.schema
    with _reading(part.path) as file:
        groups = list(map(file.metadata.row_group, range(len(part.group_rows))))
    n_blank = Counter[str]()
    for column in (group.column(j) for group in groups for j in range(group.num_columns)):
        if column.path_in_schema in asked and column.statistics:
            n_blank[asked[column.path_in_schema]] += column.statistics.null_count or 0
    n_rows = sum(part.group_rows)
    return pa.schema(
        x.with_type(pa.null()) if n_blank[x.name] == n_rows else x for x in part.schema
    )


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
        stored = self.part.stored
        with _reading(self.part.path) as file:
            wanted = [stored[name] for name in self.schema.names if name in stored]
            table = file.read_row_groups(self.groups, wanted, use_threads=False)
        columns = [self._column(table, field.name, field.type) for field in self.schema]
        return pa.table(columns, self.schema.names).to_pandas(types_mapper=pd.ArrowDtype)

    def _column(self, table: Any, name: str, kind: Any) -> Any:
        if name not in self.part.stored:
            return pa.repeat(pa.scalar(self.part.keys.get(name), kind), table.num_rows)
        cells = table[self.part.stored[name]]
        try:
            return cells.cast(kind) if cells.null_count < len(cells) else pa.nulls(len(cells), kind)
        except pa.ArrowException as error:
            raise ValueError(
                f"column {name!r} is {cells.type} in {self.part.path}, and does not fit the {kind} "
                f"of other files ({error}); store it with one type"
            ) from None
