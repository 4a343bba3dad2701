"""Do the chains agree on the groups? Each half of them is grouped alone, and the two compared."""

from dataclasses import dataclass

import numpy as np

from mapmix.analysis.groups.cutting import cut_tree
from mapmix.analysis.groups.pieces import BACKGROUND, cross_table
from mapmix.analysis.groups.tree import GroupTree
from mapmix.arrays import Bools, Floats, Ints

LEAST_AGREEMENT = 0.9  # an adjusted Rand index
_PLAUSIBLE = 0.25  # of the probability of the likeliest number of groups
_COUNT_ROOM, _COUNT_SHARE = 0.5, 0.2


@dataclass(frozen=True)
class Agreement:
    """``rand_index`` compares the halves' labels, and ``counts`` are their mean numbers of groups.

    If the number was asked for, ``counts`` is that number twice.
    """

    rand_index: float
    counts: tuple[float, float]

    @property
    def on_labels(self) -> bool:
        return self.rand_index >= LEAST_AGREEMENT

    @property
    def on_count(self) -> bool:
        return bool(np.ptp(self.counts) <= max(_COUNT_ROOM, _COUNT_SHARE * np.mean(self.counts)))

    @property
    def passes(self) -> bool:
        return self.on_labels and self.on_count

    def __str__(self) -> str:
        labels = f"adjusted Rand index {self.rand_index:.2f}"
        if self.passes:
            return f"Two halves of the sample, grouped apart, agree on the groups ({labels})."
        if self.on_labels:
            return (
                f"The chains agree on most rows ({labels}), but disagree on the number of groups: "
                "one half of the sample has {:.1f} on average, and the other {:.1f}."
            ).format(*self.counts)
        return (
            "The chains disagree on the groups: two halves of the sample, grouped apart, reach an "
            f"{labels}, under {LEAST_AGREEMENT}. Another seed may give other groups."
        )


def compare_halves(
    halves: tuple[GroupTree, ...], points: Floats, n_groups: int, asked: bool, counted: Bools
) -> Agreement:
    """Halves that are equally unsure agree, so each is cut as near to n_groups as it can bear."""
    labels, counts = [], []
    for tree in halves:
        chances = tree.n_groups_posterior
        plausible = chances.index[chances >= _PLAUSIBLE * chances.max()]
        nearest = n_groups if asked else plausible[np.abs(plausible - n_groups).argmin()]
        labels.append(cut_tree(tree, points, nearest).labels)
        counts.append(float(n_groups if asked else chances @ chances.index))
    placed = counted & (labels[0] != BACKGROUND) & (labels[1] != BACKGROUND)
    return Agreement(adjusted_rand(labels[0][placed], labels[1][placed]), (counts[0], counts[1]))


def adjusted_rand(first: Ints, second: Ints) -> float:
    """Hubert & Arabie's index: 1 for equal partitions, and 0 on average for unrelated ones."""
    table = cross_table(first, second).astype(float)
    both, a, b, pairs = (
        (counts * (counts - 1)).sum() for counts in (table, table.sum(1), table.sum(0), table.sum())
    )
    if both == a == b:
        return 1.0
    return float((both - a * b / pairs) / ((a + b) / 2 - a * b / pairs))
