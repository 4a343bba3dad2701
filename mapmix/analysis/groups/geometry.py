"""Where the pieces lie: which rows are neighbours, and what shape two sets make together.

Leak alone cannot tell two populations that overlap from one that the model had to cut in two. The
halves of a band, or of a flat or sharply skewed population, leak as little as two Gaussians 3.5
standard deviations apart. ``stretch`` and ``hump`` are factors by which their leak is raised.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import expit

from mapmix.arrays import Bools, Floats, Ints
from mapmix.data.scales import column_scales
from mapmix.models.algebra import cluster_rows

_MOST_AXES = 100
_NEIGHBOURS = 20
_FURTHER = 1.4  # than a row's farthest companion in its piece: the longest link
_ROWS_LINKED = 3000
_ROUND_ENOUGH = 1.6  # length over width, below which a set is no band
_LONGEST = 5.5  # or else two rings that share no row could be taken for one
_ONE_HUMP = 3.0  # the factor where a single simple density fits better than two Normals
_STRONG_ODDS = np.log(20)  # the odds on that density at which the factor is halfway there
_CROSSING = 0.45  # keeps lines apart until they leak 0.4; the halves of one line leak 0.5


def standard_points(features: Floats) -> tuple[Floats, Floats]:
    """Features free of units, on their leading axes if they are many; and a least covariance."""
    scales = column_scales(features)
    points, floor = scales.standardise(features), np.diag(scales.step**2 / 12)
    if points.shape[1] > _MOST_AXES:
        axes = np.linalg.svd(points[some_rows(len(points))], full_matrices=False)[2][:_MOST_AXES]
        return points @ axes.T, axes @ floor @ axes.T
    return points, floor


def some_rows(n_rows: int) -> Ints:
    return np.random.default_rng(0).permutation(n_rows)[:_ROWS_LINKED]


@dataclass(frozen=True, eq=False)
class Geometry:
    """Of the rows that are not background. A set of pieces is a mask over them."""

    points: Floats  # (row, axis)
    floor: Floats  # (axis, axis): the covariance of rounding
    pieces: Ints  # (row,)

    @cached_property
    def sizes(self) -> Ints:
        return np.bincount(self.pieces)

    @cached_property
    def means(self) -> Floats:
        return np.array([own.mean(axis=0) for own in cluster_rows(self.points, self.pieces)])

    @cached_property
    def _scatters(self) -> Floats:
        offsets = cluster_rows(self.points - self.means[self.pieces], self.pieces)
        return np.array([own.T @ own for own in offsets])

    @cached_property
    def _typical(self) -> Floats:
        """The covariance within pieces, shrunk a little to its diagonal."""
        within = self._scatters.sum(axis=0) / len(self.points)
        return np.asarray(0.9 * within + 0.1 * np.diag(np.diag(within)) + self.floor)

    def _whitened(self, points: Floats) -> Floats:
        return np.asarray(points @ np.linalg.inv(np.linalg.cholesky(self._typical)).T)

    @cached_property
    def nearness(self) -> Floats:
        """(piece, piece): falls from 1 with the distance between their means."""
        return np.asarray(1 / (1 + _squared_distances(self._whitened(self.means))) ** 2)

    @cached_property
    def links(self) -> Floats:
        """(piece, piece): pairs of rows that are among each other's nearest, in rows' worth.

        The rows of a small piece must look outside it, but only a little further than across it.
        """
        rows = some_rows(len(self.points))
        pieces, squares = self.pieces[rows], _squared_distances(self._whitened(self.points[rows]))
        count = min(_NEIGHBOURS, len(rows) // 3)
        nearest = np.sort(np.partition(squares, count)[:, : count + 1])  # the 0th is the row itself
        companions = np.minimum(np.bincount(pieces)[pieces] - 1, count)
        across = nearest[np.arange(len(rows)), companions]
        reach = np.minimum(nearest[:, -1], _FURTHER**2 * across)
        first, second = np.nonzero((squares < reach) & (squares < reach[:, None]))
        links = np.zeros((len(self.sizes),) * 2)
        np.add.at(links, (pieces[first], pieces[second]), 1)
        return links / max(count, 1) * len(self.points) / len(rows)

    def stretch(self, first: Bools, second: Bools, contact: Floats, clusters: list[float]) -> float:
        """``contact`` weighs each pair of pieces; ``clusters`` is how many each set needs."""
        covariances = [self._moments(side)[1] for side in (first, second)]
        length = np.linalg.eigvalsh(covariances)[:, -1].min() ** 0.5
        width = self._width(contact * np.outer(first, second))
        # Two single clusters are no band, however long; and in one column no set has any width.
        longest = min(max(min(clusters), max(clusters) ** 0.5), _LONGEST)
        return float(np.clip(length / (_ROUND_ENOUGH * width), 1, longest))

    def hump(self, first: Bools, second: Bools) -> float:
        (start, own), (end, other) = self._moments(first), self._moments(second)
        along = self.points @ np.linalg.solve(own + other, end - start)  # Fisher's discriminant
        odds = log_odds_of_one_hump(along[first[self.pieces]], along[second[self.pieces]])
        return float(1 + (_ONE_HUMP - 1) * expit(odds - _STRONG_ODDS))

    def _moments(self, chosen: Bools | list[int]) -> tuple[Floats, Floats]:
        """A set's mean and covariance, which one typical row keeps from being singular."""
        sizes = self.sizes[chosen]
        mean = sizes @ self.means[chosen] / sizes.sum()
        offsets = self.means[chosen] - mean
        scatter = self._scatters[chosen].sum(axis=0) + offsets.T * sizes @ offsets
        return mean, (scatter + self._typical) / (sizes.sum() + 1)

    def _width(self, contact: Floats) -> float:
        """The widest standard deviation of the two closest pieces, across the line between them."""
        pair = divmod(int(contact.argmax()), len(contact))
        (start, own), (end, other) = (self._moments([piece]) for piece in pair)
        line = end - start + 1e-30
        across = np.eye(len(line)) - np.outer(line, line) / (line @ line)
        # Pieces that slant off the line in opposite ways make a bend, which is not width.
        slants = [each @ line / np.sqrt(line @ each @ line) for each in (own, other)]
        bend = (slants[0] - slants[1]) / 2
        covariance = across @ ((own + other) / 2 - np.outer(bend, bend)) @ across
        return float(max(np.linalg.eigvalsh(covariance)[-1], 1e-30) ** 0.5)


class CrossingGeometry(Geometry):
    """Regressions may run through the same space, so only the rows that they share count."""

    @cached_property
    def links(self) -> Floats:
        return np.zeros((len(self.sizes),) * 2)

    def stretch(self, *_: Any, **__: Any) -> float:
        return 1.0

    def hump(self, *_: Any, **__: Any) -> float:
        return _CROSSING


def _squared_distances(points: Floats) -> Floats:
    norms = (points**2).sum(axis=1)
    return np.asarray(np.maximum(norms[:, None] + norms - 2 * points @ points.T, 0))


def log_odds_of_one_hump(first: Floats, second: Floats) -> float:
    """The log likelihood of the better of two simple densities, less that of a Normal for each.

    One is the uniform. The other is the asymmetric Laplace, which includes the exponential: if the
    rows fall short of its peak by a on average and exceed it by b, the mean log likelihood is
    -1 - 2 log(sqrt(a) + sqrt(b)).
    """
    x = np.sort(np.concatenate([first, second]))
    if min(first.std(), second.std()) <= 1e-9 * (extent := x[-1] - x[0]):
        return -np.inf  # a pile of equal rows is a hump of its own
    normals = [
        np.log(len(own) / len(x) / own.std()) - ((x - own.mean()) / own.std()) ** 2 / 2
        for own in (first, second)
    ]
    two = np.logaddexp(*normals).mean() - np.log(2 * np.pi) / 2
    x = x - x[0]
    below = (x * np.arange(1, len(x) + 1) - np.cumsum(x)) / len(x)
    above = below + x.mean() - x
    laplace = -1 - 2 * np.log((np.sqrt(np.abs(below)) + np.sqrt(np.abs(above))).min())
    return float(len(x) * (max(-np.log(extent), laplace) - two))
