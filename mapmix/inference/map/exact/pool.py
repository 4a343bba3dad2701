"""The candidate clusters met so far, each a union of ties: sets of equal rows."""

from typing import NamedTuple

import numpy as np

from mapmix.arrays import Bools, Floats, Ints
from mapmix.data.labels import as_labels
from mapmix.inference.map.exact.problem import MapProblem
from mapmix.inference.state.partition import Partition
from mapmix.models.component import Component

MOST_DISTINCT_ROWS = 1_000


def number_ties(component: Component, X: Floats) -> Ints:
    """Number the rows in sorted order, with one number for rows that are tied."""
    return np.unique(component.features(X), axis=0, return_inverse=True)[1].ravel()


def first_of_each(members: Bools) -> Ints:
    """Where each distinct subset first appears, in increasing order."""
    packed = np.ascontiguousarray(np.packbits(members, axis=1))
    return np.sort(np.unique(packed.view(f"V{packed.shape[1]}"), return_index=True)[1])


class Columns(NamedTuple):
    members: Bools  # (column, tie)
    scores: Floats
    counts: Ints  # 1, except that a tie may be that many clusters of one

    def take(self, which: Bools | Ints) -> Columns:
        return Columns(self.members[which], self.scores[which], self.counts[which])

    def totals(self, by_tie: Floats | Ints) -> Floats:
        return np.asarray(np.einsum("ct,t->c", self.members, by_tie))

    def reduced(self, prices: Floats, credit: float = 0.0) -> Floats:
        return self.scores + credit * self.counts - self.totals(prices)


class Pool:
    def __init__(self, problem: MapProblem, tie_of: Ints) -> None:
        self.problem, self.X = problem, problem.table.values
        self.tie_of = tie_of
        self.sizes = np.bincount(self.tie_of)
        self.first_rows = np.unique(self.tie_of, return_index=True)[1]
        alone = np.bincount(self.tie_of, problem.cluster_scores(np.arange(problem.n_rows)))
        self.columns = Columns(np.eye(len(self.sizes), dtype=bool), alone, self.sizes)
        self.add_partition(np.arange(len(self.sizes)))
        self.add_incumbent()

    def add(self, members: Bools, scores: Floats) -> None:
        new = Columns(members, scores, np.ones(len(scores), dtype=np.int64))
        both = Columns._make(map(np.concatenate, zip(self.columns, new, strict=True)))
        self.columns = both.take(first_of_each(np.column_stack([both.members, both.counts > 1])))

    def add_partition(self, by_tie: Ints) -> None:
        members = by_tie == np.arange(by_tie.max() + 1)[:, None]
        self.add(members, self.problem.cluster_scores(by_tie[self.tie_of]))

    def add_incumbent(self) -> None:
        self.add_partition(as_labels(self.problem.labels[self.first_rows]))

    def by_row(self, prices: Floats) -> Floats:
        return np.asarray((prices / self.sizes)[self.tie_of])

    def best_by_size(self, columns: Columns, prices: Floats) -> Floats:
        """The largest reduced score of a cluster of each size, among these columns."""
        best = np.full(self.problem.n_rows + 1, -np.inf)
        sizes = columns.totals(self.sizes).astype(np.int64) // columns.counts
        np.maximum.at(best, sizes, columns.reduced(prices) / columns.counts)
        return best

    def guess_prices(self) -> Floats:
        """Each row's Gibbs weight, shifted so that each of the best clusters just pays its way."""
        problem, labels = self.problem, self.problem.labels
        weights = Partition(self.X, problem.model, labels).log_weights().max(axis=1)
        weights -= problem.log_base
        slopes = np.diff(problem.offsets[problem.offsets > -np.inf])[: labels.max() + 1]
        surplus = problem.cluster_scores(labels) + slopes[-1:].sum() - np.bincount(labels, weights)
        return np.bincount(self.tie_of, weights + (surplus / np.bincount(labels))[labels])
