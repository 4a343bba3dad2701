"""Compiled code on disk: one file for each function and set of argument types.

Numba's own cache misses an edit to a callee or a constant in another file, and its shared index
lets two processes mix up their entries. Here a file is named after everything that went into it,
and appears whole or not at all. One that cannot be read or written costs a compilation, no more.
"""

import os
import pickle
import sys
import uuid
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import platformdirs
from numba.core import caching, compiler, serialize

from mapmix.compiled.fingerprint import fingerprint


def cache_folder() -> Path:
    return Path(os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir(), "mapmix")


class DiskCache(caching.NullCache):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        with suppress(OSError):
            content = self._path(signature, context.codegen()).read_bytes()
            if content[:8] == _checksum(content[8:]):
                return compiler.CompileResult._rebuild(context, *pickle.loads(content[8:]))
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # addresses, which mean nothing to another process
            return
        path, content = self._path(signature, result.codegen), serialize.dumps(result._reduce())
        temporary = path.with_suffix(f".{uuid.uuid4().hex}")
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                temporary.write_bytes(_checksum(content) + content)
                temporary.replace(path)
            finally:
                temporary.unlink(missing_ok=True)

    def _path(self, signature: Any, codegen: Any) -> Path:
        machine = str((sys.version, numba.__version__, codegen.magic_tuple()))
        kernels = tuple(_named_tuples(signature))
        name = fingerprint(self.function, str(signature), kernels, machine, _intrinsics())
        return cache_folder() / f"{self.function.__name__}-{name[:32]}.nbc"


def _checksum(content: bytes) -> bytes:
    return b"%08x" % zlib.crc32(b"mapmix" + content)


def _named_tuples(kinds: Any) -> Iterator[type]:
    """Their methods are compiled in, though the function never names the classes."""
    for kind in kinds:
        if isinstance(kind, numba.types.BaseNamedTuple):
            yield kind.instance_class
        if isinstance(kind, numba.types.BaseTuple):
            yield from _named_tuples(kind.types)


@cache
def _intrinsics() -> tuple[bytes, ...]:
    """This folder emits machine instructions by routes that no fingerprint can follow."""
    return tuple(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
