"""The tree of groups, and which of its splits hold in each draw.

In one draw, the leak between two sets of rows is

    stretch x (allowance x max(shared rows, stretch x linked rows) + stretch / 2) / smaller's rows

Pieces are joined, the leakiest pair first, into one tree. A split scores its smaller side's rows
times log(limit / leak), and each draw prunes the tree to the splits with the highest total score.
The branches that are left are that draw's groups.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from mapmix.analysis.groups.geometry import CrossingGeometry, Geometry
from mapmix.analysis.groups.pieces import BACKGROUND, HANDICAP, Overlaps, find_pieces, telling_rows
from mapmix.analysis.groups.sources import Sample, pooled
from mapmix.arrays import Bools, Floats, Ints

LEAK_LIMIT = 0.18  # that of two equal Gaussians 2.55 standard deviations apart
_ADDED_ROWS = 0.5  # so that a few rows are no group unless they share none
# The more clusters there are, the cleaner is the cleanest of the gaps that chance leaves.
_USUAL_CLUSTERS, _GROWTH_WITH_CLUSTERS = 5, 0.25
# Links are scarcer than shared rows, since they must be mutual and most run along a boundary.
_ROWS_A_LINK = 1.5
# Contact orders the joins. It leans on links, which a chain that is stuck cannot inflate.
_CONTACT_FROM_LINKS, _CONTACT_FROM_NEARNESS = 0.8, 1e-4
# Rows added to a contact, so that small sets are joined early and cut off late.
_ADDED_TO_JOIN, ADDED_TO_RANK = 0.3, 2.0


@dataclass(frozen=True, eq=False)
class GroupTree:
    """As in SciPy's linkage, piece j is node j, and split i is node i + the number of pieces.

    Attributes
    ----------
    pieces, outliers
        (modelled row,): its piece, or -1 for the background; and whether it is an outlier.
    children
        (split, 2): the two nodes that it parts. The last split is the root.
    leak
        (split,): the contact between its sides, as a share of the smaller's rows. It ranks splits.
    holds
        (draw, split): whether the draw keeps the two sides apart.
    """

    pieces: Ints
    outliers: Bools
    children: Ints
    leak: Floats
    holds: Bools

    @property
    def n_pieces(self) -> int:
        return len(self.children) + 1

    @property
    def support(self) -> Floats:
        """(split,): its posterior probability, which is never above its parent's."""
        return np.asarray(self.holds.mean(axis=0))

    @property
    def n_groups_posterior(self) -> pd.Series:
        counts = 1 + self.holds.sum(axis=1)
        index = pd.RangeIndex(counts.min(), counts.max() + 1, name="groups")
        return pd.Series(np.bincount(counts)[index] / len(counts), index, name="probability")

    @property
    def likeliest_count(self) -> int:
        return int(np.bincount(1 + self.holds.sum(axis=1)).argmax())

    @cached_property
    def members(self) -> Bools:
        """(node, piece): whether the piece is under the node."""
        members = np.eye(2 * self.n_pieces - 1, self.n_pieces, dtype=bool)
        for split, pair in enumerate(self.children):
            members[self.n_pieces + split] = members[pair].any(axis=0)
        return members

    @cached_property
    def credible_splits(self) -> Bools:
        """(split,): the best supported ones, as many as make the likeliest number of groups."""
        order = np.lexsort((-np.arange(len(self.children)), -self.support))  # parents first
        return np.asarray(np.argsort(order) < self.likeliest_count - 1)

    def without(self, node: int) -> GroupTree:
        """The branch becomes background, and its sibling takes their parent's place."""
        split, side = np.argwhere(self.children == node)[0]
        stays = (self.members & ~self.members[node]).any(axis=1)
        stays[self.n_pieces + split] = False
        numbers = np.append(np.where(stays, stays.cumsum() - 1, BACKGROUND), BACKGROUND)
        numbers[self.n_pieces + split] = numbers[self.children[split, 1 - side]]
        splits = stays[self.n_pieces :]
        children, holds = numbers[self.children[splits]], self.holds[:, splits]
        return GroupTree(numbers[self.pieces], self.outliers, children, self.leak[splits], holds)

    def together(self, nodes: list[int]) -> Bools:
        """(draw, node, node): whether the draw has these nodes in one group."""
        owners = np.tile(np.arange(2 * self.n_pieces - 1), (len(self.holds), 1))
        for split in reversed(range(len(self.children))):
            joined = ~self.holds[:, split]
            for child in self.children[split]:
                owners[joined, child] = owners[joined, self.n_pieces + split]
        return np.asarray(owners[:, nodes, None] == owners[:, None, nodes])


def grow_tree(
    samples: list[Sample], points: Floats, floor: Floats, complete: Bools, may_cross: bool
) -> GroupTree:
    draws, log_density, blocks = pooled(samples)
    pieces, outliers = find_pieces(draws, blocks, points, log_density)
    if pieces.max() == 0:
        no_splits = np.empty((0, 2), np.int64), np.empty(0), np.empty((len(draws), 0), bool)
        return GroupTree(pieces, outliers, *no_splits)
    telling = telling_rows(pieces, complete)
    overlaps = Overlaps.of(pieces[telling], draws[:, telling])
    inside = telling & (pieces != BACKGROUND)
    geometry = (CrossingGeometry if may_cross else Geometry)(points[inside], floor, pieces[inside])
    contact = (
        (1 - _CONTACT_FROM_LINKS) * overlaps.mean_shared
        + _CONTACT_FROM_LINKS * geometry.links
        + _CONTACT_FROM_NEARNESS * geometry.nearness
    )
    children = join_pieces(contact, geometry.sizes)

    for_chance = max(overlaps.mean_clusters / _USUAL_CLUSTERS, 1) ** _GROWTH_WITH_CLUSTERS
    members, counts = list(np.eye(len(contact), dtype=bool)), list(overlaps.counts)
    leak, scores = np.empty(len(children)), np.empty((len(draws), len(children)))
    for split, (a, b) in enumerate(children):
        first, second = members[a], members[b]
        smaller = min(geometry.sizes @ first, geometry.sizes @ second)
        # Clusters of a few rows each can end at every chance gap, which links step over.
        linked = _ROWS_A_LINK * first @ geometry.links @ second
        clusters = [overlaps.clusters_needed(counts[side]) for side in (a, b)]
        stretch = geometry.stretch(first, second, contact, clusters)
        allowance = for_chance * geometry.hump(first, second)
        shared = np.maximum(overlaps.shared(counts[a], counts[b]), stretch * linked)
        leaks = stretch * (allowance * shared + stretch * _ADDED_ROWS) / smaller
        scores[:, split] = smaller * np.log(LEAK_LIMIT / leaks)
        leak[split] = (first @ contact @ second + ADDED_TO_RANK) / smaller
        members.append(first | second)
        counts.append(counts[a] + counts[b])
    return GroupTree(pieces, outliers, children, leak, best_pruning(children, scores))


def join_pieces(contact: Floats, sizes: Ints) -> Ints:
    """The pairs of nodes, in the order in which they are joined."""
    contact, sizes, nodes = contact.copy(), sizes.copy(), np.arange(len(sizes))
    np.fill_diagonal(contact, -np.inf)
    children = np.empty((len(sizes) - 1, 2), np.int64)
    for split in range(len(children)):
        smaller, larger = np.minimum.outer(sizes, sizes), np.maximum.outer(sizes, sizes)
        leaks = (contact + _ADDED_TO_JOIN) / (smaller * larger**HANDICAP)
        a, b = divmod(int(leaks.argmax()), len(sizes))
        children[split] = nodes[a], nodes[b]
        nodes[a], sizes[a] = len(sizes) + split, sizes[a] + sizes[b]
        contact[a] = contact[:, a] = contact[a] + contact[b]
        contact[b] = contact[:, b] = -np.inf
    return children


def best_pruning(children: Ints, scores: Floats) -> Bools:
    """(draw, split): the splits with the highest total score, where each needs its parent."""
    n_pieces = len(children) + 1
    gains = np.zeros((len(scores), 2 * n_pieces - 1))
    for split, pair in enumerate(children):
        gains[:, n_pieces + split] = np.maximum(scores[:, split] + gains[:, pair].sum(axis=1), 0)
    holds = gains > 0
    for split in reversed(range(len(children))):
        holds[:, children[split]] &= holds[:, [n_pieces + split]]
    return holds[:, n_pieces:].copy()
