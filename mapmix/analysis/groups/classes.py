"""Groups where some rows' classes are known. Each class is one group, of however many clusters.

In a draw, a row falls in a cluster as the model says, and has that cluster's class if it has one.
If not, the tree decides. A branch with no known row is a further group. In any other, the row takes
one of the branch's classes, as if it had to join a cluster that holds one.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from mapmix.analysis.groups.agreement import Agreement, adjusted_rand
from mapmix.analysis.groups.cutting import Cut, cut_tree
from mapmix.analysis.groups.placing import as_shares, group_probabilities
from mapmix.analysis.groups.sources import SampledClusters, Source
from mapmix.analysis.groups.tree import GroupTree
from mapmix.arrays import Bools, Floats, Ints
from mapmix.data.constraints import UNKNOWN
from mapmix.data.prepared import PreparedTable

_LEAST_CHANCE = 1e-200  # of a class, so that a branch's classes always have some between them


@dataclass(frozen=True, eq=False)
class Guide:
    """How the branches of a cut tree become groups: the classes, and then the further ones.

    Attributes
    ----------
    branches
        (piece,): its branch.
    holds
        (branch, class or further group): whether the branch's rows may belong to it.
    numbers
        (class or further group,): the number under which it is reported.
    """

    branches: Ints
    holds: Bools
    numbers: Ints

    def by_halves(self, source: Source, data: PreparedTable, pieces: Ints, rows: Floats) -> Floats:
        """(half of the draws, row, group)"""
        assert isinstance(source, SampledClusters)
        n_classes, n_draws = data.constraints.n_classes, len(source.weighed_draws)
        halves = np.array_split(np.arange(max(n_draws, 2)) % n_draws, 2)
        in_class, nearest = np.zeros((2, 2, len(rows), len(self.numbers)))
        for draw, (labels, terms) in enumerate(source.cluster_terms(rows)):
            owners = data.constraints.class_counts(labels) > 0
            owned = owners.any(axis=1)
            weights = np.array([np.mean(half == draw) for half in halves])[:, None, None]
            in_class[..., :n_classes] += weights * (as_shares(terms) @ owners)
            nearest[..., :n_classes] += weights * (as_shares(terms[:, owned]) @ owners[owned])
        nearest += _LEAST_CHANCE
        by_branch = group_probabilities(source, pieces, self.branches, rows)
        by_tree = nearest * (by_branch / (nearest @ self.holds.T) @ self.holds)
        shares = in_class + np.maximum(1 - in_class.sum(axis=2, keepdims=True), 0) * by_tree
        return np.asarray(shares[..., np.argsort(self.numbers)])


def n_groups_posterior(tree: GroupTree, data: PreparedTable) -> pd.Series:
    """A draw has a group for each class, and for each of its branches with no known row."""
    is_known = data.constraints.class_counts(tree.pieces, tree.n_pieces).any(axis=1)
    together = tree.together(list(range(tree.n_pieces)))
    further = np.rint((~(together @ is_known) / together.sum(axis=2)).sum(axis=1))
    counts = data.constraints.n_classes + further.astype(np.int64)
    index = pd.RangeIndex(counts.min(), counts.max() + 1, name="groups")
    return pd.Series(np.bincount(counts)[index] / len(counts), index, name="probability")


def guided_groups(
    source: Source, data: PreparedTable, tree: GroupTree, points: Floats, count: int | None
) -> tuple[Guide, Ints, Floats, Agreement]:
    """The guide, each row's piece and probabilities, and how far halves of the draws agree."""
    classes, n_classes = data.constraints.classes, data.constraints.n_classes
    assert classes is not None
    if count is not None and count < n_classes:
        raise ValueError(f"n_clusters is {count}, but {n_classes} classes are known")
    wanted = (count or int(n_groups_posterior(tree, data).idxmax())) - n_classes
    cut, further = _cut_for(wanted, tree, points, data)
    known = classes != UNKNOWN
    while True:
        holds = data.constraints.class_counts(cut.labels, len(cut.nodes)) > 0
        holds[~holds.any(axis=1)] = True
        holds[further] = False
        holds = np.hstack([holds, np.arange(len(holds))[:, None] == further])
        guide = Guide(cut.groups, holds, np.arange(holds.shape[1]))
        halves = guide.by_halves(source, data, cut.pieces, source.rows)
        halves[:, known] = np.eye(holds.shape[1])[classes[known]]
        sizes = np.bincount(halves.sum(axis=0).argmax(axis=1), minlength=holds.shape[1])
        if sizes.all():
            break
        further = further[sizes[n_classes:] > 0]
    if len(sizes) != (count or len(sizes)):
        raise ValueError(
            f"n_clusters is {count}, but the rows cannot be told apart into so many groups"
        )
    numbers = _numbers(data.classes, sizes)
    agreement = Agreement(adjusted_rand(*halves.argmax(axis=2)), (len(sizes), len(sizes)))
    shares = halves.mean(axis=0)[:, np.argsort(numbers)]
    return replace(guide, numbers=numbers), cut.pieces, shares, agreement


def _cut_for(wanted: int, tree: GroupTree, points: Floats, data: PreparedTable) -> tuple[Cut, Ints]:
    """The likeliest cut, or a finer one if that has too few branches without a known row."""
    never_halved = np.flatnonzero(data.constraints.class_counts(tree.pieces).any(axis=1)).tolist()
    for count in range(tree.likeliest_count, tree.n_pieces + wanted + 1):
        cut = cut_tree(tree, points, count, never_halved)
        free = np.flatnonzero(~data.constraints.class_counts(cut.labels).any(axis=1))
        if len(free) >= wanted:
            break
    sizes = np.bincount(cut.labels + 1)[1:]
    return cut, free[np.argsort(-sizes[free], kind="stable")[:wanted]]


def _numbers(classes: tuple[Any, ...], sizes: Ints) -> Ints:
    """Classes keep their own numbers if groups have those, and otherwise come first, in order.

    Further groups take the numbers that are left, from the largest.
    """
    are_numbers = all(isinstance(name, int) and 0 <= name < len(sizes) for name in classes)
    own = np.array(classes if are_numbers else range(len(classes)), dtype=np.int64)
    ranks = np.argsort(np.argsort(-sizes[len(own) :], kind="stable"))
    return np.append(own, np.setdiff1d(np.arange(len(sizes)), own)[ranks])
