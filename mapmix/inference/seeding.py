"""Random centres that are spread out: k-means++ (Arthur & Vassilvitskii 2007)."""

import numpy as np

from mapmix.arrays import Floats


def spread_centres(points: Floats, n_centres: int, rng: np.random.Generator) -> Floats:
    """Each is a point, drawn in proportion to its squared distance from the nearest so far."""
    nearest, centres = np.full(len(points), 1e30), []
    for uniform in rng.random(n_centres):
        running = np.cumsum(nearest)
        centres.append(points[np.searchsorted(running, uniform * running[-1])])
        nearest = np.minimum(nearest, ((points - centres[-1]) ** 2).sum(axis=1))
    return np.array(centres)
