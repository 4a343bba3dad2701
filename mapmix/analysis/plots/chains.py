"""Whether the chains agree, judged by quantities that label switching cannot affect."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from mapmix.analysis.partitions.draws import as_draws, evenly_spaced, label_array
from mapmix.analysis.plots.style import INK, axes_or_new, cluster_colour
from mapmix.arrays import Floats
from mapmix.inference.mcmc.posterior import Posterior, draws_behind

_TITLES = {"log_joint": "log joint", "n_clusters": "number of clusters"}


def _by_chain(posterior: Any, quantity: str | None) -> tuple[Floats, str]:
    """Values of shape (chain, draw), and their title."""
    has_chains = isinstance(posterior := draws_behind(posterior), Posterior)
    if quantity is None:
        quantity = "log_joint" if has_chains else "n_clusters"
    if quantity not in _TITLES:
        raise ValueError(f'quantity must be "log_joint" or "n_clusters", not {quantity!r}')
    if has_chains:
        values = posterior.log_joint if quantity == "log_joint" else posterior.n_clusters
    elif quantity == "n_clusters":
        labels = label_array(posterior)
        values = as_draws(labels).n_clusters.reshape(labels.shape[:2])
    else:
        raise ValueError('bare draws of labels have no log joint; use quantity="n_clusters"')
    if np.ndim(values) != 2 or np.size(values) == 0:
        raise ValueError("there are no chains to plot: pass a posterior that has draws")
    return np.asarray(values, dtype=float), _TITLES[quantity]


def trace(posterior: Any, quantity: str | None = None, *, ax: Axes | None = None) -> Axes:
    """A line for each chain of "log_joint" (the default, where known) or "n_clusters"."""
    values, title = _by_chain(posterior, quantity)
    ax = axes_or_new(ax, (7.0, 3.0))
    shown = evenly_spaced(values.shape[1], 4000)
    width = 0.6 if len(shown) > 500 else 1.2
    for chain, line in enumerate(values):
        style: dict[str, Any] = {"color": cluster_colour(chain), "label": f"chain {chain}"}
        ax.plot(shown, line[shown], linewidth=width, alpha=0.75, **style)
    if (values == np.round(values)).all():
        ax.yaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    if 1 < len(values) <= 8:
        legend = ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize="small")
        for handle in legend.get_lines():
            handle.set_linewidth(2)
    ax.set(xlabel="draw", ylabel=title)
    ax.margins(x=0)
    return ax


def ranks(posterior: Any, quantity: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Each chain's histogram of ranks among all draws. They are level where the chains agree.

    Ties are broken at random, or a whole-numbered quantity would never look level.
    """
    values, title = _by_chain(posterior, quantity)
    order = np.lexsort((np.random.default_rng(0).random(values.size), values.ravel()))
    rank = np.argsort(order).reshape(values.shape)
    edges = np.linspace(0, values.size, min(20, values.shape[1]) + 1)
    counts = np.array([np.histogram(each, edges)[0] for each in rank])
    heights = 0.85 * counts / counts.max()
    ax = axes_or_new(ax, (7.0, 3.0))
    for chain, height in enumerate(heights):
        ax.stairs(chain + height, edges, baseline=chain, fill=True, color=cluster_colour(chain))
        ax.axhline(chain + height.mean(), color=INK, linestyle="--", linewidth=0.7)
    ax.set_yticks(np.arange(len(values)) + 0.4, [str(chain) for chain in range(len(values))])
    ax.set(xlabel=f"rank of the {title}", ylabel="chain", xlim=(0, values.size))
    return ax
