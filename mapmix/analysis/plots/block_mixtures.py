"""Pictures of a block-diagonal mixture. Each takes the fitted estimator or its ``result_``."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator

from mapmix.analysis.plots import rows, style
from mapmix.data.table import Table
from mapmix.inference.em.result import BlockMixtureFit
from mapmix.inference.results import result_of
from mapmix.models.covariance_structure import MODELS, UNIVARIATE_MODELS

MOST_NAMES = 40  # along an axis
GREY = "#BBBBBB"


def _result(fit: Any) -> BlockMixtureFit:
    result = result_of(fit)
    if not isinstance(result, BlockMixtureFit):
        raise ValueError("this plot needs a fitted BlockGaussianMixture, or its result_")
    return result


def _name_columns(axis: Any, fit: BlockMixtureFit, order: list[int], **look: Any) -> None:
    step = -(-len(order) // MOST_NAMES) or 1
    names = [style.literal(fit.columns[j]) for j in order[::step]]
    axis.set_ticks(range(0, len(order), step), names, size="small", **look)


def bic(fit: Any, *, ax: Axes | None = None) -> Axes:
    """BIC (or ICL, if that chose the model) against the number of components, a line a model.

    The five best one-block models are named; "blocks" is the best partition found at each number.
    """
    result, ax = _result(fit), style.axes_or_new(ax)
    table = result.table().query("status in ('fitted', 'stopped early')")
    curves = table.pivot_table(result.criterion, "n_components", "model", aggfunc="max")
    leaders = [model for model in table["model"].unique() if model != "blocks"][:5]
    for model in ("blocks", *MODELS, *UNIVARIATE_MODELS):
        if model in curves:
            look: dict[str, Any] = {"color": GREY, "linewidth": 0.8, "zorder": 1}
            if model == "blocks":
                look = {"color": style.INK, "label": model, "linewidth": 2.2}
            elif model in leaders:
                look = {"color": style.cluster_colour(leaders.index(model)), "label": model}
            ax.plot(curves[model].dropna(), marker="o", markersize=3, **look)
    chosen = getattr(result, result.criterion)
    ring = {"s": 130, "facecolors": "none", "edgecolors": style.INK, "zorder": 3}
    ax.scatter(result.n_clusters, chosen, label="chosen", **ring)  # type: ignore[arg-type]
    lowest = curves.max(axis=1).min()
    if len(curves) > 1 and lowest < chosen:  # Hopeless models would flatten the curves that matter.
        ax.set_ylim(lowest - 0.1 * (chosen - lowest), chosen + 0.1 * (chosen - lowest))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set(xlabel="components", ylabel=f"{result.criterion.upper()} (larger is better)")
    ax.legend(frameon=False, loc=(1.01, 0.3))
    return ax


def variable_tree(fit: Any, *, ax: Axes | None = None) -> Axes:
    """The hierarchical search: groups of columns in the order merged, and each merge's gain.

    Coloured branches are the blocks chosen; the grey merges beyond them were declined.
    """
    result = _result(fit)
    if not len(result.merges):
        raise ValueError('there is a tree only with blocks="search" and two or more columns')
    size = len(result.columns)
    leaves = {j: [j] for j in range(size)}
    for step, (left, right) in enumerate(result.merges.tolist()):
        leaves[size + step] = leaves[left] + leaves[right]
    order = leaves[max(leaves)]
    ax = style.axes_or_new(ax, (6.5, 1.6 + 0.22 * min(len(order), MOST_NAMES)))
    places = {column: (0.0, float(height)) for height, column in enumerate(order)}
    for step, (left, right) in enumerate(result.merges.tolist()):
        (x_left, y_left), (x_right, y_right) = places[left], places[right]
        x, y = places[size + step] = max(x_left, x_right) + 1, (y_left + y_right) / 2
        blocks = set(result.block_of_column[leaves[size + step]].tolist())
        colour = style.cluster_colour(min(blocks)) if len(blocks) == 1 else GREY
        ax.plot([x_left, x, x, x_right], [y_left, y_left, y_right, y_right], color=colour)
        gain = result.merge_gains[step]
        if len(order) <= MOST_NAMES and abs(gain) < 1e50:  # Otherwise no model could be fitted.
            place = {"xytext": (2, 2), "textcoords": "offset points", "size": "x-small"}
            ax.annotate(f"{gain:+.0f}", (x, y), **place)  # type: ignore[arg-type]
    _name_columns(ax.yaxis, result, order)
    ax.set(xticks=[], xlim=(0, 1.08 * places[max(leaves)][0]), ylim=(len(order) - 0.5, -0.5))
    ax.spines[["left", "bottom"]].set_visible(False)
    ax.set_title("BIC gained by each merge", size="medium")
    return ax


def block_pattern(fit: Any, cluster: int | None = None, *, ax: Axes | None = None) -> Axes:
    """Correlations within one cluster, or averaged over all, with each fitted block outlined."""
    result = _result(fit)
    order = [column for block in result.structure for column in block.columns]
    if not order:
        raise ValueError("no column varies, so there are no blocks")
    if cluster is not None and cluster not in range(result.n_clusters):
        raise ValueError(f"cluster must be from 0 to {result.n_clusters - 1}, not {cluster!r}")
    covariances = result.covariances[:, order][:, :, order]
    scale = np.sqrt(np.einsum("kjj->kj", covariances))
    shares = result.weights if cluster is None else np.eye(result.n_clusters)[cluster]
    correlation = np.tensordot(shares, covariances / scale[:, :, None] / scale[:, None], axes=1)
    ax = style.axes_or_new(ax, (6.4, 5.4))
    image = ax.imshow(correlation, cmap="RdBu_r", vmin=-1, vmax=1)
    where = "clusters" if cluster is None else f"cluster {cluster}"
    ax.figure.colorbar(image, ax=ax, shrink=0.7, label=f"correlation within {where}")
    corner = -0.5
    for columns, model in result.structure:
        side = len(columns)
        ax.add_patch(Rectangle((corner, corner), side, side, fill=False, color=style.INK))
        if len(order) <= MOST_NAMES or side > len(order) / 10:
            right = corner + side  # The name goes just above the block's right-hand corner.
            ax.text(right, corner, model, ha="right", va="bottom", size="x-small")
        corner += side
    _name_columns(ax.xaxis, result, order, rotation=45, ha="right", rotation_mode="anchor")
    _name_columns(ax.yaxis, result, order)
    return ax


def ellipses(
    fit: Any,
    X: Any = None,
    *,
    columns: rows.Columns = None,
    level: float = 0.9,
    ax: Axes | None = None,
) -> Axes:
    """The rows by cluster, and the ellipse that holds ``level`` of each component.

    The default rows are those fitted, and the default columns the two modelled ones that tell the
    clusters apart best. One column gets a histogram under the components' densities.
    """
    if not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1, not {level!r}")
    result = _result(fit)
    table = result.data.match(rows.rows_of(result, None) if X is None else X)
    labels = result.predict(table)
    # The fit's parameters and the user's positions count the columns that were set aside too.
    values = np.zeros((np.sum(labels >= 0), len(result.columns)))
    values[:, result.fitted.positions], labels = table.values[labels >= 0], labels[labels >= 0]
    numbers = np.unique(labels, return_inverse=True)[1]
    picked = rows.pick_columns(Table(values, result.columns), numbers, columns, 2)
    if columns is None:
        picked = [j for j in picked if j in result.fitted.positions] or [result.fitted.positions[0]]
    elif not set(picked) <= set(result.fitted.positions):
        raise ValueError(f"columns must be among those modelled, {list(table.columns)}")
    if len(picked) > 2:
        raise ValueError("this plot shows one or two columns; mm.plots.pairs shows more")
    ax = style.axes_or_new(ax)
    if len(picked) == 1:
        _densities(ax, result, values[:, picked[0]], picked[0])
    else:
        angles = np.linspace(0, 2 * np.pi, 200)
        circle = np.sqrt(-2 * np.log1p(-level)) * np.array([np.cos(angles), np.sin(angles)])
        for k, (mean, covariance) in enumerate(zip(result.means, result.covariances, strict=True)):
            look = style.point_style(len(values))
            x, y = values[labels == k][:, picked].T
            ax.scatter(x, y, color=style.cluster_colour(k), marker=style.cluster_marker(k), **look)
            variances, axes = np.linalg.eigh(np.nan_to_num(covariance[np.ix_(picked, picked)]))
            outline = mean[picked, None] + axes * np.sqrt(np.abs(variances)) @ circle
            ax.plot(*outline, color=style.cluster_colour(k), label=str(k))
        ax.set_ylabel(style.literal(result.columns[picked[1]]))
    ax.set_xlabel(style.literal(result.columns[picked[0]]))
    if 0 < len(ax.get_legend_handles_labels()[0]) <= rows.LONGEST_LEGEND:
        ax.legend(title="cluster", frameon=False, loc=(1.01, 0.3))
    return ax


def _densities(ax: Axes, fit: BlockMixtureFit, values: Any, column: int) -> None:
    _, edges, _ = ax.hist(values[~np.isnan(values)], bins=40, density=True, color=GREY)
    grid = np.linspace(edges[0], edges[-1], 500)
    for k, variance in enumerate(fit.covariances[:, column, column]):
        if variance > 0:
            height = fit.weights[k] / np.sqrt(2 * np.pi * variance)
            curve = height * np.exp(-((grid - fit.means[k, column]) ** 2) / (2 * variance))
            ax.plot(grid, curve, color=style.cluster_colour(k), label=str(k))
    ax.set_ylabel("density")
