"""What the command says. A file's contents are printed as text, never as terminal controls."""

import shutil
import sys
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

import typer

from mapmix.cli.wording import in_the_commands_terms
from mapmix.inference.progress import progress_bar

USERS_MISTAKE, INTERRUPTED = 2, 130  # exit codes


def say(text: str = "", label: str = "", stream: TextIO | None = None) -> None:
    """A paragraph, wrapped for a terminal and hanging from its label."""
    stream = stream or sys.stdout
    shown = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
    if stream.isatty():
        width, margin = min(shutil.get_terminal_size().columns, 100), "\n" + " " * len(label)
        lines = textwrap.wrap(shown, max(width - len(label), 20), break_long_words=False)
        shown = margin.join(lines)
        stream.write("\r\x1b[K")  # A line of progress may be there.
    encoding = stream.encoding or "utf-8"
    print((label + shown).encode(encoding, "backslashreplace").decode(encoding), file=stream)


def status(text: str, label: str = "") -> None:
    say(text, label, sys.stderr)


@contextmanager
def running() -> Iterator[None]:
    """A user's mistake ends the command with one message. A fault of ours keeps its traceback."""
    try:
        with progress_bar("Working"), warnings.catch_warnings():
            warnings.showwarning = _show_if_ours
            yield
    except BrokenPipeError:
        raise
    except (ValueError, OSError, MemoryError) as error:
        message = in_the_commands_terms(str(error)) or "out of memory"
        if isinstance(error, OSError) and error.filename:
            message = f"{error.filename}: {error.strerror}"
        status(message, "Error: ")
        raise typer.Exit(USERS_MISTAKE) from None
    except KeyboardInterrupt:
        status("Interrupted; nothing was written.")
        raise typer.Exit(INTERRUPTED) from None


def _show_if_ours(message: Any, category: type[Warning], filename: str, *_: Any, **__: Any) -> None:
    """Other libraries warn programmers, of things that the command's user cannot change."""
    if issubclass(category, UserWarning) and Path(filename).is_relative_to(
        Path(__file__).parents[1]
    ):
        status(in_the_commands_terms(str(message)), "Warning: ")


def announcing_compilation() -> Any:
    """For a command's main work. What comes after it compiles little, under its own heading."""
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

    return event.install_listener("numba:compile", Announcer())
