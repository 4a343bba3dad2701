"""What all plots share: one look for each cluster, and users' text drawn as text."""

from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes

# Okabe & Ito's palette without its yellow and black, then four of Paul Tol's muted colours.
COLOURS = (
    "#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9",
    "#D55E00", "#332288", "#999933", "#882255", "#777777",
)  # fmt: skip
MARKERS = "o^sDvP*"
INK = "#222222"


def cluster_colour(cluster: int) -> str:
    return COLOURS[cluster % len(COLOURS)]


def cluster_marker(cluster: int) -> str:
    """A new marker each time the colours run out."""
    return MARKERS[cluster // len(COLOURS) % len(MARKERS)]


def point_style(n_rows: int, panels: int = 1) -> dict[str, Any]:
    """Scatter settings that stay legible, and keep files small, as rows multiply."""
    size = min(22.0, max(1.0, 300 / max(n_rows, 1) ** 0.5))
    as_bitmap = n_rows > 2000 or n_rows * panels > 10_000
    return {"s": size, "linewidths": 0, "alpha": 0.85, "rasterized": as_bitmap}


def literal(text: object) -> str:
    """Text that matplotlib will not read as mathematics."""
    return str(text).replace("$", r"\$")


def axes_or_new(ax: Axes | None, size: tuple[float, float] = (6.0, 4.2)) -> Axes:
    if ax is None:
        _, ax = plt.subplots(figsize=size, layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def short(name: str, most: int) -> str:
    """Long names often differ only at their ends, so the middle goes."""
    return name if len(name) <= most else f"{name[: most // 2]}…{name[1 - (most + 1) // 2 :]}"
