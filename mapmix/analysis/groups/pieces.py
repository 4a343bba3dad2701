"""Pieces: blocks of rows that most draws keep together. Groups are built from them.

If a cluster of n_c rows holds a_c rows of one set and b_c of another, a draw lets the sets share

    sum over its clusters of a_c b_c / n_c

rows: the number that would cross if every row took the place of a random one of its own cluster.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from mapmix.arrays import Bools, Floats, Ints
from mapmix.models.algebra import cluster_rows

BACKGROUND = -1  # in place of a piece's number
# A large set touches everything, and would swallow its neighbours: so divide by this power of size.
HANDICAP = 0.3
_FEWEST_ROWS = 5  # fewer are strays, however far from the rest
_LEAST_SPARSE_SHARE = 0.005  # a long tail throws off ever more clumps as the rows multiply
# In interquartile ranges of log density, each of at least 1. Of a Gaussian's rows in two columns,
# 8% are beyond the first fence and 1% beyond the second.
_SPARSE, _FAR_OUT = 1.0, 3.0
_WIDER = 1.0  # the log of how much more room than a typical piece a diffuse one takes
_TOUCHING = 0.02  # of a piece's rows


@dataclass(frozen=True, eq=False)
class Overlaps:
    """How the clusters of some draws, numbered through all of them, fall across the pieces."""

    counts: Floats  # (piece, cluster)
    cluster_sizes: Floats  # (cluster,), with any background rows
    first_cluster: Ints  # (draw,)

    @classmethod
    def of(cls, pieces: Ints, draws: NDArray[Any]) -> Overlaps:
        tables = [cross_table(pieces + 1, labels) for labels in draws]
        counts = np.hstack(tables).astype(float)
        first = np.cumsum([0] + [table.shape[1] for table in tables[:-1]])
        return cls(counts[1:], np.maximum(counts.sum(axis=0), 1), first)

    @cached_property
    def mean_shared(self) -> Floats:
        """(piece, piece): the rows that they share in an average draw."""
        counts = csr_array(self.counts)
        total = (counts * (1 / self.cluster_sizes)) @ counts.T
        return np.asarray(total.toarray() / len(self.first_cluster))

    @property
    def mean_clusters(self) -> float:
        return len(self.cluster_sizes) / len(self.first_cluster)

    def shared(self, first: Floats, second: Floats) -> Floats:
        """(draw,): the rows shared by two sets, given their counts in each cluster."""
        return self._by_draw(first * second / self.cluster_sizes)

    def clusters_needed(self, counts: Floats) -> float:
        """A set's effective number of clusters, 1 / sum(share^2), in an average draw."""
        return float(np.mean(self._by_draw(counts) ** 2 / self._by_draw(counts**2)))

    def _by_draw(self, by_cluster: Floats) -> Floats:
        return np.asarray(np.add.reduceat(by_cluster, self.first_cluster))


def cross_table(first: Ints, second: NDArray[Any], width: int | None = None) -> Ints:
    """The number of rows with each pair of labels."""
    width = width or int(second.max()) + 1
    cells = np.bincount(first * width + second, minlength=(first.max() + 1) * width)
    return cells.reshape(-1, width)


def find_pieces(
    draws: NDArray[Any], start: Ints, points: Floats, log_density: Floats
) -> tuple[Ints, Bools]:
    """Each row's piece, or ``BACKGROUND``; and which rows are outliers."""
    pieces = _renumbered(start)
    for _ in range(2):
        pieces = _moved_to_their_companions(pieces, draws)
    lower, upper = np.quantile(log_density, [0.25, 0.75])
    depth = (lower - log_density) / max(upper - lower, 1)
    background = _background(pieces, draws, points, log_density, depth)[pieces]
    alone = np.mean([np.bincount(labels)[labels] < fewest_rows(len(labels)) for labels in draws], 0)
    # A tiny piece may be no more than a few rows on which two draws happen to differ.
    in_a_scatter = background & (np.bincount(pieces)[pieces] >= _FEWEST_ROWS)
    outliers = (in_a_scatter | (alone > 0.5)) & (depth > _SPARSE) | background & (depth > _FAR_OUT)
    pieces[~background] = _renumbered(pieces[~background])
    return np.where(background, BACKGROUND, pieces), outliers


def telling_rows(pieces: Ints, complete: Bools) -> Bools:
    """(row,): those on which the pieces are compared. They are the complete ones, if most are.

    A row that lacks the cell which parts two groups moves between them, and is no bridge.
    """
    has_enough = np.bincount(pieces + 1, complete)[pieces + 1] >= _FEWEST_ROWS
    return np.asarray(complete | ~has_enough | (complete.mean() < 0.5))


def fewest_rows(n_rows: int) -> int:
    """Of a group. A tiny table has no rows to spare."""
    return min(_FEWEST_ROWS, n_rows // 10)


def _renumbered(labels: Ints) -> Ints:
    return np.asarray(np.unique(labels, return_inverse=True)[1], dtype=np.int64)


def _moved_to_their_companions(pieces: Ints, draws: NDArray[Any]) -> Ints:
    """Every row joins the piece that makes up most of its clusters, over the draws."""
    overlaps = Overlaps.of(pieces, draws)
    clusters = (draws.T + overlaps.first_cluster).ravel()
    belongs = csr_array((np.ones(draws.size), clusters, np.arange(0, draws.size + 1, len(draws))))
    votes = belongs @ (overlaps.counts / overlaps.cluster_sizes).T
    return _renumbered((votes / np.bincount(pieces) ** HANDICAP).argmax(axis=1))


def _background(
    pieces: Ints, draws: NDArray[Any], points: Floats, log_density: Floats, depth: Floats
) -> Bools:
    """(piece,): a few strays, or a thin scatter that surrounds the others or runs into them."""
    sizes = np.bincount(pieces)
    heights, depths = np.transpose(
        [np.median(own, axis=0) for own in cluster_rows(np.c_[log_density, depth], pieces)]
    )
    room = np.log(sizes) - heights  # rows over density is volume
    sparse = depths > _SPARSE
    diffuse = sparse & (room > np.median(room[pieces]) + _WIDER)
    found = (sizes < fewest_rows(len(pieces))) | sparse & (
        sizes < _LEAST_SPARSE_SHARE * len(pieces)
    )
    for k in np.flatnonzero(diffuse & ~found):
        found[k] = _surrounds(points[pieces == k], points[~diffuse[pieces]])
    shared = Overlaps.of(pieces, draws).mean_shared
    while (more := diffuse & ~found & (shared @ (found | ~diffuse) > _TOUCHING * sizes)).any():
        found |= more
    # What holds most of the rows is no background.
    return found if sizes @ found < len(pieces) / 2 else np.zeros(len(sizes), bool)


def _surrounds(scatter: Floats, others: Floats) -> bool:
    """Whether the others are nearer its centre than its own rows are, and off it in no column.

    In several columns, noise can lie all around the groups and share no row with them.
    """
    spread = np.maximum(scatter.var(axis=0), 1e-12)
    squares = ((others - scatter.mean(axis=0)) ** 2).mean(axis=0) / spread
    return bool(squares.mean() < 1 and squares.max() < 3)  # a uniform ends at sqrt(3) deviations
