"""What the command says. A file's contents are printed as text, never as terminal controls."""

import shutil
import sys
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TextIO

import typer

USERS_MISTAKE, INTERRUPTED = 2, 130  # exit codes


def say(text: str = "", label: str = "", stream: TextIO | None = None) -> None:
    """A paragraph, wrapped for a terminal and hanging from its label."""
    stream = stream or sys.stdout
    shown = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
    if stream.isatty():
        width, margin = min(shutil.get_terminal_size().columns, 100), "\n" + " " * len(label)
        lines = textwrap.wrap(shown, max(width - len(label), 20), break_long_words=False)
        shown = margin.join(lines)
    encoding = stream.encoding or "utf-8"
    print((label + shown).encode(encoding, "backslashreplace").decode(encoding), file=stream)


def status(text: str) -> None:
    say(text, stream=sys.stderr)


@contextmanager
def plain_errors() -> Iterator[None]:
    """A user's mistake ends the command with one message. A fault of ours keeps its traceback."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: status(f"Warning: {message}")
            yield
    except BrokenPipeError:
        raise
    except (ValueError, OSError, MemoryError) as error:
        message = str(error) or "out of memory"
        if isinstance(error, OSError) and error.filename:
            message = f"{error.filename}: {error.strerror}"
        say(message, "Error: ", sys.stderr)
        raise typer.Exit(USERS_MISTAKE) from None
    except KeyboardInterrupt:
        status("Interrupted.")
        raise typer.Exit(INTERRUPTED) from None


@contextmanager
def announcing_compilation() -> Iterator[None]:
    from numba.core import event

    class Announcer(event.Listener):  # type: ignore[misc]
        announced = False

        def on_start(self, _: Any) -> None:
            if not self.announced:
                self.announced = True
                status(
                    "Compiling for this computer. This takes up to a minute, the first time only."
                )

        def on_end(self, _: Any) -> None:
            pass

    with event.install_listener("numba:compile", Announcer()):
        yield
