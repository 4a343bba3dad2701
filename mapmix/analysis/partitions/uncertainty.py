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
from mapmix.analysis.partitions.label_kernels import count_together, sum_over_draws
from mapmix.analysis.partitions.losses import Loss, partition_distance
from mapmix.analysis.partitions.point_estimates import point_estimate
from mapmix.arrays import Floats, Ints
from mapmix.compiled.lanes import WIDTH, aligned_zeros
from mapmix.data.table import as_labels

LARGEST_SIMILARITY = 10_000  # rows; their matrix takes 800 MB
_ROUNDING = 1e-12


def similarity(posterior: Any, rows: Any = None) -> Floats:
    """The probability that each pair of rows shares a cluster, for at most 10,000 rows.

    ``rows`` picks some of them, by position or by a mask.

    >>> similarity([[0, 0, 1], [0, 1, 1]])
    array([[1. , 0.5, 0. ],
           [0.5, 1. , 0.5],
           [0. , 0.5, 1. ]])
    """
    draws = as_draws(posterior)
    try:
        codes = draws.codes if rows is None else draws.codes[np.arange(draws.n_rows)[rows].ravel()]
    except IndexError as error:
        raise ValueError(f"rows must pick among the {draws.n_rows:,} rows: {error}") from None
    if len(codes) > LARGEST_SIMILARITY:
        raise ValueError(
            f"the similarity matrix of {len(codes):,} rows would take {8e-9 * len(codes) ** 2:.1f} "
            f"GB; the limit is {LARGEST_SIMILARITY:,} rows. Pick some with rows=, or use "
            "mm.membership or mm.point_estimate, which need no such matrix"
        )
    together = np.empty((len(codes), len(codes)))
    count_together(codes, together)
    together /= draws.n_draws
    return together


def n_clusters_posterior(posterior: Any, min_size: int = 1) -> pd.Series:
    """The probability of each number of clusters, counting those of ``min_size`` rows or more.

    >>> n_clusters_posterior([[0, 0, 1], [0, 1, 1], [0, 1, 2], [0, 1, 0]]).to_dict()
    {2: 0.75, 3: 0.25}
    """
    if not min_size >= 1:
        raise ValueError(f"min_size must be at least 1; got {min_size!r}")
    check_has_draws(posterior)
    if min_size == 1 and np.ndim(getattr(posterior, "n_clusters", 0)) == 2:
        n_clusters = np.ravel(posterior.n_clusters)  # kept for every draw, stored or not
    else:
        draws = as_draws(posterior)
        n_clusters = draws.sum_by_draw(np.where(draws.cell_sizes >= min_size, 1.0, 0.0)).astype(
            np.int64
        )
    fewest, most = int(n_clusters.min()), int(n_clusters.max())
    index = pd.RangeIndex(fewest, most + 1, name="clusters")
    return pd.Series(np.bincount(n_clusters)[fewest:] / len(n_clusters), index, name="probability")


def chosen_estimate(draws: Draws, estimate: Any) -> tuple[Any, Ints]:
    """``cluster_numbers`` of the estimate, which by default is the one that minimises VI."""
    return cluster_numbers(point_estimate(draws) if estimate is None else estimate, draws.n_rows)


def match_cells(draws: Draws, labels: Ints) -> Floats:
    """(cell, cluster): 1 for the cluster that holds most of the cell's rows. Ties share the 1."""
    overlaps = np.column_stack([draws.overlap(rows) for rows in rows_by_cluster(labels)])
    most = overlaps == overlaps.max(axis=1, keepdims=True)
    return np.asarray(most / most.sum(axis=1, keepdims=True))


def membership(posterior: Any, estimate: Any = None) -> Floats:
    """Each row's probability of each cluster of an estimate (by default the VI estimate).

    Every cluster of every draw stands for the cluster of the estimate that holds most of its rows,
    so label switching has no effect. The result is (row, cluster), with the clusters in the sorted
    order of their labels, and each row sums to one.

    >>> membership([[0, 0, 0, 1, 1], [7, 7, 3, 3, 3]], [0, 0, 0, 1, 1])[:, 0]
    array([1. , 1. , 0.5, 0. , 0. ])
    """
    draws = as_draws(posterior)
    matches = match_cells(draws, chosen_estimate(draws, estimate)[1])
    probabilities = np.empty((draws.n_rows, matches.shape[1]))
    by_cell, by_row = aligned_zeros(draws.n_cells), aligned_zeros(draws.n_rows)
    for first in range(0, matches.shape[1], WIDTH):
        some = matches[:, first : first + WIDTH]
        by_cell[:, : some.shape[1]] = some
        sum_over_draws(draws.codes, draws.first_cell, by_cell, by_row)
        probabilities[:, first : first + WIDTH] = by_row[:, : some.shape[1]] / draws.n_draws
    return probabilities


@dataclass(frozen=True, eq=False)
class Bound:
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
        return partition_distance(self.centre, estimate, self.loss) <= self.radius + _ROUNDING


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
    name = str(getattr(estimate, "loss", "vi")) if loss is None else loss
    centre = as_labels(point_estimate(draws, name) if estimate is None else estimate, draws.n_rows)
    distances = Loss.named(name, draws.n_rows).to_draws(draws, centre)
    radius = float(np.sort(distances)[int(np.ceil(level * draws.n_draws * (1 - _ROUNDING))) - 1])
    inside = np.flatnonzero(distances <= radius + _ROUNDING)
    n_clusters = draws.n_clusters[inside]

    def farthest(among: Ints) -> Bound:
        draw = among[distances[among].argmax()]
        return Bound(draws.partition(draw), int(draws.n_clusters[draw]), float(distances[draw]))

    upper = farthest(inside[n_clusters == n_clusters.min()])
    lower = farthest(inside[n_clusters == n_clusters.max()])
    return CredibleBall(centre, name, level, radius, upper, lower, farthest(inside), distances)
