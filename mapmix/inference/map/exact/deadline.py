"""A time limit that long compiled loops can keep."""

import threading
import time
from collections.abc import Iterator
from typing import Any

from numba.core import event

_SLICE = 0.02  # seconds


class OutOfTime(Exception):
    """The deadline has passed. Whatever was proved before it still holds."""


class Deadline(event.Listener):  # type: ignore[misc]
    """Within a ``with`` block the clock stops while Numba compiles or loads code, on first use."""

    def __init__(self, seconds: float) -> None:
        self._end, self._thread = time.monotonic() + seconds, threading.get_ident()
        self._compiling: list[float] = []  # when each of the nested compilations began

    def __enter__(self) -> Deadline:
        event.register("numba:compiler_lock", self)
        return self

    def __exit__(self, *_: object) -> None:
        event.unregister("numba:compiler_lock", self)

    def on_start(self, _: Any) -> None:
        if threading.get_ident() == self._thread:
            self._compiling.append(time.monotonic())

    def on_end(self, _: Any) -> None:
        if threading.get_ident() == self._thread:
            began = self._compiling.pop()
            self._end += 0 if self._compiling else time.monotonic() - began

    @property
    def remaining(self) -> float:
        return self._end - time.monotonic()

    def check(self) -> None:
        if self.remaining <= 0:
            raise OutOfTime

    def slices(self, total: int, longest: int = 2**62) -> Iterator[tuple[int, int]]:
        """Cut range(total) into (first, last) pieces that each take the caller a moment."""
        first, length = 0, 8
        while first < total:
            self.check()
            last, began = min(first + min(length, longest), total), time.monotonic()
            yield first, last
            quick = time.monotonic() - began < _SLICE
            first, length = last, 2 * (last - first) if quick else max(1, (last - first) // 2)
