"""The tree of groups."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import NullFormatter

from mapmix.analysis.groups.result import Groups, find_groups, groups_behind
from mapmix.analysis.plots.style import INK, axes_or_new, cluster_colour
from mapmix.arrays import Bools

_GREY = "#999999"
_MOST_BRANCHES = 40


def tree(result: Any, *, further: int = 3, ax: Axes | None = None) -> Axes:
    """The tree of groups. A split is placed by the contact of its sides, and shows its support.

    The reported groups are coloured. The ``further`` likeliest splits inside them are dotted.
    """
    groups = groups_behind(result) or find_groups(result)
    found, inside = groups.tree, groups.tree.pieces >= 0
    counts = found.members @ np.bincount(found.pieces[inside])
    owners = groups.piece_groups[: found.n_pieces]
    is_whole = [np.ptp(owners[pieces]) == 0 for pieces in found.members]

    # From the root: the splits between groups, and then the best supported ones within them.
    root = 2 * found.n_pieces - 2
    tips, places = [root], {root: 0.0}
    for _ in range(min(groups.n_clusters + further, _MOST_BRANCHES, found.n_pieces) - 1):
        splits = [node - found.n_pieces for node in tips if node >= found.n_pieces]
        split = min(
            splits, key=lambda s: (is_whole[s + found.n_pieces], -found.support[s], found.leak[s])
        )
        node, pair = split + found.n_pieces, found.children[split].tolist()
        places[node] = max(places[node], found.leak[split])
        places |= dict.fromkeys(pair, 1.25 * places[node])
        tips[(at := tips.index(node)) : at + 1] = sorted(pair, key=lambda n: -counts[n])

    ax = axes_or_new(ax, (6.5, 1.3 + 0.27 * len(tips)))
    left, right = (places[root] or 0.01) / 1.6, max(1.0, 1.6 * max(places.values()))
    points = {node: (right, float(height)) for height, node in enumerate(tips)}
    colours = [cluster_colour(owners[each][0]) for each in found.members]
    for node in sorted(places.keys() - set(tips)):
        split, x = node - found.n_pieces, places[node]
        y = float(np.mean([points[child][1] for child in found.children[split]]))
        for child in found.children[split]:
            end, height = points[child]
            colour, dashes = colours[child] if is_whole[child] else _GREY, ":" * int(is_whole[node])
            ax.plot([x, x, end], [y, height, height], dashes or "-", color=colour)
        points[node] = x, y
        ax.annotate(
            f"{found.support[split]:.0%}", (x, y), (3, 0), textcoords="offset points",
            va="center", size="small", color=INK, bbox={"color": "white", "pad": 0},
        )  # fmt: skip
    x, y = points[root]
    ax.plot([left, x], [y, y], color=colours[root] if is_whole[root] else _GREY)

    names = [_name(groups, found.members[node]) for node in tips]
    ax.set(xscale="log", xlim=(left, right), ylim=(len(tips) - 0.5, -0.5))
    ax.set_yticks(range(len(tips)), names, size="small")
    ax.tick_params(axis="y", length=0, labelleft=False, labelright=True)
    ax.xaxis.set(major_formatter=lambda x, _: f"{100 * x:g}%", minor_formatter=NullFormatter())
    ax.spines["left"].set_visible(False)
    ax.set_xlabel("contact between the two sides, as a share of the smaller")
    ax.set_title("Support for each split", size="medium")
    return ax


def _name(groups: Groups, pieces: Bools) -> str:
    """A branch may be one group, part of one, or several."""
    rows, owners = np.append(pieces, False)[groups.tree.pieces], groups.piece_groups[groups.pieces]
    own = np.unique(owners[rows]).tolist()
    if len(own) > 1:
        return f"groups {', '.join(map(str, own))}" if len(own) <= 4 else f"{len(own)} groups"
    is_part = (~rows & (owners == own[0]) & (groups.pieces >= 0)).any()
    counted = rows if is_part else groups.labels == own[0]
    size = counted.sum()
    if subset := groups.data.subset:  # Each of its rows stands for several.
        weights = subset.weights[groups.data.rows]
        own_weight = (weights if is_part else subset.weights)[counted].sum()
        size = round(own_weight / weights.sum() * subset.census.sizes.sum())
    return f"{'part of ' * bool(is_part)}group {own[0]} ({size:,})"
