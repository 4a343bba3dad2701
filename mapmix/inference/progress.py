"""A progress bar for work that turns out to be long."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

_QUIET_SECONDS = 1.0


@contextmanager
def progress_bar(description: str, total: int, show: bool) -> Iterator[Callable[[int], None]]:
    """Yields a function to call with each further amount of work done."""
    started, done = time.perf_counter(), 0
    bar: Any = None

    def advance(amount: int) -> None:
        nonlocal bar, done
        done += amount
        if show and bar is None and done < total and time.perf_counter() - started > _QUIET_SECONDS:
            bar = stack.enter_context(_new_bar())
            bar.add_task(description, total=total)
        if bar is not None:
            bar.update(bar.task_ids[0], completed=done, refresh=True)

    with ExitStack() as stack:
        yield advance


def _new_bar() -> Any:
    from rich.console import Console
    from rich.progress import Progress

    return Progress(console=Console(stderr=True), auto_refresh=False)
