"""Groups where some rows' classes are known. Each class is one group, of however many clusters.

In a draw, a row falls in a cluster as the model says, and has that cluster's class if it has one.
If not, the tree decides. A branch with no known row may be a further group. In any other, the row
takes one of the branch's classes, as if it had to join a cluster that holds one.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from mapmix.analysis.groups.agreement import Agreement, adjusted_rand
from mapmix.analysis.groups.cutting import Cut, cut_tree
from mapmix.analysis.groups.placing import as_shares, group_probabilities
from mapmix.analysis.groups.sources import Source
from mapmix.analysis.groups.tree import GroupTree
from mapmix.arrays import Bools, Floats, Ints
from mapmix.data.constraints import UNKNOWN, Constraints
from mapmix.data.prepared import PreparedTable

_LEAST_CHANCE = 1e-200  # of a class, so that a branch's classes always have some between them


@dataclass(frozen=True, eq=False)
class Guide:
    """How the branches of a cut tree become groups: the classes, and then the further ones.

    Attributes
    ----------
    owners
        (draw weighed, cluster): its class, or -1.
    branches
        (piece,): its branch.
    holds
        (branch, class or further group): whether the branch's rows may belong to it.
    numbers
        (class or further group,): the number under which it is reported.
    """

    owners: Ints
    branches: Ints
    holds: Bools
    numbers: Ints

    def by_halves(self, source: Source, pieces: Ints, rows: Floats, asked: bool) -> Floats:
        """(half of the draws, row, group)

        If the number was ``asked`` for, a further group keeps its rows even from a class's cluster.
        """
        n_classes, n_draws = self.owners.max() + 1, len(self.owners)
        halves = np.array_split(np.arange(max(n_draws, 2)) % n_draws, 2)
        in_class, nearest = np.zeros((2, 2, len(rows), len(self.numbers)))
        for draw, (_, terms) in enumerate(source.cluster_terms(rows)):
            owners = self.owners[draw, : terms.shape[1], None] == np.arange(n_classes)
            owned = owners.any(axis=1)
            weights = np.array([np.mean(half == draw) for half in halves])[:, None, None]
            in_class[..., :n_classes] += weights * (as_shares(terms) @ owners)
            nearest[..., :n_classes] += weights * (as_shares(terms[:, owned]) @ owners[owned])
        nearest += _LEAST_CHANCE
        by_branch = group_probabilities(source, pieces, self.branches, rows)
        by_tree = nearest * (by_branch / (nearest @ self.holds.T) @ self.holds)
        shares = in_class + np.maximum(1 - in_class.sum(axis=2, keepdims=True), 0) * by_tree
        if asked:
            further, known = by_tree[..., n_classes:], shares[..., :n_classes] + _LEAST_CHANCE
            left = np.maximum(1 - further.sum(axis=2, keepdims=True), 0)
            shares = np.dstack([left * known / known.sum(axis=2, keepdims=True), further])
        return np.asarray(shares[..., np.argsort(self.numbers)])


def classes_of_clusters(source: Source, data: PreparedTable) -> Ints:
    """(draw weighed, cluster), as a guide's ``owners``."""
    known, by_draw = data.known != UNKNOWN, source.cluster_terms(source.rows)
    found = [_owners(data.constraints, labels, as_shares(x[known])) for labels, x in by_draw]
    most = max(map(len, found))
    return np.array([np.pad(x, (0, most - len(x)), constant_values=UNKNOWN) for x in found])


def _owners(constraints: Constraints, labels: Ints, shares: Floats) -> Ints:
    """Each cluster's class. ``shares`` are the known rows' chances of each cluster, classes aside.

    A few odd known rows can claim a whole cluster, and so drive out the many that it suits. So the
    other rows of a cluster go by the known rows that it would attract. A class keeps its main one.
    """
    counts, classes = constraints.class_counts(labels), np.asarray(constraints.classes)
    attracted = shares.T @ np.eye(constraints.n_classes)[classes[classes != UNKNOWN]]
    known_share = counts.sum(axis=1, keepdims=True) / np.bincount(labels)[:, None]
    winners = (known_share * counts + (1 - known_share) * attracted).argmax(axis=1)
    winners[counts.argmax(axis=0)] = np.arange(constraints.n_classes)
    return np.where(counts.any(axis=1), winners, UNKNOWN)


def n_groups_posterior(tree: GroupTree, data: PreparedTable) -> pd.Series:
    """A draw has a group for each class, and for each branch that lacks a known row not by luck.

    If a share f of rows is known, a branch of n has none with probability (1 - f)^n. That is luck
    if it times the number of branches that the classes have to spare is 1 or more.
    """
    constraints, together = data.constraints, tree.together(list(range(tree.n_pieces)))
    has_known = together @ constraints.class_counts(tree.pieces, tree.n_pieces).any(axis=1)
    sizes = together @ np.bincount(constraints.of_units(tree.pieces) + 1)[1:]
    of_a_branch = 1 / together.sum(axis=2)  # (draw, piece)
    spare = (has_known * of_a_branch).sum(axis=1, keepdims=True) - constraints.n_classes
    unknown_share = np.mean(constraints.of_units(np.asarray(constraints.classes)) == UNKNOWN)
    is_further = ~has_known & (spare * unknown_share**sizes < 1)
    counts = constraints.n_classes + np.rint((is_further * of_a_branch).sum(axis=1)).astype(int)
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
    owners = classes_of_clusters(source, data)
    while True:
        holds = data.constraints.class_counts(cut.labels, len(cut.nodes)) > 0
        holds[~holds.any(axis=1)] = True
        holds[further] = False
        holds = np.hstack([holds, np.arange(len(holds))[:, None] == further])
        guide = Guide(owners, cut.groups, holds, np.arange(holds.shape[1]))
        halves = guide.by_halves(source, cut.pieces, source.rows, count is not None)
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
    """The likeliest cut, or a finer one if that has too few branches for the further groups.

    These are branches with no known row, if the tree has so many. If not, any will do that holds
    other rows too and is no class's main one. Its known rows keep their classes all the same.
    """
    class_counts, unknown = data.constraints.class_counts, data.known == UNKNOWN
    with_known = np.flatnonzero(class_counts(tree.pieces).any(axis=1)).tolist()
    for is_strict in (True, False):
        most = tree.n_pieces + wanted + data.constraints.n_classes * (not is_strict)
        for count in range(tree.likeliest_count, most + 1):
            cut = cut_tree(tree, points, count, with_known if is_strict else ())
            held, sizes = class_counts(cut.labels), np.bincount(cut.labels + 1, unknown)[1:]
            is_main = (held.argmax(axis=0) == np.arange(len(held))[:, None]) & (held > 0)
            free = np.flatnonzero(~(held if is_strict else is_main).any(axis=1) & (sizes > 0))
            free = free[np.lexsort((-sizes[free], held[free].sum(axis=1) / sizes[free]))]
            if len(free) >= wanted:
                return cut, free[:wanted]
    return cut, free


def _numbers(classes: tuple[Any, ...], sizes: Ints) -> Ints:
    """Classes keep their own numbers if groups have those, and otherwise come first, in order.

    Further groups take the numbers that are left, from the largest.
    """
    are_numbers = all(isinstance(name, int) and 0 <= name < len(sizes) for name in classes)
    own = np.array(classes if are_numbers else range(len(classes)), dtype=np.int64)
    ranks = np.argsort(np.argsort(-sizes[len(own) :], kind="stable"))
    return np.append(own, np.setdiff1d(np.arange(len(sizes)), own)[ranks])
