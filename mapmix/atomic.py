"""Replace files together or not at all, so that a failed write never damages the old ones."""

import os
import shutil
import uuid
from collections.abc import Mapping
from pathlib import Path


def write_together(contents: Mapping[Path, bytes | Path | None]) -> None:
    """Give each path its content, or remove it if that is None. A Path is a folder to move there.

    Everything is on the disk, under other names, before any old file is touched.
    """
    staged: dict[Path, Path | None] = {}
    try:
        for path, content in contents.items():
            if (path.is_dir() and isinstance(content, bytes)) or not path.parent.is_dir():
                raise ValueError(
                    f"cannot write {path}: it must name a file in a folder that exists"
                )
            target = path.resolve()
            if not isinstance(content, bytes):
                staged[target] = content
            else:
                staged[target] = temporary = _beside(target, "part")
                _write(temporary, content, target)
        _exchange(staged)
    finally:
        for temporary in filter(None, staged.values()):
            _remove(temporary)


def _beside(path: Path, suffix: str) -> Path:
    return path.with_name(f".{path.name[:40]}-{uuid.uuid4().hex}.{suffix}")


def _write(temporary: Path, content: bytes, target: Path) -> None:
    try:
        with temporary.open("xb") as file:
            if target.exists():
                shutil.copymode(target, temporary)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(target)) from None


def _exchange(staged: Mapping[Path, Path | None]) -> None:
    """All old files leave before a new one comes, so that not even a power cut mixes two runs."""
    is_one_step = len(staged) == 1 and all(staged.values())
    aside = {} if is_one_step else {path: _beside(path, "old") for path in staged}
    fresh = [path for path in aside if not path.exists()]
    try:
        for path in aside.keys() - fresh:
            path.replace(aside[path])
        for path, temporary in staged.items():
            if temporary:
                temporary.replace(path)
    except BaseException:
        for path, old in aside.items():
            if path in fresh or (old.exists() and path.is_dir()):
                _remove(path)
            if old.exists():
                old.replace(path)
        raise
    for old in aside.values():
        _remove(old)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
