"""Where the columns are that a user names, one at a time or in blocks."""

from collections.abc import Collection, Iterable
from typing import Any

import numpy as np


def position_of(column: Any, names: tuple[str, ...], argument: str) -> int:
    """A column by its name or its position. Errors name the ``argument`` that held it.

    >>> [position_of(column, ("a", "b", "c"), "columns") for column in ("b", 0, -1)]
    [1, 0, 2]
    """
    if isinstance(column, int | np.integer):
        if not -len(names) <= column < len(names):
            raise ValueError(f"{argument} uses column {column}, but X has {len(names)}")
        return int(column) % len(names)
    if names.count(column) != 1:
        how_many = "more than one column" if column in names else "no column"
        raise ValueError(f"{argument}: X has {how_many} named {column!r}; it has {list(names)}")
    return names.index(column)


def as_blocks(argument: str, value: Any) -> tuple[tuple[Any, ...], ...]:
    """Lists of columns, checked as far as they can be without a table."""
    blocks = tuple(value) if np.iterable(value) else ()
    if blocks and all(np.iterable(block) and not isinstance(block, str) for block in blocks):
        blocks = tuple(map(tuple, blocks))
        if all(blocks):
            return blocks
    raise ValueError(f"{argument} must be lists of columns, such as [[0, 1], [2]], not {value!r}")


def block_positions(
    blocks: Iterable[Iterable[Any]],
    names: tuple[str, ...],
    argument: str,
    optional: Collection[int] = (),
) -> tuple[tuple[int, ...], ...]:
    """Blocks that hold every column exactly once, or at most once if it is ``optional``."""
    positions = tuple(tuple(position_of(c, names, argument) for c in block) for block in blocks)
    uses = np.bincount(np.concatenate(positions), minlength=len(names))
    if twice := [names[j] for j in np.flatnonzero(uses > 1)]:
        raise ValueError(f"{argument} uses the column(s) {twice} more than once")
    if unused := [names[j] for j in np.flatnonzero(uses == 0) if j not in optional]:
        raise ValueError(
            f"{argument} leaves out the column(s) {unused}: add them, or drop them from X"
        )
    return positions
