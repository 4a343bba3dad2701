"""Scatter plots of the rows, coloured by cluster."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke
from matplotlib.ticker import EngFormatter, FixedLocator, NullLocator

from mapmix.analysis.comparison import Comparison
from mapmix.analysis.groups.result import groups_behind
from mapmix.analysis.partitions.draws import cluster_numbers, rows_by_cluster
from mapmix.analysis.partitions.losses import aligned_labels
from mapmix.analysis.partitions.uncertainty import draws_and_estimate, modelled_membership
from mapmix.analysis.plots import style
from mapmix.analysis.rows import on_used_rows
from mapmix.arrays import Floats, Ints
from mapmix.data.intervals import recording_step
from mapmix.data.levels import level_values
from mapmix.data.positions import position_of
from mapmix.data.prepared import PreparedTable
from mapmix.data.reading import Cells, as_table
from mapmix.data.table import Table
from mapmix.inference.results import data_of

Columns = Sequence[int | str] | int | str | None
MOST_LEVELS = 20  # that an axis can name
_LONG_TAIL = 15  # the largest amount over the median, at which most rows crowd into a corner
LONGEST_LEGEND = 10  # past this the colours repeat, and names go on the clusters themselves


def pick_columns(table: Table, labels: Ints, columns: Columns, at_most: int) -> list[int]:
    """The positions of the columns asked for, or of those that tell the clusters apart best."""
    if columns is None:
        centred = np.nan_to_num(table.values - np.nanmean(table.values, axis=0))
        members = rows_by_cluster(labels)
        between = sum(len(rows) * centred[rows].mean(axis=0) ** 2 for rows in members)
        share = between / np.maximum((centred**2).sum(axis=0), np.finfo(float).tiny)
        ranked = np.argsort(-share, kind="stable").tolist()
        legible = [j for j in ranked if not table.levels or len(table.levels[j]) <= MOST_LEVELS]
        return sorted((legible or ranked)[:at_most])
    asked = [columns] if isinstance(columns, str | int) else list(columns)
    if not asked:
        raise ValueError(f"columns must be among {list(table.columns)}; got none")
    return [position_of(column, table.columns, "columns") for column in asked]


def _plane(table: Table, labels: Ints, columns: Columns) -> Table:
    """Two coordinates a row: two columns, or one and the row's number."""
    picked = pick_columns(table, labels, columns, 2)
    if len(picked) > 2:
        raise ValueError("this plot shows one or two columns; mm.plots.pairs shows more")
    plane = table.select(picked)
    if len(picked) == 2:
        return plane
    values = np.column_stack([plane.values, np.arange(len(plane.values))])
    return replace(plane, values=values, columns=(*plane.columns, "row"))


def rows_to_show(labels: Ints, about: int) -> list[Ints]:
    """Each cluster's part of one random sample of the rows, with small clusters kept whole."""
    turn = np.random.default_rng(0).permutation(len(labels))
    return [
        rows[(turn[rows] < about) | (np.arange(len(rows)) < 20)] for rows in rows_by_cluster(labels)
    ]


def scatter_clusters(
    ax: Axes, points: Floats, shown: list[Ints], growth: Floats | None = None, panels: int = 1
) -> None:
    """Large clusters first, so that they do not hide the small."""
    look = style.point_style(sum(map(len, shown)), panels)
    for cluster in np.argsort([-len(rows) for rows in shown], kind="stable"):
        rows = shown[cluster]
        if len(rows):
            ax.scatter(
                points[rows, 0],
                points[rows, 1],
                color=style.cluster_colour(cluster),
                marker=style.cluster_marker(cluster),
                **(look if growth is None else look | {"s": look["s"] * growth[rows]}),
            )


def cluster_key(names: Any) -> list[Line2D]:
    return [
        Line2D(
            [],
            [],
            linestyle="",
            color=style.cluster_colour(cluster),
            marker=style.cluster_marker(cluster),
            label=style.literal(name),
        )
        for cluster, name in enumerate(names)
    ]


def write_names(ax: Axes, points: Floats, shown: list[Ints], names: Any) -> None:
    halo = [withStroke(linewidth=2.5, foreground="white")]
    for cluster in np.argsort([-len(rows) for rows in shown], kind="stable")[:40]:
        seen = points[shown[cluster]]
        seen = seen[~np.isnan(seen).any(axis=1)]
        if len(seen):
            x, y = np.median(seen, axis=0)
            name = style.literal(names[cluster])
            ax.text(x, y, name, ha="center", va="center", size="small", path_effects=halo)


def name_axes(ax: Axes, table: Table) -> None:
    """Give the x and y axes the names of the columns and, for categories, of their levels."""
    for axis, column, levels in zip_longest((ax.xaxis, ax.yaxis), table.columns, table.levels):
        if column is not None:
            axis.set_label_text(style.literal(column))
        if levels and len(levels) <= MOST_LEVELS:
            axis.set_ticks(level_values(levels), [style.literal(level) for level in levels])


def rows_of(result: Any, X: Any) -> Table:
    """The rows that a result modelled: as they were observed, or from X, which is read as it is.

    Cells that a result filled in suit one partition only, so they are not drawn.
    """
    data = data_of(result)
    if X is None:
        if data is None or data.empty.all():  # An EM fit saved in format 1 has no cells.
            raise ValueError("these labels come without their data; pass the table as X")
        return Table(data.observed, data.columns, data.levels)
    cells = Cells.of(X)
    levels = dict(zip(data.columns, data.levels, strict=False)) if data else {}
    table = cells.coded(
        {
            j: levels.get(name, ())
            for j, name in enumerate(cells.columns)
            if levels.get(name) or not cells.holds_numbers(j)
        }
    )
    as_table(table, allow_missing=True)  # refuses infinity
    if data is None or len(table.values) != len(data.used):
        return table
    return replace(table, values=table.values[data.rows])


def uncertainty(
    posterior: Any,
    estimate: Any = None,
    *,
    X: Any = None,
    columns: Columns = None,
    ax: Axes | None = None,
) -> Axes:
    """The rows by cluster, each the larger the likelier it is to belong to another.

    ``X`` is needed with bare draws. The default columns are the two that tell the clusters
    apart best.
    """
    (draws, names, labels), table = draws_and_estimate(posterior, estimate), rows_of(posterior, X)
    if len(table.values) != draws.n_rows:
        raise ValueError(f"X has {len(table.values):,} rows, and the draws {draws.n_rows:,}")
    plane = _plane(table, labels, columns)
    doubt = 1 - modelled_membership(posterior, estimate)[np.arange(len(labels)), labels]
    noun = _noun(posterior if estimate is None else estimate)
    ax, shown = style.axes_or_new(ax), rows_to_show(labels, 10_000)
    scatter_clusters(ax, plane.values, shown, growth=0.35 + 10 * doubt)
    if len(names) <= LONGEST_LEGEND:
        ax.legend(handles=cluster_key(names), title=noun, frameon=False, loc=(1.01, 0.3))
    else:
        write_names(ax, plane.values, shown, names)
    name_axes(ax, plane)
    ax.set_title(f"Larger points are likelier to belong to another {noun}", size="medium")
    return ax


def _noun(estimate: Any) -> str:
    return "group" if groups_behind(estimate) else "cluster"


def _grid(ax: Any, n_rows: int, n_columns: int, side: float, **sharing: Any) -> Any:
    if ax is None:
        size = (side * n_columns + 0.8, side * n_rows + 0.3)
        _, ax = plt.subplots(n_rows, n_columns, figsize=size, squeeze=False, **sharing)
    elif np.size(ax) != n_rows * n_columns:
        raise ValueError(f"ax must hold {n_rows * n_columns} axes; it holds {np.size(ax)}")
    return np.reshape(ax, (n_rows, n_columns))


def pairs(
    X: Any, estimate: Any = None, *, columns: Columns = None, log: bool = False, ax: Any = None
) -> Any:
    """Every pair of columns, with stacked histograms on the diagonal. Returns the square of axes.

    A result may be given alone. Of more than six columns, the default is the six that tell the
    clusters apart best. With ``log``, amounts with a long tail are on a log scale that has a 0.
    """
    if estimate is None:
        X, estimate = None, X
    table = rows_of(estimate, X)
    source = X if isinstance(X, PreparedTable) else None
    labels = source.to_used_rows(estimate) if source else on_used_rows(estimate, estimate)
    names, labels = cluster_numbers(labels, len(table.values))
    picked = pick_columns(table, labels, columns, 6)
    table = table.select(picked)
    size, shown = len(table.columns), rows_to_show(labels, 3000)
    axes = _grid(ax, size, size, max(1.6, 4.5 / size), layout="constrained")
    units = [_log_unit(column) if log else None for column in table.values.T]
    for (i, j), panel in np.ndenumerate(axes):
        if j > i:
            panel.set_axis_off()
            continue
        style.axes_or_new(panel).locator_params(nbins=4)
        if i == j:
            _stacked_histogram(panel, table.values[:, j], labels, units[j])
        else:
            panel.sharex(axes[j, j])
            if j:
                panel.sharey(axes[i, 0])
            scatter_clusters(panel, table.values[:, [j, i]], shown, panels=size * (size - 1) // 2)
        if unit := units[j]:
            _log_axis(panel, "x", table.values[:, j], unit)
        if (unit := units[i]) and i != j:
            _log_axis(panel, "y", table.values[:, i], unit)
        name_axes(panel, table.select([j] if i == j else [j, i]))
        if table.levels and table.levels[j]:
            panel.tick_params("x", labelrotation=90)
        panel.tick_params(labelbottom=i == size - 1, labelleft=j == 0, labelsize="small")
        panel.set_xlabel(panel.get_xlabel() if i == size - 1 else "")
        panel.set_ylabel(panel.get_ylabel() if j == 0 else "")
    key = cluster_key(names[:40])
    place = {"ncols": -(-len(key) // 10), "columnspacing": 0.3, "handletextpad": 0}
    legend = axes[0, -1].legend(handles=key, title=_noun(estimate), frameon=False, loc=1, **place)
    legend.set_in_layout(False)
    return axes


def _log_unit(values: Floats) -> float | None:
    """Where asinh(x / unit) turns from linear to logarithmic; None if there is no long tail."""
    positive = values[values > 0]
    if (values < 0).any() or not len(positive) or positive.max() < _LONG_TAIL * np.median(positive):
        return None
    return float(10 ** np.floor(np.log10(np.quantile(positive, 0.05))))


def _log_axis(ax: Axes, which: str, values: Floats, unit: float) -> None:
    getattr(ax, f"set_{which}scale")("asinh", linear_width=unit)
    powers = unit * 10.0 ** np.arange(1, np.log10(np.nanmax(values) / unit) + 1e-9)
    ticks = [0 if np.nanmin(values) < unit else unit, *powers]
    axis = getattr(ax, f"{which}axis")
    axis.set_major_locator(FixedLocator(ticks[:: max(2, -(-len(ticks) // 3))]))
    thousands = EngFormatter(sep="")
    axis.set(
        major_formatter=lambda x, _: thousands(x) if x >= 1 else f"{x:g}",
        minor_locator=NullLocator(),
    )


def bin_edges(values: Floats, about: int) -> Floats:
    """Bins that each span the same whole number of recording steps, and so make no false spikes."""
    step, seen = recording_step(values), values[~np.isnan(values)]
    if not step:
        return np.histogram_bin_edges(seen, about)
    width = step * np.ceil(np.ptp(seen) / about / step)
    return np.asarray(
        seen.min() - step / 2 + width * np.arange((np.ptp(seen) + step / 2) // width + 2)
    )


def _stacked_histogram(ax: Axes, values: Floats, labels: Ints, unit: float | None) -> None:
    seen, count = ~np.isnan(values), int(np.clip(len(values) ** 0.5, 10, 50))
    edges = bin_edges(values, count)
    if unit:  # Even on the log scale, but still between recorded values.
        edges = unit * np.sinh(np.histogram_bin_edges(np.arcsinh(values[seen] / unit), count))
        edges[[0, -1]] *= 1 - 1e-9, 1 + 1e-9
        if step := recording_step(values):
            start = values[seen].min() - step / 2
            edges = np.unique(start + step * np.append(0, np.ceil((edges - start) / step)))
    below = np.zeros(len(edges))
    for cluster, rows in enumerate(rows_by_cluster(labels)):
        top = below + np.append(np.histogram(values[rows[seen[rows]]], edges)[0], 0)
        ax.fill_between(edges, below, top, step="post", color=style.cluster_colour(cluster), lw=0)
        below = top
    ax.set(yticks=[], ylim=(0, None))


def estimates(comparison: Any, *, X: Any = None, columns: Columns = None, ax: Any = None) -> Any:
    """Clusterings side by side, with matching clusters in one colour. Returns the axes.

    ``comparison`` is a result of ``mm.compare_estimates``, or a dict of names and clusterings,
    with ``X`` if none is a result. The colours follow the one named "VI", or else the first.
    """
    named = comparison.estimates if isinstance(comparison, Comparison) else comparison
    if not isinstance(named, Mapping) or not named:
        raise ValueError("pass a result of mm.compare_estimates, or a dict of clusterings")
    source = next((each for each in (comparison, *named.values()) if data_of(each)), None)
    table = rows_of(source, X)
    named = {name: on_used_rows(source, each) for name, each in named.items()}
    _, reference = cluster_numbers(named.get("VI", next(iter(named.values()))), len(table.values))
    plane = _plane(table, reference, columns)
    axes = _grid(ax, 1, len(named), 3.0, sharex=True, sharey=True, layout="constrained")[0]
    for panel, (name, estimate) in zip(axes, named.items(), strict=True):
        labels = aligned_labels(estimate, reference)
        scatter_clusters(style.axes_or_new(panel), plane.values, rows_to_show(labels, 5000))
        panel.set_title(f"{style.literal(name)}, K = {len(np.unique(labels))}", size="medium")
        name_axes(panel, plane)
        panel.label_outer()
    return axes
