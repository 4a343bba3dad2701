"""From the tree to exactly k groups.

The splits that make the likeliest number of groups come first, and then the others; within each
kind, the least leaky. A piece that must be divided is halved across its longest axis.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from mapmix.analysis.groups.pieces import BACKGROUND
from mapmix.analysis.groups.tree import GroupTree
from mapmix.arrays import Floats, Ints

_HALVING_LEAK = 0.5  # what the halves of one cluster share


class Cut(NamedTuple):
    pieces: Ints  # (row,): the tree's, with further numbers for halves
    groups: Ints  # (piece,)
    nodes: list[int]  # (group,): its node of the tree; a half has a number past the root's
    parents: list[int]  # (group,): the node whose split made it

    @property
    def labels(self) -> Ints:
        """(row,): the group of each row's piece, or ``BACKGROUND``."""
        return np.asarray(np.append(self.groups, BACKGROUND)[self.pieces])


def cut_tree(tree: GroupTree, points: Floats, n_groups: int, whole: Collection[int] = ()) -> Cut:
    """The nodes in ``whole`` are not split. There are fewer groups only if no more can be."""
    pieces, root = tree.pieces.copy(), 2 * tree.n_pieces - 2
    members = {root: list(range(tree.n_pieces))}
    parents, undivided = {root: root}, set(whole)

    def turn(node: int) -> tuple[bool, float]:
        if len(members[node]) == 1:
            return True, _HALVING_LEAK + 1 / np.sum(pieces == members[node][0])
        split = node - tree.n_pieces
        return not tree.credible_splits[split], tree.leak[split]

    turns = {root: turn(root)}
    while len(members) < n_groups and (choices := sorted(members.keys() - undivided)):
        node = min(choices, key=turns.__getitem__)
        if len(members[node]) > 1:
            pair = tree.children[node - tree.n_pieces].tolist()
            parts = {child: np.flatnonzero(tree.members[child]).tolist() for child in pair}
        elif len(half := _far_half(points, np.flatnonzero(pieces == members[node][0]))):
            pieces[half] = pieces.max() + 1
            parts = {max(parents) + 1: members[node], max(parents) + 2: [int(pieces.max())]}
        else:
            undivided.add(node)
            continue
        del members[node]
        members |= parts
        parents |= dict.fromkeys(parts, node)
        turns |= {child: turn(child) for child in parts}
    groups = np.empty(pieces.max() + 1, np.int64)
    for group, own in enumerate(members.values()):
        groups[own] = group
    return Cut(pieces, groups, list(members), [parents[node] for node in members])


def _far_half(points: Floats, rows: Ints) -> Ints:
    """The rows past the median of their longest axis; none if they are all equal."""
    offsets = points[rows] - points[rows[0]]
    if not offsets.any():
        return rows[:0]
    along = offsets @ np.linalg.eigh(np.atleast_2d(np.cov(offsets.T)))[1][:, -1]
    middle = np.median(along)
    return np.asarray(rows[along > middle if middle < along.max() else along == middle])
