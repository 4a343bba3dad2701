"""The parts of a report. Every string here is plain text."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np


class Cell(NamedTuple):
    """A cell with more than text: a smaller line under it, a cluster's colour, or a tint."""

    text: str
    under: str = ""
    cluster: int | None = None
    contrast: float = 0.0  # from -1 to 1


@dataclass(frozen=True)
class TextTable:
    titles: Sequence[str | Cell]
    rows: Sequence[Sequence[str | Cell]]
    caption: str = ""


@dataclass(frozen=True)
class Picture:
    """``draw`` returns one or more axes."""

    draw: Callable[[], Any]
    caption: str


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


Part = str | TextTable | Picture | Bullets


@dataclass(frozen=True)
class Section:
    title: str
    parts: Sequence[Part]


def counted(count: int | np.integer[Any], noun: str) -> str:
    return f"{count:,} {noun}{'s' * bool(count != 1)}"


def listed(items: Sequence[str], most: int) -> str:
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(items[:most]) + more


def sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:]}."
