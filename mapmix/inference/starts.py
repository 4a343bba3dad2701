"""Rough partitions from which to search, and the rows on which to do it."""

from collections.abc import Iterator
from itertools import cycle

import numpy as np

from mapmix.arrays import Floats, Ints
from mapmix.models.column_scales import column_scales
from mapmix.models.data import as_labels

# (clusters, whitened). Too many clusters comes first: merging is easier than splitting.
_RECIPES = (
    (12, False), (6, True), (5, False), (1, False), (3, False), (3, True), (8, False), (2, False),
    (12, True), (4, True),
)  # fmt: skip
N_RECIPES = len(_RECIPES)
_FARTHEST = 6.0  # standard deviations; a wilder cell would decide every distance


def rough_partitions(features: Floats, rng: np.random.Generator) -> Iterator[Ints]:
    """k-means without end, on standardised columns and on whitened ones.

    Whitening shows thin clusters that lie side by side. Neither depends on the columns' units.
    """
    standardised = np.clip(column_scales(features).standardise(features), -_FARTHEST, _FARTHEST)
    standardised -= standardised.mean(axis=0)
    whitened = None
    for n_clusters, whiten in cycle(_RECIPES):
        if whiten and whitened is None:
            left, lengths, _ = np.linalg.svd(standardised, full_matrices=False)
            whitened = left * np.sqrt(len(left)) * (lengths > 1e-6 * lengths[0])
        points = whitened if whiten and whitened is not None else standardised
        yield _k_means(points, min(n_clusters, max(1, len(points) // 3)), rng)


def _k_means(points: Floats, n_clusters: int, rng: np.random.Generator) -> Ints:
    """A few of Lloyd's steps from k-means++ seeds (Arthur & Vassilvitskii 2007)."""
    nearest, seeds = np.full(len(points), 1e30), []
    for uniform in rng.random(n_clusters):
        running = np.cumsum(nearest)
        seeds.append(points[np.searchsorted(running, uniform * running[-1])])
        nearest = np.minimum(nearest, ((points - seeds[-1]) ** 2).sum(axis=1))
    centres, numbers = np.array(seeds), np.arange(n_clusters)
    for _ in range(6):
        # Ties, common on a grid, go to the first centre rather than by rounding error.
        labels = ((centres**2).sum(axis=1) / 2 + 1e-7 * numbers - points @ centres.T).argmin(axis=1)
        members = (labels == numbers[:, None]).astype(float)
        centres = members @ points / np.maximum(members.sum(axis=1, keepdims=True), 1)
    return as_labels(labels)


def without_copies(features: Floats) -> Ints:
    """The rows to learn from: all but the repeats of a row that rounding cannot explain.

    A row entered twice would teach that clusters can be points. On a grid, though, equal rows are
    natural and have neighbours, so a row counts at most once more than all its neighbours together.
    """
    scales = column_scales(features)
    if (scales.ties == 1).any():
        return np.arange(len(features))
    from scipy.spatial import KDTree

    in_steps = scales.standardise(features) / np.sqrt(4 * scales.least_variance)
    distinct, kinds, counts = np.unique(in_steps, axis=0, return_inverse=True, return_counts=True)
    repeated, kinds = counts > 1, kinds.ravel()
    near = KDTree(in_steps).query_ball_point(distinct[repeated], 1.5, p=np.inf, return_length=True)
    allowed = np.ones(len(counts))
    allowed[repeated] += near - counts[repeated]
    order = np.argsort(kinds, kind="stable")
    earlier_copies = np.arange(len(order)) - (np.cumsum(counts) - counts)[kinds[order]]
    return np.sort(order[earlier_copies < allowed[kinds[order]]])
