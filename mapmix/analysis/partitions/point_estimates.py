"""The partition with the least posterior expected loss.

The loss is the exact mean over the draws. The search builds on that of Dahl, Johnson & Mueller
(2022). From each of several starts it moves single rows and merges clusters until neither helps.
It then shakes the best result, by dissolving a cluster or by carving out a cluster of some draw,
and keeps each shake that ends lower. Up to ten rows, a recursion over subsets is exact instead.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mapmix.analysis.partitions.draws import Draws, as_draws, rows_by_cluster
from mapmix.analysis.partitions.label_kernels import (
    TOLERANCE,
    UNPLACED,
    Overlaps,
    merged_overlaps,
    reassign,
)
from mapmix.analysis.partitions.losses import Loss
from mapmix.analysis.rows import on_all_rows
from mapmix.arrays import Ints, Seed
from mapmix.compiled.lanes import WIDTH, aligned_zeros
from mapmix.data.labels import NO_CLUSTER, as_labels
from mapmix.data.prepared import PreparedTable
from mapmix.inference.results import Result, data_of, mixture_of
from mapmix.inference.subsets import best_partition, members
from mapmix.models.arguments import whole_number
from mapmix.models.mixture import Mixture
from mapmix.seeds import generator

USUAL_TABLE, LARGEST_TABLE = 20_000_000, 150_000_000  # clusters times cells, at 12 bytes each
_ENOUGH_DRAWS = 200  # for which the table may grow past its usual size
MOST_ROWS_EXACT = 10
_SHUFFLED_ROWS = 2000
# VI has many local minima on a diffuse posterior, so starts that disagree get this much more work.
_PERSISTENCE, _MOST_PERSISTED_ON = 5, 5_000_000  # and the most labels, over all draws
_NO_TARGETS = np.zeros(0, np.int64)


@dataclass(frozen=True, eq=False)
class PointEstimate(Result):
    """A clustering, numbered in order of first appearance, and its mean distance to the draws.

    A row that was not modelled has the label -1. Bare draws give no ``model`` or ``data``.
    """

    labels: Ints = field(repr=False)
    n_clusters: int
    loss: str
    expected_loss: float
    model: Mixture | None = field(default=None, repr=False)
    data: PreparedTable | None = field(default=None, repr=False)


def point_estimate(
    posterior: Any,
    loss: str = "vi",
    *,
    max_clusters: int | None = None,
    starts: int | None = None,
    seed: Seed = 0,
) -> PointEstimate:
    """The clustering that minimises the expected variation of information or Binder loss.

    With very many clusters the search uses evenly spaced draws. The loss is always over them all.

    Parameters
    ----------
    posterior
        A result of ``mm.cluster`` or ``mm.sample``, a trace of ``pm.sample`` with a variable
        "labels", or integers of shape (draw, row) or (chain, draw, row).
    loss
        "vi" (in bits) or "binder" (scaled by the square of the number of rows).
    max_clusters
        Binder's loss likes to leave each doubtful row alone, so there is a limit: by default 64,
        or twice the most in any draw if that is more.
    starts
        The most searches to run; they end early once several agree. The default falls from 16 to
        4 as the input grows, and VI takes more if they disagree.
    seed
        For the search. It is fixed by default, so the same draws give the same answer.

    Examples
    --------
    >>> estimate = point_estimate([[0, 0, 1, 1], [5, 5, 2, 2], [0, 0, 0, 1]])
    >>> estimate.labels, round(estimate.expected_loss, 3)
    (array([0, 0, 1, 1]), 0.396)
    """
    for name, value in (("max_clusters", max_clusters), ("starts", starts)):
        if value is not None:
            whole_number(name, value)
    draws = as_draws(posterior)
    measure = Loss.named(loss, draws.n_rows)
    limit = min(int(max_clusters or max(64, 2 * int(draws.n_clusters.max()))), draws.n_rows)
    if draws.n_rows <= MOST_ROWS_EXACT:
        labels = as_labels(_least_of_all(draws, measure, limit))
    elif (searched := _within_the_table(draws, limit)).n_draws == 1 and searched.n_cells <= limit:
        labels = searched.partition(0)
    else:
        is_rugged = loss == "vi" and starts is None and searched.codes.size <= _MOST_PERSISTED_ON
        starts = starts or int(np.clip(2_000_000 // searched.codes.size, 4, 16))
        search = _LossSearch(searched, measure, limit, generator(seed))
        labels = as_labels(search.run(starts, _PERSISTENCE if is_rugged else 1))
    expected = float(measure.to_draws(draws, labels).mean())
    labels, model = on_all_rows(posterior, labels, NO_CLUSTER), mixture_of(posterior)
    return PointEstimate(labels, int(labels.max()) + 1, loss, expected, model, data_of(posterior))


def _within_the_table(draws: Draws, limit: int) -> Draws:
    """The search tabulates each of its clusters against each cell, so it may need fewer draws."""
    entries_a_draw = limit * draws.n_cells / draws.n_draws
    size = np.clip(_ENOUGH_DRAWS * entries_a_draw, USUAL_TABLE, LARGEST_TABLE)
    return draws.thinned(max(1, int(size / entries_a_draw)))


def _least_of_all(draws: Draws, loss: Loss, limit: int) -> Ints:
    """The loss is a sum over clusters, so the recursion over subsets minimises it."""
    gains = [
        2 * loss.f[draws.overlap(rows)].sum() / draws.n_draws - loss.f[len(rows)]
        for rows in map(members, range(2**draws.n_rows))
    ]
    labels = np.empty(draws.n_rows, dtype=np.int64)
    for cluster, rows in enumerate(best_partition(np.array(gains, dtype=float), limit)):
        labels[rows] = cluster
    return labels


class _LossSearch:
    """A candidate partition with its cost, the part of the expected loss that it can change."""

    def __init__(self, draws: Draws, loss: Loss, capacity: int, rng: np.random.Generator) -> None:
        self.draws, self.f, self.rng = draws, loss.f, rng
        self.labels = np.full(draws.n_rows, UNPLACED)
        self.sizes = np.zeros(capacity, np.int64)
        self.counts = np.zeros((capacity, draws.n_cells), np.int32)
        steps = aligned_zeros(-(-capacity // WIDTH), draws.n_cells)
        tables = (self.labels, self.sizes, self.counts, steps)
        self.state = Overlaps(
            draws.codes, draws.first_cell, draws.cell_sizes, np.diff(loss.f), *tables
        )
        self.margins, self.guide = np.zeros(draws.n_rows), draws.codes[:, -1].copy()
        self.cost, self.limit, self.rounding = 0.0, capacity, TOLERANCE * draws.n_rows

    def run(self, starts: int, persistence: int) -> Ints:
        # Time grows with the clusters in use, so the large ones are settled before the small.
        capacity = len(self.sizes)
        self.limit = min(capacity, (int(self.draws.n_clusters.max()) // WIDTH + 1) * WIDTH)
        best, lowest, hits = self.labels, np.inf, 0
        for start in range(starts * persistence):
            self.start(from_draw=start % 2 == 0)
            self.descend()
            if self.cost < lowest - self.rounding:
                best, lowest, hits = self.labels.copy(), self.cost, 0
            hits += self.cost < lowest + self.rounding
            if hits >= (max(3, starts // 4) if start < starts else 2):
                break
        self.become(best)
        self.limit = capacity
        self.descend()
        self.shake(patience=max(8, starts // 2) * (persistence if hits < 3 else 1))
        self.descend()
        return self.labels

    def start(self, from_draw: bool) -> None:
        """Begin at a random draw, or place the rows one by one in a random order."""
        if from_draw:
            labels = self.draws.partition(int(self.rng.integers(self.draws.n_draws)))
            rank = np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels]
            self.become(np.where(rank < self.limit, rank, UNPLACED))
        else:
            self.become(np.full(self.draws.n_rows, UNPLACED))
        self.improve(np.flatnonzero(self.labels == UNPLACED))

    def become(self, labels: Ints) -> None:
        changed = np.flatnonzero(labels != self.labels)
        if len(changed) < len(labels) / 4 or len(labels) < 1000:
            self.move(changed, labels[changed])
        else:
            self.tabulate(labels)

    def tabulate(self, labels: Ints) -> None:
        """Fill the tables afresh, which is quicker than moving most of the rows."""
        members = rows_by_cluster(labels + 1)[1:]
        for cluster in range(len(self.sizes)):
            rows = members[cluster] if cluster < len(members) else _NO_TARGETS
            if len(rows) or self.sizes[cluster]:
                counts = self.counts[cluster] = self.draws.overlap(rows)
                self.state.steps[cluster // WIDTH, :, cluster % WIDTH] = self.state.step[counts]
                self.sizes[cluster] = len(rows)
        self.labels[:] = labels
        shared = sum(self.f[self.counts[k]].sum() for k in np.flatnonzero(self.sizes))
        self.cost = self.f[self.sizes].sum() - 2 * shared / self.draws.n_draws

    def move(self, rows: Ints, targets: Ints | int) -> None:
        targets = np.full(len(rows), targets)
        self.cost += reassign(self.state, rows, targets, self.limit, self.margins)

    def improve(self, rows: Ints) -> bool:
        """Give each of the rows, in a random order, its best cluster. True if the cost fell."""
        order = self.rng.permutation(rows)
        # Once some have set the pattern, rows that share cells go together: the cache favours it.
        rest = order[_SHUFFLED_ROWS:]
        rest[:] = rest[np.argsort(self.guide[rest], kind="stable")]
        change = reassign(self.state, order, _NO_TARGETS, self.limit, self.margins)
        self.cost += change
        return change < 0

    def doubtful_rows(self) -> Ints:
        """The rows that came nearest to moving when last seen, and so are likeliest to move."""
        return np.argsort(self.margins)[: max(16, self.draws.n_rows // 8)]

    def descend(self) -> None:
        every_row = np.arange(self.draws.n_rows)
        self.merge()
        while self.improve(every_row) or self.merge():
            doubtful = self.doubtful_rows()
            while self.improve(doubtful):
                pass

    def merge(self) -> bool:
        """Merge pairs of clusters that gain by it, best first. True if there were any."""
        used = np.flatnonzero(self.sizes > 1)  # a lone row merges by moving
        used = used[np.argsort(-self.sizes[used], kind="stable")]
        sizes, shared = self.sizes[used], np.zeros((len(used), len(used)))
        merged_overlaps(self.counts, used, self.f, shared)
        both = np.minimum(sizes[:, None] + sizes, self.draws.n_rows)
        change = (
            self.f[both] - self.f[sizes, None] - self.f[sizes] - 2 * shared / self.draws.n_draws
        )
        small, large = np.nonzero(np.tril(change < -self.rounding, -1))
        merged: set[int] = set()
        for pair in np.argsort(change[small, large], kind="stable"):
            source, target = used[small[pair]], used[large[pair]]
            if merged.isdisjoint((source, target)):
                merged.update((source, target))
                self.move(np.flatnonzero(self.labels == source), target)
        return bool(merged)

    def shake(self, patience: int) -> None:
        """Try upheavals until ``patience`` in a row, or four times as many in all, have failed."""
        failures = 0
        for attempt in range(4 * patience):
            cost, labels, margins = self.cost, self.labels.copy(), self.margins.copy()
            moved = self.carve() if attempt % 2 else self.dissolve()
            rows = np.union1d(moved, self.doubtful_rows())
            for _ in range(3):
                if np.array_equal(self.labels, labels) or not self.improve(rows):
                    break
            if self.cost < cost - self.rounding:
                failures = 0
                continue
            self.become(labels)
            self.margins[:] = margins
            failures += 1
            if failures == patience:
                return

    def dissolve(self) -> Ints:
        """Empty a cluster and place its rows again, one by one."""
        rows = np.flatnonzero(self.labels == self.rng.choice(np.flatnonzero(self.sizes)))
        self.move(rows, UNPLACED)
        self.improve(rows)
        return rows

    def carve(self) -> Ints:
        """Make a new cluster of the one that holds a doubtful row in some draw."""
        row = self.rng.choice(self.doubtful_rows())
        codes = self.draws.codes[:, self.rng.integers(self.draws.n_draws)]
        rows = np.flatnonzero(codes == codes[row])
        self.move(rows, int(self.sizes.argmin()))
        return rows
