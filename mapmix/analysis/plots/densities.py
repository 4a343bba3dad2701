"""The posterior predictive density over the data."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from mapmix.analysis.partitions.draws import evenly_spaced
from mapmix.analysis.plots.rows import Columns, bin_edges, name_axes, pick_columns
from mapmix.analysis.plots.style import INK, axes_or_new, cluster_colour, point_style
from mapmix.analysis.predictive.fitted import Fit, as_fit
from mapmix.analysis.predictive.prediction import predictive_density
from mapmix.arrays import Floats
from mapmix.data.table import Table
from mapmix.data.treatments.scales import CurvedScale, PiledScale, RankedScale, Scale

_GREY, _DRAWS = "#C8C8C8", 300
_LEGEND: dict[str, Any] = {"frameon": False, "fontsize": "small", "ncols": 3, "loc": "lower right"}


def density(
    posterior: Any, columns: Columns = None, *, level: float = 0.95, ax: Axes | None = None
) -> Axes:
    """One column's predictive density and credible band, or the contours of two columns.

    The default is the column that tells the clusters apart best. The contours enclose 50%, 80%
    and 95% of the predictive probability within the picture.
    """
    fit = as_fit(posterior)
    data = fit.posterior.data
    picked = pick_columns(data, data.to_used_rows(posterior), columns, 1)
    if len(picked) > 2:
        raise ValueError("this plot shows one or two columns")
    ax = axes_or_new(ax)
    if len(picked) == 1:
        _draw_curve(ax, fit, picked[0], level)
    else:
        _draw_contours(ax, fit, picked)
    name_axes(ax, data.select(picked))
    if remote := int((~np.isnan(fit.observed[:, picked[0]])).sum()) - len(_seen(fit, picked[0])):
        ax.set_xlabel(f"{ax.get_xlabel()} ({remote:,} remote not shown)")
    return ax


def _with_gaps(fit: Fit, columns: list[int], values: Floats) -> Table:
    rows = np.full((len(values), len(fit.columns)), np.nan)
    rows[:, columns] = values.reshape(len(values), -1)
    return Table(rows, fit.columns, fit.posterior.data.levels)


def _seen(fit: Fit, column: int) -> Floats:
    """The column's values, without those so remote that they would flatten the picture."""
    values = fit.observed[:, column]
    low, high = np.nanquantile(values, [0.02, 0.98], method="nearest")
    reach = 3 * (high - low) or np.inf
    return np.asarray(values[(values >= low - reach) & (values <= high + reach)])


def _supports(fit: Fit, column: int, values: Floats) -> bool:
    try:
        fit.posterior.model.for_table(_with_gaps(fit, [column], values))
    except ValueError:
        return False
    return True


def _scale(fit: Fit, column: int) -> Scale:
    treatments = fit.posterior.data.rescaling
    return treatments.modelled[column].scale if treatments else CurvedScale()


def _grid(fit: Fit, column: int, size: int) -> tuple[Floats, bool]:
    """Values of a column that the family allows, and whether they are discrete."""
    values = np.unique(_seen(fit, column))
    low, high = values[[0, -1]]
    scale = _scale(fit, column)
    if isinstance(scale, RankedScale):
        return values, True
    if isinstance(scale, PiledScale):  # A pile has a probability, which no curve can show.
        low, high = (
            values[~np.isin(values, scale.limits)][[0, -1]] if len(values) > 3 else (low, high)
        )
    if str(scale):
        return np.linspace(low, high, size), False
    for margin in (0.08 * (high - low) or 1.0, 0.0):
        grid = np.linspace(low - margin, high + margin, size)
        if high + margin > low and _supports(fit, column, grid + (grid[1] - grid[0]) / np.pi):
            return grid, False
    whole = np.unique(np.linspace(low, high, size).round())
    return (whole if _supports(fit, column, whole) else values), True


def _draw_curve(ax: Axes, fit: Fit, column: int, level: float) -> None:
    grid, discrete = _grid(fit, column, 400)
    rows, values, blue = _with_gaps(fit, [column], grid), _seen(fit, column), cluster_colour(0)
    found: Any = predictive_density(
        fit.posterior, rows, level=level, draws=fit.affordable(None, _DRAWS)
    )
    band = f"{100 * level:g}% band"
    if discrete:
        seen, counts = np.unique(values, return_counts=True)
        ax.bar(seen, counts / len(values), color=_GREY, label="data")
        ax.plot(grid, found.density, "o", markersize=3, color=blue, label="predictive")
        ax.vlines(grid, found.lower, found.upper, color=blue, alpha=0.6, label=band)
    else:
        piled = np.isin(
            values, scale.limits if isinstance(scale := _scale(fit, column), PiledScale) else ()
        )
        bins = bin_edges(values[~piled], int(np.clip(2 * len(values) ** 0.5, 10, 120)))
        heights = np.histogram(values[~piled], bins)[0] / np.diff(bins) / len(values)
        name = (
            f"data, less {piled.mean():.0%} {str(scale).split(',')[0]}" if piled.any() else "data"
        )
        ax.stairs(heights, bins, fill=True, color=_GREY, label=name)
        ax.plot(grid, found.density, color=blue, label="predictive")
        ax.fill_between(grid, found.lower, found.upper, color=blue, alpha=0.3, lw=0, label=band)
    ax.set_ylabel("probability" if discrete else "density")
    ax.legend(bbox_to_anchor=(1, 1), **_LEGEND)


def _draw_contours(ax: Axes, fit: Fit, columns: list[int]) -> None:
    x, y = np.meshgrid(*(_grid(fit, column, 80)[0] for column in columns))
    rows = _with_gaps(fit, columns, np.column_stack([x.ravel(), y.ravel()]))
    heights = predictive_density(fit.posterior, rows, level=None, draws=100).density
    descending = np.sort(heights)[::-1]
    enclosed = np.cumsum(descending) / descending.sum()
    shown = fit.observed[evenly_spaced(fit.n_rows, 10_000)][:, columns]
    ax.scatter(shown[:, 0], shown[:, 1], color="#999999", **point_style(len(shown)))
    key = []
    for share, dashes in ((0.5, "solid"), (0.8, "dashed"), (0.95, "dotted")):
        height = descending[np.searchsorted(enclosed, share)]
        look: dict[str, Any] = {"colors": INK, "linewidths": 1, "linestyles": dashes}
        lines = ax.contour(x, y, heights.reshape(x.shape), [height], **look)
        key += lines.legend_elements()[0]
    ax.legend(key, ["50%", "80%", "95% of new rows"], bbox_to_anchor=(1, 1), **_LEGEND)
    ax.set(xlim=(x.min(), x.max()), ylim=(y.min(), y.max()))
