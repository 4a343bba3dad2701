"""The tree of groups, and which of its splits hold in each draw.

In one draw, the leak between two sets of rows is

    (allowance x rows that they share + 1) / rows in the smaller set

Pieces are joined, the leakiest pair first, into one tree. A split scores its smaller side's rows
times log(limit / leak), and each draw prunes the tree to the splits with the highest total score.
The branches that are left are that draw's groups.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from mapmix.analysis.groups.geometry import CrossingGeometry, Geometry
from mapmix.analysis.groups.pieces import BACKGROUND, Overlaps, find_pieces
from mapmix.analysis.groups.sources import Sample, pooled
from mapmix.arrays import Bools, Floats, Ints

LEAK_LIMIT = 0.18  # what two equal Gaussians 2.8 standard deviations apart share
_NEIGHBOUR_WEIGHT = 2.0  # only about half of a row's links are mutual and point across
_MOST_SCORE = 2.0  # a row, either way, so that no one split decides for all those around it
_TIE_BREAK = 1e-4  # rows
_FEW_ROWS = 40  # a table with fewer adds less than a whole row to each leak
_JOIN = 0.5
_RANK = 1.0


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
        (split,): the share of the smaller side's rows that it shares with the other, on average.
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

    def together(self, nodes: list[int]) -> Bools:
        """(draw, node, node): whether the draw has these nodes in one group."""
        owners = np.tile(np.arange(2 * self.n_pieces - 1), (len(self.holds), 1))
        for split in reversed(range(len(self.children))):
            joined = ~self.holds[:, split]
            for child in self.children[split]:
                owners[joined, child] = owners[joined, self.n_pieces + split]
        return np.asarray(owners[:, nodes, None] == owners[:, None, nodes])


def grow_tree(
    samples: list[Sample], points: Floats, floor: Floats, may_cross: bool = False
) -> GroupTree:
    draws, log_density, best = pooled(samples)
    pieces, outliers = find_pieces(draws, best, log_density)
    if pieces.max() == 0:
        no_splits = np.empty((0, 2), np.int64), np.empty(0), np.empty((len(draws), 0), bool)
        return GroupTree(pieces, outliers, *no_splits)
    overlaps, inside = Overlaps.of(pieces, draws), pieces != BACKGROUND
    geometry = (CrossingGeometry if may_cross else Geometry)(points[inside], floor, pieces[inside])
    # Clusters of a few rows each can stop at every chance gap, which neighbours step over.
    neighbours = _NEIGHBOUR_WEIGHT * geometry.neighbours
    contact = (
        (1 - _JOIN) * overlaps.mean_shared + _JOIN * neighbours / 2 + _TIE_BREAK * geometry.nearness
    )
    children = _joined(contact, geometry.sizes)

    doubt = min(1, len(pieces) / _FEW_ROWS)
    members, counts = list(np.eye(len(contact), dtype=bool)), list(overlaps.counts)
    leak, scores = np.empty(len(children)), np.empty((len(draws), len(children)))
    for split, (a, b) in enumerate(children):
        first, second = members[a], members[b]
        smaller = min(geometry.sizes @ first, geometry.sizes @ second)
        shared = np.maximum(overlaps.shared(counts[a], counts[b]), first @ neighbours @ second)
        clusters = min(overlaps.clusters_needed(counts[a]), overlaps.clusters_needed(counts[b]))
        leaks = (geometry.allowance(first, second, contact, clusters) * shared + doubt) / smaller
        scores[:, split] = smaller * np.clip(np.log(LEAK_LIMIT / leaks), -_MOST_SCORE, _MOST_SCORE)
        leak[split] = (first @ contact @ second + _RANK) / smaller
        members.append(first | second)
        counts.append(counts[a] + counts[b])
    return GroupTree(pieces, outliers, children, leak, _best_pruning(children, scores))


def _joined(contact: Floats, sizes: Ints) -> Ints:
    """The pairs of nodes, in the order in which they are joined."""
    contact, sizes, nodes = contact.copy(), sizes.copy(), np.arange(len(sizes))
    np.fill_diagonal(contact, -np.inf)
    children = np.empty((len(sizes) - 1, 2), np.int64)
    for split in range(len(children)):
        leaks = (contact + 0.5) / np.minimum(sizes[:, None], sizes)
        a, b = divmod(int(leaks.argmax()), len(sizes))
        children[split] = nodes[a], nodes[b]
        nodes[a], sizes[a] = len(sizes) + split, sizes[a] + sizes[b]
        contact[a] = contact[:, a] = contact[a] + contact[b]
        contact[b] = contact[:, b] = -np.inf
    return children


def _best_pruning(children: Ints, scores: Floats) -> Bools:
    """(draw, split): the splits with the highest total score, where each needs its parent."""
    n_pieces = len(children) + 1
    gains = np.zeros((len(scores), 2 * n_pieces - 1))
    for split, pair in enumerate(children):
        gains[:, n_pieces + split] = np.maximum(scores[:, split] + gains[:, pair].sum(axis=1), 0)
    holds = gains > 0
    for split in reversed(range(len(children))):
        holds[:, children[split]] &= holds[:, [n_pieces + split]]
    return holds[:, n_pieces:].copy()
