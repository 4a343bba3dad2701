"""Partitions of the rows and of the columns, drawn as grids of cells."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.ticker import MaxNLocator

from mapmix.analysis.column_blocks import block_probabilities
from mapmix.analysis.partitions.draws import as_draws, evenly_spaced
from mapmix.analysis.plots.style import COLOURS, axes_or_new, literal
from mapmix.analysis.rows import on_all_rows
from mapmix.data.labels import as_labels

_MOST_NAMES, _MOST_LINES, _MOST_ROWS = 40, 300, 1000


def tiles(partitions: Any, *, ax: Axes | None = None) -> Axes:
    """A line for each partition, in which rows of one colour share a cluster.

    ``partitions`` is a dict of names and clusterings, a posterior, or labels of shape (draw, row).
    Clusters take the ten colours in order of first appearance, so it helps to sort the rows.
    At most 300 partitions and 1,000 rows are shown, evenly spaced.
    """
    names = None
    if isinstance(partitions, Mapping) and not hasattr(partitions, "posterior"):  # as a trace has
        names, partitions = list(partitions), [as_labels(each) for each in partitions.values()]
        if len({len(labels) for labels in partitions}) != 1:
            raise ValueError("pass one or more clusterings, all of the same rows")
    draws = as_draws(partitions)
    places = on_all_rows(partitions, np.arange(draws.n_rows), -1)
    lines, rows = (
        evenly_spaced(draws.n_draws, _MOST_LINES),
        places[evenly_spaced(len(places), _MOST_ROWS)],
    )
    colours = to_rgba_array(COLOURS)[draws.codes[np.ix_(rows, lines)].T % len(COLOURS)]
    colours[:, rows < 0] = 0  # A row that was not modelled is left blank.
    ax = axes_or_new(ax, (6.5, min(1.0 + 0.25 * len(lines), 4.2)))
    extent = (-0.5, len(places) - 0.5, draws.n_draws - 0.5, -0.5)
    ax.imshow(colours, aspect="auto", interpolation="nearest", extent=extent)
    for axis, count, rule, width in (
        (ax.xaxis, len(places), ax.axvline, 0.5),
        (ax.yaxis, draws.n_draws, ax.axhline, 2.5),
    ):
        axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        for edge in range(1, count if count <= _MOST_NAMES else 0):
            rule(edge - 0.5, color="white", linewidth=width)
    if names is not None:
        named = evenly_spaced(len(names), _MOST_NAMES)
        ax.set_yticks(named, [literal(names[line]) for line in named])
    ax.set(xlabel="row", ylabel="draw" if names is None else "")
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    return ax


def shared_blocks(posterior: Any, *, ax: Axes | None = None) -> Axes:
    """The probability that two columns share a block, under ``mm.BlockDiagonalNIW``."""
    from scipy.cluster.hierarchy import leaves_list, linkage

    shared = block_probabilities(posterior)
    matrix, order = shared.to_numpy(), np.arange(len(shared))
    if len(order) > 1:
        order = leaves_list(linkage(1 - matrix[np.triu_indices(len(order), 1)], "average"))
    ax = axes_or_new(ax, (6.4, 5.4))
    image = ax.imshow(matrix[np.ix_(order, order)], cmap="Greys", vmin=0, vmax=1)
    ax.figure.colorbar(image, ax=ax, shrink=0.7, label="probability of sharing a block")
    named = evenly_spaced(len(order), _MOST_NAMES)
    names = [literal(name) for name in shared.columns[order[named]]]
    ax.set_xticks(named, names, size="small", rotation=45, ha="right", rotation_mode="anchor")
    ax.set_yticks(named, names, size="small")
    return ax
