"""Distances between partitions.

For partitions a and b of n rows, with n_ij rows in both cluster i of a and cluster j of b,

    distance = [ sum f(n_i.) + sum f(n_.j) - 2 sum f(n_ij) ] / scale

    "vi"      f(m) = m log2 m,    scale n      variation of information, in bits (Meila 2007)
    "binder"  f(m) = m (m - 1),   scale n^2    twice the pairs on which they disagree (Binder 1978)
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mapmix.analysis.partitions.draws import Draws, as_draws, cluster_numbers, rows_by_cluster
from mapmix.analysis.rows import on_shared_rows, on_used_rows
from mapmix.arrays import Floats, Ints
from mapmix.data.labels import as_labels


@dataclass(frozen=True, eq=False)
class Loss:
    f: Floats  # f(0), f(1), ..., f(n + 1)
    scale: float

    @classmethod
    def named(cls, name: str, n_rows: int) -> Loss:
        m = np.arange(n_rows + 2.0)
        if name == "vi":
            return cls(m * np.log2(np.maximum(m, 1)), n_rows)
        if name == "binder":
            return cls(m * (m - 1), n_rows**2)
        raise ValueError(f'loss must be "vi" or "binder", not {name!r}')

    def to_draws(self, draws: Draws, labels: Ints) -> Floats:
        """The distance from a partition to each draw."""
        # Summed cell by cell, so that equal partitions are at distance 0 exactly.
        own, shared = np.zeros(draws.n_draws), np.zeros(draws.n_cells)
        for rows in rows_by_cluster(labels):
            overlap = self.f[draws.overlap(rows)]
            own += self.f[len(rows)] - draws.sum_by_draw(overlap)
            shared += overlap
        return (own + draws.sum_by_draw(self.f[draws.cell_sizes] - shared)) / self.scale


def partition_distance(a: Any, b: Any, loss: str = "vi") -> float:
    """The variation of information in bits, or Binder's loss, between two clusterings.

    >>> partition_distance([0, 0, 1, 1], ["x", "x", "x", "x"])
    1.0
    >>> partition_distance([0, 0, 1, 1], [0, 0, 0, 0], loss="binder")
    0.5
    """
    first, second, _ = on_shared_rows(a, b)
    first, second = as_labels(first), as_labels(second, len(first))
    if len(first) == 0:
        raise ValueError("the partitions have no rows")
    measure = Loss.named(loss, len(first))
    both = as_labels(first * len(first) + second)
    in_first, in_second, in_both = (measure.f[np.bincount(z)].sum() for z in (first, second, both))
    return float(in_first + in_second - 2 * in_both) / measure.scale


def expected_loss(posterior: Any, estimate: Any, loss: str = "vi") -> float:
    """The mean distance from a clustering to the draws.

    >>> expected_loss([[0, 0, 1, 1], [0, 0, 0, 0]], [0, 0, 1, 1])
    0.5
    """
    draws = as_draws(posterior)
    labels = as_labels(on_used_rows(posterior, estimate), draws.n_rows)
    return float(Loss.named(loss, draws.n_rows).to_draws(draws, labels).mean())


def aligned_labels(estimate: Any, reference: Any) -> Ints:
    """A clustering renumbered to agree with another on as many rows as possible.

    Clusters without a partner take the numbers after the reference's, largest first.

    >>> aligned_labels([2, 2, 0, 1, 1], [0, 0, 1, 1, 1])
    array([0, 0, 2, 1, 1])
    """
    from scipy.optimize import linear_sum_assignment

    ours, theirs, spread = on_shared_rows(estimate, reference)
    names, theirs = cluster_numbers(theirs)
    ours = as_labels(ours, len(theirs))
    shared = np.zeros((ours.max() + 1, len(names)))
    np.add.at(shared, (ours, theirs), 1)
    numbers = np.full(len(shared), -1)
    clusters, partners = linear_sum_assignment(shared, maximize=True)
    numbers[clusters] = np.where(shared[clusters, partners] > 0, partners, -1)
    by_size = np.argsort(-shared.sum(axis=1), kind="stable")
    single = by_size[numbers[by_size] < 0]
    numbers[single] = len(names) + np.arange(len(single))
    return spread(numbers[ours])
