"""Pictures of the separability theorem."""

from collections.abc import Callable
from dataclasses import replace
from itertools import combinations
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array

from mapmix.analysis.plots import style
from mapmix.analysis.plots.rows import (
    LONGEST_LEGEND,
    cluster_key,
    rows_to_show,
    scatter_clusters,
    write_names,
)
from mapmix.analysis.separability.results import Separability
from mapmix.analysis.separability.separation import separability
from mapmix.arrays import Bools, Floats, Ints, Seed
from mapmix.inference.results import data_of
from mapmix.models.algebra import cluster_rows
from mapmix.models.arguments import whole_number
from mapmix.models.component import Component
from mapmix.models.geometry import Quadratic
from mapmix.models.mixture import Mixture
from mapmix.seeds import generator

PairScores = Callable[[int, int, Quadratic], Floats]
_TINT = 0.1
_MOST_POINTS = 30_000


def clusters(
    X: Any,
    labels: Any = None,
    model: Mixture | Component | None = None,
    *,
    simplest: bool | None = None,
    max_pairs: int = 12,
    ax: Axes | None = None,
) -> Axes:
    """The clusters and what separates them.

    One column shows the cuts, and two the separating curves. With more, a projected boundary would
    mislead, so each of the ``max_pairs`` tightest pairs has its separating score along an axis.
    Rings mark the rows that prove a pair not separable.

    The arguments are those of ``mm.separability``. Any result may be given alone.
    With ``simplest``, each boundary is the one in the separability table. Without, it
    is the Bayesian discriminant wherever that separates the pair: those curves meet neatly, so they
    are the default for more than three clusters in two columns.
    """
    if isinstance(X, Separability):
        found = X
    elif labels is not None:
        found = separability(X, labels, model)
    elif (data := data_of(X)) is not None:
        found = separability(data, X, model)
    else:
        raise ValueError("labels must be given, unless X is a result")
    found = replace(found, labels=found.data.to_used_rows(found))
    width, title = len(found.data.columns), _title(found)
    if width > 2 or not _acts_on_the_columns(found):
        ax = _scores(found, whole_number("max_pairs", max_pairs), ax)
    else:
        if simplest is None:
            simplest = width == 1 or len(found.names) <= 3
        ax = (_cuts if width == 1 else _curves)(found, simplest, ax)
        title += "" if simplest else "\nshown with the model's own discriminants"
    ax.set_title(title, loc="left", fontsize="medium")
    return ax


def separability_kinds(*, seed: Seed = 0, ax: Any = None) -> Any:
    """Clusters that lines separate, that need conics, and that no conic separates.

    ``ax`` is three axes, and is returned. After Figure 1 of "A note on the geometry of the MAP
    partition", on simulated rows.
    """
    if ax is None:
        _, ax = plt.subplots(1, 3, figsize=(10.5, 3.7), layout="constrained")
    rng, labels = generator(seed), np.repeat([0, 1, 2], 70)
    along, across = rng.uniform(-1, 1, (2, len(labels)))
    discs = np.sqrt(np.abs(across)) * np.exp(1j * np.pi * along)
    blobs = discs + 1.55 * np.exp(2j * np.pi * (labels + 0.75) / 3)
    arcs = (2 + 0.25 * across) * np.exp(1j * (0.85 * np.pi * along + np.pi))
    nested = np.choose(labels, [0.9 * discs, arcs, 0.6 * discs + 3])
    turns = 0.75 + 0.5 * np.tile(np.linspace(-1, 1, 70), 3)
    spirals = (1.5 * turns + 0.08 * across) * np.exp(2j * np.pi * (turns + labels / 3))
    titles = ("linearly separable", "quadratically, not linearly", "not quadratically separable")
    for panel, points, title in zip(ax, (blobs, nested, spirals), titles, strict=True):
        clusters(np.column_stack([points.real, points.imag]), labels, ax=panel)
        panel.set_title(title, loc="left", fontsize="medium")
        panel.set(xlabel="", ylabel="", xticks=[], yticks=[], aspect="equal")
        panel.spines[:].set_visible(False)
        panel.get_legend().remove()
    return ax


def _acts_on_the_columns(found: Separability) -> bool:
    """If not, as with categories, the space between the rows has no meaning."""
    values = found.data.values
    return not found.data.levels and np.array_equal(found.model.component.features(values), values)


def _title(found: Separability) -> str:
    if not found.pairs:
        return "one cluster"
    if found.separable:
        families = [family.name for family in found.model.component.curvatures()]
        needed = max(families.index(pair.family or "") for pair in found.pairs)
        return f"{len(found.names)} clusters, separable by {families[needed]} boundaries"
    failed = sum(pair.separable is found.separable for pair in found.pairs)
    verdict = "undecided" if found.separable is None else "not separable"
    which = f"; {failed} of {len(found.pairs)} pairs" if len(found.pairs) > 1 else ","
    return f"{len(found.names)} clusters{which} {verdict}"


def _discriminants(found: Separability) -> list[Quadratic]:
    """g_c(x) = log size + E[log likelihood of x | the rows of c], as in Bayesian LDA and QDA."""
    rules = []
    for rows in cluster_rows(found.data.values, found.labels):
        rule = found.model.component.expected_log_likelihood(rows)
        rules.append(replace(rule, constant=rule.constant + np.log(len(rows))))
    return rules


def _pair_scores(found: Separability, grid: Floats, simplest: bool) -> PairScores:
    """From a pair and its simplest separating function to the scores to draw on the grid."""
    if simplest:
        return lambda a, b, function: function(grid)
    rules = _discriminants(found)
    heights = [rule(grid) for rule in rules]
    blocks = cluster_rows(found.data.values, found.labels)
    on_rows = ([rule(block) for rule in rules] for block in blocks)
    wins = [[(scores[a] > other).all() for other in scores] for a, scores in enumerate(on_rows)]

    def scores(a: int, b: int, function: Quadratic) -> Floats:
        return heights[a] - heights[b] if wins[a][b] and wins[b][a] else function(grid)

    return scores


def _padded(values: Floats, n_points: int) -> Floats:
    low, high = values.min(), values.max()
    pad = 0.05 * ((high - low) or abs(low) or 1.0)
    return np.linspace(low - pad, high + pad, n_points)


def _territories(
    found: Separability, grid: Floats, simplest: bool
) -> tuple[Floats, list[tuple[Floats, Bools]]]:
    """The tint of each point of a grid, and the borders as (scores, where to draw their zero).

    A cluster's territory is where it loses to no other. A pair's boundary is drawn only along the
    territory of one of them, since elsewhere it parts nothing.
    """
    score = _pair_scores(found, grid, simplest)
    positions = zip(combinations(range(len(found.names)), 2), found.pairs, strict=True)
    pairs = [(a, b, pair.function) for (a, b), pair in positions if pair.function is not None]
    defeats = np.zeros((len(found.names), len(grid)), dtype=np.int16)
    for a, b, function in pairs:
        scores = score(a, b, function)
        defeats[a] += ~(scores > 0)
        defeats[b] += ~(scores <= 0)
    borders = []
    for a, b, function in pairs:
        scores = score(a, b, function)
        above = scores > 0
        drawn = (defeats[a] == ~above) | (defeats[b] == above)
        if (drawn & above).any() and (drawn & ~above).any():
            borders.append((scores, drawn))
    tints = to_rgba_array([style.cluster_colour(k) for k in range(len(found.names))])
    colours = tints[defeats.argmin(axis=0)]
    colours[:, 3] = _TINT * (defeats.min(axis=0) == 0) * bool(found.pairs and found.separable)
    return colours, borders


def _curves(found: Separability, simplest: bool, ax: Axes | None) -> Axes:
    ax, points = style.axes_or_new(ax, (6.4, 5.0)), found.data.values
    side = int(np.clip(12_000 / len(found.names), 60, 500))
    x, y = (_padded(column, side) for column in points.T)
    colours, borders = _territories(
        found, np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2), simplest
    )
    extent = (x[0], x[-1], y[0], y[-1])
    ax.imshow(colours.reshape(side, side, 4), extent=extent, origin="lower", aspect="auto")
    shown = rows_to_show(found.labels, _MOST_POINTS)
    scatter_clusters(ax, points, shown)
    for scores, drawn in borders:
        heights = np.ma.masked_array(scores, ~drawn).reshape(side, side)
        ax.contour(x, y, heights, [0], colors=style.INK, linewidths=0.9)
    _ring(ax, points[_witness_rows(found)])
    if len(found.names) > LONGEST_LEGEND:
        write_names(ax, points, shown, found.names)
    else:
        handles = cluster_key(found.names)
        names = [style.literal(name) for name in found.names]
        ax.legend(handles, names, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    first, second = map(style.literal, found.data.columns)
    ax.set(xlim=extent[:2], ylim=extent[2:], xlabel=first, ylabel=second)
    _mark_recorded_values(found, [ax.xaxis, ax.yaxis])
    return ax


def _cuts(found: Separability, simplest: bool, ax: Axes | None) -> Axes:
    n_clusters, values = len(found.names), found.data.values[:, 0]
    ax = style.axes_or_new(ax, (6.4, min(1.6 + 0.35 * n_clusters, 7.0)))
    # Rows are on the grid too, so that no cluster falls between two of its points.
    shown = rows_to_show(found.labels, _MOST_POINTS)
    edges = [[rows.min(), rows.max()] for rows in cluster_rows(values, found.labels)]
    x = np.union1d(_padded(values, 2000), edges)
    colours, borders = _territories(found, x[:, None], simplest)
    starts = np.flatnonzero(np.append(True, np.diff(colours, axis=0).any(axis=1)))
    for start, end in zip(starts, np.append(starts[1:], len(x) - 1), strict=True):
        ax.axvspan(x[start], x[end], facecolor=tuple(colours[start]), linewidth=0)
    heights = found.labels + np.random.default_rng(0).uniform(-0.3, 0.3, len(values))
    points = np.column_stack([values, heights])
    scatter_clusters(ax, points, shown)
    for scores, drawn in borders:
        for k in np.flatnonzero(np.diff(scores > 0) & (drawn[:-1] | drawn[1:])):
            cut = x[k] + (x[k + 1] - x[k]) * scores[k] / (scores[k] - scores[k + 1])
            ax.axvline(cut, color=style.INK, linewidth=0.9)
    _ring(ax, points[_witness_rows(found)])
    named = range(0, n_clusters, 1 + n_clusters // 40)
    ax.set_yticks(named, [style.literal(found.names[k]) for k in named])
    ax.set(xlim=(x[0], x[-1]), ylim=(n_clusters - 0.4, -0.6), ylabel="cluster")
    ax.set_xlabel(style.literal(found.data.columns[0]))
    _mark_recorded_values(found, [ax.xaxis])
    return ax


def _mark_recorded_values(found: Separability, axes: list[Any]) -> None:
    """Boundaries are quadrics on the working scale, so that is drawn, with the user's numbers."""
    treatments = found.data.rescaling
    for axis, each in zip(axes, treatments.modelled if treatments else (), strict=False):
        if not each.is_plain:
            low, high = axis.get_view_interval()
            spaced = each.scale.recorded(np.linspace(low, high, 9)[1:-1])
            marks = np.unique([float(f"{value:.3g}") for value in spaced])
            axis.set_ticks(each.scale.working(marks, 0.5)[0], [f"{mark:g}" for mark in marks])


def _scores(found: Separability, max_pairs: int, ax: Axes | None) -> Axes:
    pairs, rules = found.tightest(max_pairs), [] if found.separable else _discriminants(found)
    ax = style.axes_or_new(ax, (7.2, 1.6 + 0.4 * len(pairs)))
    members = cluster_rows(np.arange(len(found.labels)), found.labels)
    row_numbers = found.data.rows
    rng, rows_a_strip = np.random.default_rng(0), _MOST_POINTS // 20
    look = style.point_style(6 * min(len(found.labels), rows_a_strip))
    for line, pair in enumerate(pairs):
        a, b = map(found.names.index, pair.clusters)
        features = (found.model.component.features(found.data.values[members[k]]) for k in (a, b))
        scores = list(map(pair.function or rules[a] - rules[b], features))
        unit = abs(scores[0].mean() - scores[1].mean()) or 1.0
        for side, cluster in enumerate((a, b)):
            # The first cluster is on the left, as its name is.
            points = np.column_stack(
                [-scores[side] / unit, line + rng.uniform(-0.28, 0.28, len(scores[side]))]
            )
            ends = [points[:, 0].argmin(), points[:, 0].argmax()]
            shown = np.union1d(rng.permutation(len(points))[:rows_a_strip], ends)
            # Once colours repeat, a pair could share one.
            colour = style.cluster_colour(cluster if len(found.names) <= LONGEST_LEGEND else side)
            ax.scatter(points[shown, 0], points[shown, 1], color=colour, **look)
            if pair.witness is not None and len(pair.witness.rows[side]) <= 20:
                _ring(
                    ax,
                    points[np.searchsorted(row_numbers[members[cluster]], pair.witness.rows[side])],
                )
        if pair.separable:
            ax.vlines(0, line - 0.42, line + 0.42, color=style.INK, linewidth=0.9)
        note = pair.verdict + ("" if pair.margin is None else f", margin {pair.margin:.2g}")
        ax.text(1.01, line, note, transform=ax.get_yaxis_transform(), va="center", size="small")
    names = [style.literal("{} | {}".format(*pair.clusters)) for pair in pairs]
    ax.set_yticks(range(len(pairs)), names)
    some = f"the {len(pairs)} tightest pairs" if len(pairs) < len(found.pairs) else "pair"
    ax.set(ylim=(max(len(pairs), 1) - 0.4, -0.6), ylabel=some)
    ax.set_xlabel("separating score, in distances between the pair's mean scores")
    return ax


def _witness_rows(found: Separability) -> Ints:
    """Of the first pair that has a witness; more would hide the picture."""
    witnesses = [pair.witness for pair in found.pairs if pair.witness is not None]
    rows = [row for witness in witnesses[:1] for side in witness.rows for row in side]
    return np.searchsorted(found.data.rows, rows)


def _ring(ax: Axes, points: Floats) -> None:
    if len(points):
        ax.scatter(
            points[:, 0],
            points[:, 1],
            s=70,
            facecolors="none",
            edgecolors=style.INK,
            linewidths=0.9,
        )
