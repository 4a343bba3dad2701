"""Progress on standard error, for work that turns out to be long.

A thread of its own does the drawing, so a phase that cannot count its steps still shows life.
"""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass

_QUIET_SECONDS, _REDRAW_SECONDS, _LOG_SECONDS = 1.0, 0.2, 1.8
_BAR_WIDTH, _LINE_WIDTH = 24, 72


@dataclass(eq=False)
class _Phase:
    description: str
    total: int | None
    done: int = 0

    def advance(self, amount: int) -> None:
        self.done += amount

    def __str__(self) -> str:
        if not self.total:
            return f"{self.description}..."
        share = min(self.done / self.total, 1)
        return f"{self.description} [{'=' * int(share * _BAR_WIDTH):{_BAR_WIDTH}}] {share:.0%}"


_under_way: ContextVar[list[_Phase]] = ContextVar("under_way")


@contextmanager
def progress_bar(
    description: str, total: int | None = None, show: bool = True
) -> Iterator[Callable[[int], None]]:
    """Yields a function to call with each further amount of work done, if the total is known.

    Bars may be nested: they share one line, which shows the innermost.
    """
    phase = _Phase(description, total)
    if not show:
        yield phase.advance
    elif phases := _under_way.get(None):
        phases.append(phase)
        try:
            yield phase.advance
        finally:
            phases.remove(phase)
    else:
        phases, finished = [phase], threading.Event()
        drawer = threading.Thread(target=_draw, args=(phases, finished), daemon=True)
        drawer.start()
        token = _under_way.set(phases)
        try:
            yield phase.advance
        finally:
            _under_way.reset(token)
            finished.set()
            drawer.join()


def _draw(phases: list[_Phase], finished: threading.Event) -> None:
    """A terminal or a notebook has its line redrawn. A log gets new lines, ever more seldom."""
    started, stream = time.perf_counter(), sys.stderr
    with suppress(OSError, ValueError, AttributeError):  # A closed stream must not stop the work.
        redraws = stream.isatty() or "ipykernel" in sys.modules
        pause = _QUIET_SECONDS if redraws else _LOG_SECONDS
        while not finished.wait(pause):
            elapsed = time.perf_counter() - started
            line = f"{phases[-1]} {elapsed:.0f} s"
            stream.write(f"\r{line:{_LINE_WIDTH}}" if redraws else f"{line}\n")
            stream.flush()
            pause = _REDRAW_SECONDS if redraws else max(_LOG_SECONDS, elapsed / 30)
        if pause == _REDRAW_SECONDS:
            stream.write(f"\r{'':{_LINE_WIDTH}}\r")
            stream.flush()
