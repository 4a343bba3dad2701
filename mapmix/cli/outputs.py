"""A run's files, and the rule for replacing an earlier run's.

A hidden record beside them has their checksums and their origin. Unless asked, a run replaces only
files that have its own origin and are as they were written.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from mapmix.atomic import write_together
from mapmix.cli.interruption import ctrl_c
from mapmix.inference.progress import progress_bar
from mapmix.tables.reading import Sheet

PREDICTION = "predict"  # an origin; that of a fit is its data's checksum
FOLDER = ".parquet"


def origin_of(sheet: Sheet) -> str:
    total = hashlib.sha256()
    for name, column in sheet.columns.items():
        total.update(json.dumps([name, column.cells]).encode())
    return total.hexdigest()


@dataclass(frozen=True)
class Outputs:
    """``unwanted`` are files that this run does not write, though an earlier one may have.

    A path that ends in ``FOLDER`` is a folder of files.
    """

    paths: Sequence[Path]
    origin: str
    overwrite: bool
    unwanted: Sequence[Path] = ()

    @property
    def record(self) -> Path:
        """A fit has one, whichever form its labels take."""
        first = self.paths[0] if self.origin == PREDICTION else self.paths[0].with_suffix(".csv")
        return first.with_name(f".{first.name}.mapmix")

    def check(self, inputs: Iterable[Path]) -> None:
        """Before any long work: each file can be written, and nothing would be lost by it."""
        sources = [each for each in inputs if each.exists()]
        for path in self.paths:
            folder = next(parent for parent in path.absolute().parents if parent.exists())
            if not folder.is_dir() or not os.access(folder, os.W_OK):
                raise ValueError(f"{folder} is not a folder that you can write to; change --out")
            if path.is_dir() and path.suffix != FOLDER:
                raise ValueError(f"{path} is a folder; move it or change --out")
            holds = (each.resolve().is_relative_to(path.resolve()) for each in sources)
            if path.exists() and (any(map(path.samefile, sources)) or any(holds)):
                raise ValueError(f"{path} is the input, and would be overwritten; change --out")
            if reason := self._why_keep(path):
                raise ValueError(f"{path} {reason}; change --out, or give --overwrite")

    def write(self, contents: Sequence[bytes | Path]) -> list[str]:
        """Write every file or none. Returns what there is to say about it."""
        files: dict[Path, bytes | Path | None] = dict(zip(self.paths, contents, strict=True))
        sums = {path.name: _checksum(new) for path, new in zip(self.paths, contents, strict=True)}
        remarks = [f"Wrote {', '.join(map(str, self.paths))}"]
        for path in filter(self._why_keep, self.paths):  # It was edited while the run went on.
            copies = (path.with_stem(f"{path.stem}-kept-{n}") for n in count(1))
            copy = next(each for each in copies if not each.exists())
            if path.is_dir():
                shutil.copytree(path, copy)
            else:
                files[copy] = path.read_bytes()
            remarks.append(f"{path} changed during the run, and was kept as {copy}")
        for path in filter(Path.exists, self.unwanted):
            if self._is_as_written(path, self._recorded()):
                files[path] = None
                remarks.append(f"Removed the earlier run's {path}")
        files[self.record] = json.dumps({"origin": self.origin, **sums}, indent=1).encode()
        with progress_bar("Writing"), ctrl_c.last_step():
            self.record.parent.mkdir(parents=True, exist_ok=True)
            write_together(files)
        return remarks

    def _why_keep(self, path: Path) -> str | None:
        if self.overwrite or not path.exists():
            return None
        recorded = self._recorded()
        if path.name not in recorded:
            return "exists, and was not written by mapmix, or not by this version"
        if not self._is_as_written(path, recorded):
            return "has been edited since mapmix wrote it"
        if recorded.get("origin") == self.origin:
            return None
        if recorded.get("origin") == PREDICTION:
            return "holds predictions"
        return "belongs to a fit" + " of other data" * (self.origin != PREDICTION)

    def _recorded(self) -> Mapping[str, str]:
        with suppress(OSError, ValueError, TypeError):
            return dict(json.loads(self.record.read_bytes()))
        return {}

    def _is_as_written(self, path: Path, recorded: Mapping[str, str]) -> bool:
        return recorded.get(path.name) == _checksum(path)


def _checksum(content: bytes | Path) -> str:
    if isinstance(content, Path) and content.is_dir():
        content = repr([(x.name, _checksum(x)) for x in sorted(content.iterdir())]).encode()
    if isinstance(content, Path):
        content = content.read_bytes()
    return hashlib.sha256(content).hexdigest()
