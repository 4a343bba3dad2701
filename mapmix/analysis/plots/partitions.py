"""Pictures of a posterior over partitions that need no data."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.ticker import MaxNLocator

from mapmix.analysis.partitions import uncertainty
from mapmix.analysis.partitions.draws import evenly_spaced
from mapmix.analysis.plots.style import INK, axes_or_new, cluster_colour, literal
from mapmix.arrays import Floats, Ints
from mapmix.inference.mcmc.posterior import Posterior, draws_behind
from mapmix.models.mixture import OF_PRIOR


def n_clusters(posterior: Any, *, ax: Axes | None = None) -> Axes:
    """The posterior of the number of clusters and, if the model is known, its prior."""
    found = uncertainty.n_clusters_posterior(posterior)
    ax = axes_or_new(ax)
    ax.bar(found.index, found.to_numpy(), color=cluster_colour(0), label="posterior")
    posterior = draws_behind(posterior)
    # A prior whose own parameters were sampled in PyMC is known only at their posterior values.
    if isinstance(posterior, Posterior) and not any(OF_PRIOR in name for name in posterior.latent):
        prior = posterior.model.partition_prior.n_clusters_pmf(posterior.labels.shape[-1])
        # The prior's bulk is shown too, unless it lies so far out as to squash the posterior.
        bulk = int(np.searchsorted(np.cumsum(prior), 0.99))
        last = max(found.index[-1] + 1, min(bulk, 4 * found.index[-1] + 10))
        shown = prior[1 : last + 1]
        ax.plot(np.arange(1, len(shown) + 1), shown, ".-", color=INK, linewidth=1, label="prior")
        ax.legend(frameon=False)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set(xlabel="number of clusters", ylabel="probability")
    return ax


def _ordered_rows(labels: Ints, probabilities: Floats, at_most: int) -> Ints:
    """Rows evenly spread through the order: by cluster, then from sure to doubtful."""
    own = probabilities[np.arange(len(labels)), labels]
    return np.lexsort((-own, labels))[evenly_spaced(len(labels), at_most)]


def _name_clusters(ax: Axes, names: Any, ordered_labels: Ints) -> Ints:
    """Put the name under each run of rows that has room for it; return where the runs start."""
    clusters, starts, sizes = np.unique(ordered_labels, return_index=True, return_counts=True)
    roomy = sizes >= len(ordered_labels) / 45
    ax.set_xticks((starts + sizes / 2)[roomy], [literal(name) for name in names[clusters[roomy]]])
    ax.tick_params(axis="x", length=0, labelsize="x-small" if roomy.sum() > 12 else "medium")
    return starts


def _rows_title(shown: int, total: int) -> str:
    return ("rows" if shown == total else f"{shown:,} of {total:,} rows") + ", by cluster"


def similarity(
    posterior: Any, estimate: Any = None, *, max_rows: int = 600, ax: Axes | None = None
) -> Axes:
    """The similarity matrix, ordered by the clusters of an estimate (see ``mm.membership``)."""
    draws, names, labels = uncertainty.draws_and_estimate(posterior, estimate)
    rows = _ordered_rows(labels, uncertainty.membership(draws, labels), max_rows)
    ax, size = axes_or_new(ax, (5.6, 4.6)), len(rows)
    matrix = uncertainty.similarity(draws, rows)
    image = ax.imshow(matrix, cmap="Greys", vmin=0, vmax=1, extent=(0, size, size, 0))
    ax.figure.colorbar(image, ax=ax, label="probability of sharing a cluster", shrink=0.85)
    strip = to_rgba_array([cluster_colour(cluster) for cluster in labels[rows]])
    gap, edge = 0.008 * size, 0.04 * size
    ax.imshow(strip[None], extent=(0, size, size + edge, size + gap), interpolation="nearest")
    ax.imshow(strip[:, None], extent=(-edge, -gap, size, 0), interpolation="nearest")
    _name_clusters(ax, names, labels[rows])
    ax.set(xlim=(-edge, size), ylim=(size + edge, 0), yticks=[])
    ax.set_xlabel(_rows_title(size, draws.n_rows))
    ax.spines[:].set_visible(False)
    return ax


def membership(
    posterior: Any, estimate: Any = None, *, max_rows: int = 1000, ax: Axes | None = None
) -> Axes:
    """A bar for each row, shared among the clusters in proportion to its probabilities."""
    draws, names, labels = uncertainty.draws_and_estimate(posterior, estimate)
    probabilities = uncertainty.modelled_membership(posterior, estimate)
    rows = _ordered_rows(labels, probabilities, max_rows)
    shares = probabilities[rows]
    # A row's own cluster goes at the foot of its bar, so that the doubt is what shows on top.
    is_own = labels[rows, None] == np.arange(len(names))
    tops = np.where(is_own, 0, np.cumsum(shares * ~is_own, axis=1)) + shares[is_own][:, None]
    ax, edges = axes_or_new(ax, (7.0, 3.0)), np.arange(len(rows) + 1)
    for cluster in np.flatnonzero(shares.any(axis=0)).tolist():
        top, share = (np.append(each[:, cluster], 0) for each in (tops, shares))
        ax.fill_between(edges, top - share, top, step="post", color=cluster_colour(cluster), lw=0)
    ax.vlines(_name_clusters(ax, names, labels[rows])[1:], 0, 1, color=INK, linewidth=0.6)
    ax.set(xlim=(0, len(rows)), ylim=(0, 1), ylabel="probability of each cluster")
    ax.set_xlabel(_rows_title(len(rows), draws.n_rows))
    return ax
