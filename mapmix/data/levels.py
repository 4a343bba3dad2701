"""Categories. A text cell is held as its level's position, and a number as itself."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from mapmix.arrays import Floats

# The categories of one column: all text, or all numbers.
Levels = tuple[Any, ...]


def as_levels(names: Iterable[Any]) -> Levels:
    """Numbers if all are numbers, and otherwise text."""
    levels = tuple(map(as_level, names))
    if any(isinstance(level, str) for level in levels):
        levels = tuple(map(str, levels))
    if len(set(levels)) < len(levels) or any(level != level for level in levels):
        raise ValueError(f"levels must be distinct and not NaN, but are {_some(levels)}")
    return levels


def level_values(levels: Levels) -> Floats:
    """What stands for each level among a table's values."""
    return np.array(range(len(levels)) if is_text(levels) else levels, dtype=float)


def unknown_level(levels: Levels) -> str:
    return f"not one of the model's levels, {_some(levels)}"


def _some(levels: Levels) -> str:
    return ", ".join(map(repr, levels[:10])) + (", ..." if len(levels) > 10 else "")


def is_text(levels: Levels) -> bool:
    return bool(levels) and isinstance(levels[0], str)


def as_level(cell: Any) -> str | int | float:
    if isinstance(cell, str) or (number := as_number(cell)) is None:
        return str(cell)
    return int(number) if number.is_integer() else number


def as_number(cell: Any) -> float | None:
    try:
        return float(cell)
    except TypeError, ValueError:
        return None
