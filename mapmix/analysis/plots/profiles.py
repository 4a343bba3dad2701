"""The profile plot of latent class analysis."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from mapmix.analysis.plots import style
from mapmix.analysis.plots.rows import LONGEST_LEGEND, cluster_key
from mapmix.analysis.profiles import profile as profiles
from mapmix.analysis.profiles.variables import SHARE
from mapmix.analysis.profiles.wording import item_name, share_of_rows

_MOST_COLUMNS, _MOST_ITEMS = 30, 40
_LONGEST_NAME = 32


def profile(result: Any, frame: Any = None, *, ax: Any = None) -> Any:
    """A line for each group through its means or medians, and another through its shares.

    ``result`` is a Profile, or what ``mm.profile`` takes. Numbers are in standard deviations from
    the whole table's value, unless all columns have one range, as ratings do. Returns the axes: one
    for numbers and one for shares, where there are any. The first ten groups are drawn.
    """
    found = result
    if not isinstance(found, profiles.Profile):
        found = profiles.profile(result, frame, most=_MOST_COLUMNS)
    n_groups = min(len(found.sizes), LONGEST_LEGEND)
    table = found.table[found.table.group < n_groups]
    panels = [_telling(own, n_groups) for _, own in table.groupby(table.statistic == SHARE)]
    if not panels:
        raise ValueError("no column varies, so there is no profile to draw")
    if ax is None:
        heights = [len(own) / n_groups * (0.19 + 0.015 * n_groups) + 0.3 for own in panels]
        size = (6.5, sum(heights) + 0.55 * len(panels) + 0.3 * -(-n_groups // 4) + 0.2)
        _, ax = plt.subplots(len(panels), figsize=size, height_ratios=heights, layout="constrained")
    axes = np.ravel(ax)
    if len(axes) != len(panels):
        raise ValueError(f"ax must hold {len(panels)} axes; it holds {len(axes)}")
    for panel, own in zip(axes, panels, strict=True):
        _draw(style.axes_or_new(panel), own, n_groups)
    shares = found.sizes.share[:n_groups]
    n_lines = -(-n_groups // 4)
    axes[0].legend(
        handles=cluster_key([f"{k} ({share_of_rows(share)})" for k, share in shares.items()]),
        loc="lower center", bbox_to_anchor=(0.5, 1), ncols=-(-n_groups // n_lines),
        frameon=False, fontsize="small", columnspacing=0.6, handletextpad=0,
    )  # fmt: skip
    return axes


def _telling(lines: pd.DataFrame, n_groups: int) -> pd.DataFrame:
    """Without the first of two levels, which mirrors the second, and the weakest of too many."""
    items = lines[::n_groups]
    by_column = items.groupby("column", sort=False)
    mirrors = (by_column["level"].transform("size") == 2) & (by_column.cumcount() == 0)
    strengths = np.nan_to_num(lines.contrast.abs()).reshape(-1, n_groups).max(axis=1)
    strongest = np.argsort(np.argsort(np.where(mirrors, 1, -strengths), kind="stable"))
    return lines[np.repeat(~mirrors.to_numpy() & (strongest < _MOST_ITEMS), n_groups)]


def _draw(ax: Axes, lines: pd.DataFrame, n_groups: int) -> None:
    values, items = lines[["estimate", "lower", "upper"]], lines[::n_groups]
    if (lines.statistic == SHARE).all():
        ax.set(xlim=(-0.03, 1.03), xlabel="share of the group")
        ax.xaxis.set_major_formatter(PercentFormatter(1, 0))
    elif lines.least.nunique() == lines.most.nunique() == 1:
        ax.set_xlabel("the group's average")
    else:
        values = values.sub(lines.overall, axis=0).div(lines.sd.replace(0, 1), axis=0)
        ax.axvline(0, color="#999999", linewidth=0.8)
        ax.set_xlabel("standard deviations from the whole table")
    for group in range(n_groups):
        estimate, lower, upper = values[group::n_groups].to_numpy().T
        places = np.arange(len(items)) + 0.5 * ((group + 0.5) / n_groups - 0.5)
        colour = style.cluster_colour(group)
        ax.plot(estimate, places, color=colour, linewidth=0.9, alpha=0.55)
        ax.hlines(places, lower, upper, color=colour, linewidth=1.6)
        ax.plot(estimate, places, "o", color=colour, markersize=4)
    names = [style.short(item_name(item), _LONGEST_NAME) for item in items.itertuples()]
    ax.set_yticks(range(len(items)), map(style.literal, names), size="small")
    ax.set_ylim(len(items) - 0.5, -0.5)
    ax.grid(axis="y", color="#eeeeee")
