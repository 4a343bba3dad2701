"""From the tree to exactly k groups.

The splits that make the likeliest number of groups come first, and then the others; within each
kind, the least leaky. A piece that must be divided is cut in two across its longest axis.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from mapmix.analysis.groups.pieces import BACKGROUND
from mapmix.analysis.groups.tree import ADDED_TO_RANK, GroupTree
from mapmix.arrays import Bools, Floats, Ints

# Times the share of the variance that a cut leaves. The halves of a Gaussian then leak about 0.45.
_LEAK_A_VARIANCE = 1.2


class Cut(NamedTuple):
    pieces: Ints  # (row,): the tree's, with further numbers for halves
    groups: Ints  # (piece,)
    nodes: list[int]  # (group,): its node of the tree; a half has a number past the root's
    parents: list[int]  # (group,): the node whose split made it
    is_half: Bools  # (group,): whether that split divided a piece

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
            return True, _halving(points, np.flatnonzero(pieces == members[node][0]))[0]
        split = node - tree.n_pieces
        return not tree.credible_splits[split], tree.leak[split]

    turns = {root: turn(root)}
    while len(members) < n_groups and (choices := sorted(members.keys() - undivided)):
        node = min(choices, key=turns.__getitem__)
        if len(members[node]) > 1:
            pair = tree.children[node - tree.n_pieces].tolist()
            parts = {child: np.flatnonzero(tree.members[child]).tolist() for child in pair}
        elif len(half := _halving(points, np.flatnonzero(pieces == members[node][0]))[1]):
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
    nodes = list(members)
    return Cut(pieces, groups, nodes, [parents[node] for node in nodes], np.array(nodes) > root)


def _halving(points: Floats, rows: Ints) -> tuple[float, Ints]:
    """The leak of the cleanest cut across the rows' longest axis, and the rows on one side."""
    offsets = points[rows] - points[rows[0]]
    if not offsets.any():
        return np.inf, rows[:0]
    offsets = offsets - offsets.mean(axis=0)
    along = offsets @ np.linalg.eigh(offsets.T @ offsets)[1][:, -1]
    ordered, below = np.sort(along), np.arange(1, len(rows))
    above = len(rows) - below
    explained = ordered.cumsum()[:-1] ** 2 * (1 / below + 1 / above) / (along @ along)
    leaks = _LEAK_A_VARIANCE * (1 - explained) + ADDED_TO_RANK / np.minimum(below, above)
    place = np.where(np.diff(ordered) > 0, leaks, np.inf).argmin()
    return float(leaks[place]), rows[along > ordered[place]]
