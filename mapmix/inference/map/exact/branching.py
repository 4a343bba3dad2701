"""Where the relaxation's best is no partition, the partitions are split in two and each bounded.

The split is on the number of clusters, or on whether two ties share a cluster (Ryan and
Foster's rule). Pricing keeps its geometry under both.
"""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from mapmix.arrays import Floats, Ints
from mapmix.inference.map.exact.pool import Columns
from mapmix.inference.map.exact.relaxation import Solution

_WHOLE = 1e-4  # a share this near 0 or 1 is taken to be that


@dataclass(eq=False)
class Branch:
    """The partitions that keep each atom together, and some pairs of ties apart."""

    bounds: Floats  # on their log joint, by K; -inf where K belongs to another branch
    atom_of: Ints  # by tie
    apart: tuple[tuple[int, int], ...]
    centre: Floats  # prices to start from
    ties_stay_whole: bool  # unless all their rows stand alone; if not, only K is split on

    def allowed(self, columns: Columns) -> Columns:
        if not self.apart and self.atom_of.max() + 1 == len(self.atom_of):
            return columns
        members = columns.members
        leaders = np.unique(self.atom_of, return_index=True)[1][self.atom_of]
        allowed = (members == members[:, leaders]).all(axis=1)
        for a, b in self.apart:
            allowed &= ~(members[:, a] & members[:, b])
        return columns.take(allowed)

    def atom_choices(self) -> list[Ints]:
        """``atom_of`` with one atom of each pair kept apart left out as -1, in every least way."""
        ways = {frozenset[int]()}
        for pair in self.apart:
            ways = {way | {int(self.atom_of[tie])} for way, tie in product(ways, pair)}
            ways = {way for way in ways if not any(other < way for other in ways)}
        choices = []
        for way in sorted(map(sorted, ways)):
            kept = ~np.isin(np.arange(self.atom_of.max() + 1), way)
            choices.append(np.where(kept, np.cumsum(kept) - 1, -1)[self.atom_of])
        return choices

    def split(self, columns: Columns, solution: Solution) -> list[Branch]:
        """Two branches that both exclude this solution, or none if it is a partition."""
        parent, counts = replace(self, centre=solution.prices), np.arange(len(self.bounds))
        if solution.count_shares.max() < 1 - _WHOLE:
            fewer = counts <= solution.count_shares @ counts + _WHOLE / 2
            sides = [np.where(side, self.bounds, -np.inf) for side in (fewer, ~fewer)]
            if all(bounds.max() > -np.inf for bounds in sides):
                return [replace(parent, bounds=bounds) for bounds in sides]
        used = solution.shares > _WHOLE / len(solution.shares)
        together = (columns.members[used].T * solution.shares[used]) @ columns.members[used]
        doubt = np.minimum(together, 1 - together) * (self.atom_of != self.atom_of[:, None])
        if doubt.max() < _WHOLE or not self.ties_stay_whole:
            return []
        a, b = map(int, np.unravel_index(doubt.argmax(), doubt.shape))
        merged = np.where(self.atom_of == self.atom_of[a], self.atom_of[b], self.atom_of)
        return [
            replace(parent, atom_of=np.unique(merged, return_inverse=True)[1]),
            replace(parent, apart=(*self.apart, (a, b))),
        ]
