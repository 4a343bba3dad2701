"""Replace a file in one step, so that a failed write never damages the old one."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a temporary path, which takes the place of ``path`` if the block succeeds."""
    if path.is_dir() or not path.parent.is_dir():
        raise ValueError(f"cannot write {path}: it must name a file in a folder that exists")
    path = path.resolve()
    temporary = path.with_name(f".mapmix-{uuid.uuid4().hex}.part")
    try:
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, temporary)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
