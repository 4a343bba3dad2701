"""Rough partitions from which to search."""

from functools import cached_property

import numpy as np

from mapmix.arrays import Floats, Ints
from mapmix.data.labels import as_labels
from mapmix.data.scales import column_scales
from mapmix.inference.seeding import spread_centres

# How many clusters, and on which principal axes, whitened; None is the standardised columns.
# Too many clusters comes first, since merging is easier than splitting.
_ALL, _AFTER_SIZE, _THINNEST = slice(None), slice(1, 3), slice(-1, None)
Recipe = tuple[int, slice | None]
RECIPES: tuple[Recipe, ...] = (
    (12, None), (6, _ALL), (5, None), (1, None), (3, None), (4, _AFTER_SIZE), (3, _ALL),
    (8, None), (2, None), (12, _ALL), (3, _THINNEST),
)  # fmt: skip
_CELLS_TRIED = 50_000  # by each chain, over its recipes
_FARTHEST = 6.0  # standard deviations; a wilder cell would decide every distance


def recipes_for(chain: int, n_chains: int, X: Floats, thorough: bool) -> tuple[Recipe, ...]:
    """The chains share the recipes out, and each also tries the first.

    Modes multiply with the columns, so ``thorough`` makes two tries a column if the table is small.
    """
    others, wanted = RECIPES[1:], min(2 * X.shape[1], _CELLS_TRIED // X.size) if thorough else 0
    count = max(2, -(-len(others) // n_chains), wanted)
    return RECIPES[0], *(others[(chain * count + i) % len(others)] for i in range(count))


class RoughPartitions:
    """k-means on several views of the rows, none of which depends on the columns' units.

    Whitening shows thin clusters that lie side by side, and leaving out the first axis shows
    clusters that differ in shape where most of the variation is in size.
    """

    def __init__(self, features: Floats, rng: np.random.Generator) -> None:
        clipped = np.clip(column_scales(features).standardise(features), -_FARTHEST, _FARTHEST)
        self.standardised, self.rng = clipped - clipped.mean(axis=0), rng

    @cached_property
    def whitened(self) -> Floats:
        left, lengths, _ = np.linalg.svd(self.standardised, full_matrices=False)
        return np.asarray(left[:, lengths > 1e-6 * lengths[0]] * np.sqrt(len(left)))

    def __call__(self, n_clusters: int, axes: slice | None = None) -> Ints:
        points = self.standardised if axes is None else self.whitened[:, axes]
        return _k_means(points, min(n_clusters, max(1, len(points) // 3)), self.rng)


def _k_means(points: Floats, n_clusters: int, rng: np.random.Generator) -> Ints:
    """A few of Lloyd's steps from k-means++ seeds."""
    centres, numbers = spread_centres(points, n_clusters, rng), np.arange(n_clusters)
    for _ in range(6):
        # Ties, common on a grid, go to the first centre rather than by rounding error.
        labels = ((centres**2).sum(axis=1) / 2 + 1e-7 * numbers - points @ centres.T).argmin(axis=1)
        members = (labels == numbers[:, None]).astype(float)
        centres = members @ points / np.maximum(members.sum(axis=1, keepdims=True), 1)
    return as_labels(labels)
