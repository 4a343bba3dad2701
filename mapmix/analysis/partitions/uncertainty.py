"""How far a posterior over partitions spreads. Nothing here depends on the draws' label values."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from mapmix.analysis.partitions.draws import (
    Draws,
    as_draws,
    check_has_draws,
    cluster_numbers,
    rows_by_cluster,
)
from mapmix.analysis.partitions.enumeration import ExactPosterior
from mapmix.analysis.partitions.label_kernels import count_together, sum_over_draws
from mapmix.analysis.partitions.losses import Loss, partition_distance
from mapmix.analysis.partitions.point_estimates import PointEstimate, point_estimate
from mapmix.analysis.rows import on_all_rows, on_used_rows
from mapmix.arrays import Floats, Ints
from mapmix.compiled.lanes import WIDTH, aligned_zeros
from mapmix.data.labels import NO_CLUSTER, Labelled, as_labels, cluster_names
from mapmix.inference.mcmc.posterior import HoldsPosterior, Posterior, draws_behind
from mapmix.inference.results import result_of

LARGEST_SIMILARITY = 10_000  # rows; their matrix takes 800 MB
_ROUNDING = 1e-12


def similarity(posterior: Any, rows: Any = None) -> Floats:
    """The probability that each pair of rows shares a cluster, for at most 10,000 rows.

    ``rows`` picks some of them, by position or by a mask. A row that was not modelled has NaN.

    >>> similarity([[0, 0, 1], [0, 1, 1]])
    array([[1. , 0.5, 0. ],
           [0.5, 1. , 0.5],
           [0. , 0.5, 1. ]])
    """
    if isinstance(posterior, ExactPosterior):
        picked = _picked(np.arange(posterior.partitions.shape[1]), rows)
        return posterior.similarity()[np.ix_(picked, picked)]
    draws = as_draws(posterior)
    picked = _picked(on_all_rows(posterior, np.arange(draws.n_rows), -1), rows)
    if (n_rows := len(picked)) > LARGEST_SIMILARITY:
        raise ValueError(
            f"the similarity matrix of {n_rows:,} rows would take {8e-9 * n_rows**2:.1f} "
            f"GB; the limit is {LARGEST_SIMILARITY:,} rows. Pick some with rows=, or use "
            "mm.membership or mm.point_estimate, which need no such matrix"
        )
    together = np.empty((n_rows, n_rows))
    count_together(draws.codes[picked], together)
    together /= draws.n_draws
    together[picked < 0] = together[:, picked < 0] = np.nan
    return together


def _picked(places: Ints, rows: Any) -> Ints:
    try:
        return places if rows is None else np.ravel(places[rows])
    except IndexError as error:
        raise ValueError(f"rows must pick among the {len(places):,} rows: {error}") from None


def n_clusters_posterior(posterior: Any, min_size: int = 1) -> pd.Series:
    """The probability of each number of clusters, counting those of ``min_size`` rows or more.

    >>> n_clusters_posterior([[0, 0, 1], [0, 1, 1], [0, 1, 2], [0, 1, 0]]).to_dict()
    {2: 0.75, 3: 0.25}
    """
    if not min_size >= 1:
        raise ValueError(f"min_size must be at least 1; got {min_size!r}")
    check_has_draws(posterior := draws_behind(posterior))
    if min_size == 1 and isinstance(posterior, ExactPosterior):
        return posterior.n_clusters_posterior()
    if min_size == 1 and isinstance(posterior, Posterior):
        n_clusters = np.ravel(posterior.n_clusters)  # kept for every draw, stored or not
    else:
        draws = as_draws(posterior)
        n_clusters = draws.sum_by_draw(np.where(draws.cell_sizes >= min_size, 1.0, 0.0)).astype(
            np.int64
        )
    fewest, most = int(n_clusters.min()), int(n_clusters.max())
    index = pd.RangeIndex(fewest, most + 1, name="clusters")
    return pd.Series(np.bincount(n_clusters)[fewest:] / len(n_clusters), index, name="probability")


def draws_and_estimate(posterior: Any, estimate: Any) -> tuple[Draws, Any, Ints]:
    """The draws, and an estimate's ``cluster_numbers``, both over the modelled rows.

    By default the estimate is the result's own labels if it has any, and otherwise minimises VI.
    """
    draws = as_draws(posterior)
    if estimate is None:
        has_labels = isinstance(result_of(posterior), HoldsPosterior)
        estimate = posterior if has_labels else point_estimate(draws)
    return draws, *cluster_numbers(on_used_rows(posterior, estimate), draws.n_rows)


def match_cells(draws: Draws, labels: Ints) -> Floats:
    """(cell, cluster): 1 for the cluster that holds most of the cell's rows. Ties share the 1."""
    overlaps = np.column_stack([draws.overlap(rows) for rows in rows_by_cluster(labels)])
    most = overlaps == overlaps.max(axis=1, keepdims=True)
    return np.asarray(most / most.sum(axis=1, keepdims=True))


def membership(posterior: Any, estimate: Any = None) -> Floats:
    """Each row's probability of each cluster of an estimate (by default the result's, or VI's).

    Every cluster of every draw stands for the cluster of the estimate that holds most of its rows,
    so label switching has no effect. The result is (row, cluster), with the clusters in the sorted
    order of their labels, and each row sums to one. A row that was not modelled has NaN.

    >>> membership([[0, 0, 0, 1, 1], [7, 7, 3, 3, 3]], [0, 0, 0, 1, 1])[:, 0]
    array([1. , 1. , 0.5, 0. , 0. ])
    """
    return on_all_rows(posterior, modelled_membership(posterior, estimate))


def modelled_membership(posterior: Any, estimate: Any) -> Floats:
    """``membership`` of the modelled rows. A result with probabilities of its own gives those."""
    if estimate is None and isinstance(result := result_of(posterior), HoldsPosterior):
        rows = on_used_rows(result, np.arange(len(result.probabilities)))
        return np.asarray(result.probabilities[rows])
    draws, _, labels = draws_and_estimate(posterior, estimate)
    matches = match_cells(draws, labels)
    probabilities = np.empty((draws.n_rows, matches.shape[1]))
    by_cell, by_row = aligned_zeros(draws.n_cells), aligned_zeros(draws.n_rows)
    for first in range(0, matches.shape[1], WIDTH):
        some = matches[:, first : first + WIDTH]
        by_cell[:, : some.shape[1]] = some
        sum_over_draws(draws.codes, draws.first_cell, by_cell, by_row)
        probabilities[:, first : first + WIDTH] = by_row[:, : some.shape[1]] / draws.n_draws
    return probabilities


@dataclass(frozen=True, eq=False)
class Bound(Labelled):
    """A draw at the edge of a credible ball, and its distance from the centre."""

    labels: Ints = field(repr=False)
    n_clusters: int
    distance: float


@dataclass(frozen=True, eq=False)
class CredibleBall:
    """The smallest ball around ``centre`` that holds at least ``level`` of the draws.

    Among the draws inside it, ``horizontal`` is the farthest from the centre, ``upper`` the
    farthest of those with the fewest clusters, and ``lower`` the farthest of those with the most.
    """

    centre: Ints = field(repr=False)
    loss: str
    level: float
    radius: float
    upper: Bound
    lower: Bound
    horizontal: Bound
    distances: Floats = field(repr=False)  # from the centre to each draw

    def contains(self, estimate: Any) -> bool:
        names, used = cluster_names(estimate), self.centre != NO_CLUSTER
        names = names[used] if names.shape == used.shape else names
        return partition_distance(self.centre[used], names, self.loss) <= self.radius + _ROUNDING


def check_level(level: float | None) -> None:
    if level is None or not 0 < level <= 1:
        raise ValueError(f"level must be above 0 and at most 1, such as 0.95; got {level!r}")


def central_interval(samples: Floats, level: float) -> Floats:
    """The lower and upper ends, from samples along the first axis."""
    return np.asarray(np.quantile(samples, [(1 - level) / 2, (1 + level) / 2], axis=0))


def credible_ball(
    posterior: Any, estimate: Any = None, *, level: float = 0.95, loss: str | None = None
) -> CredibleBall:
    """The credible ball of Wade & Ghahramani (2018) around an estimate, with its bounds.

    ``loss`` defaults to the one that the estimate minimises, or else to "vi". ``estimate``
    defaults to the point estimate under that loss.

    >>> ball = credible_ball([[0, 0, 1, 1]] * 8 + [[0, 0, 1, 2], [0, 0, 0, 0]], level=0.9)
    >>> ball.radius, ball.lower.labels, ball.contains([0, 0, 0, 0])
    (0.5, array([0, 0, 1, 2]), False)
    """
    check_level(level)
    draws = as_draws(posterior)
    name = loss or (estimate.loss if isinstance(estimate, PointEstimate) else "vi")
    estimate = point_estimate(draws, name) if estimate is None else estimate
    centre = as_labels(on_used_rows(posterior, estimate), draws.n_rows)
    distances = Loss.named(name, draws.n_rows).to_draws(draws, centre)
    radius = float(np.sort(distances)[int(np.ceil(level * draws.n_draws * (1 - _ROUNDING))) - 1])
    inside = np.flatnonzero(distances <= radius + _ROUNDING)
    n_clusters = draws.n_clusters[inside]

    def farthest(among: Ints) -> Bound:
        draw = among[distances[among].argmax()]
        labels = on_all_rows(posterior, draws.partition(draw), NO_CLUSTER)
        return Bound(labels, int(draws.n_clusters[draw]), float(distances[draw]))

    upper = farthest(inside[n_clusters == n_clusters.min()])
    lower = farthest(inside[n_clusters == n_clusters.max()])
    centre = on_all_rows(posterior, centre, NO_CLUSTER)
    return CredibleBall(centre, name, level, radius, upper, lower, farthest(inside), distances)
