"""The two loops over rows that partition priors need."""

import numpy as np

from mapmix.arrays import Floats, Ints
from mapmix.compiled.jit import compiled


@compiled
def seat(alpha: float, s: float, uniforms: Floats) -> Ints:
    """Seat rows in turn: in a cluster with weight (size - s), or alone with weight alpha + K s."""
    labels, sizes = np.zeros(len(uniforms), np.int64), np.zeros(len(uniforms) + 1)
    sizes[0], n_clusters = 1, 1
    for row in range(1, len(uniforms)):
        remaining, cluster = uniforms[row] * (row + alpha), 0
        while cluster < n_clusters and remaining >= sizes[cluster] - s:
            remaining -= sizes[cluster] - s
            cluster += 1
        labels[row], n_clusters = cluster, max(n_clusters, cluster + 1)
        sizes[cluster] += 1
    return labels


@compiled
def cohesion_sum_ratios(n_rows: int, s: float, most: int) -> Floats:
    """C(n, k) / C(n, k - 1) for k up to ``most``, with 1 at k = 1.

    C(n, k) is the sum, over partitions into k clusters, of the product of their cohesions. Seating
    one more row gives C(n + 1, k) = C(n, k - 1) + (n - k s) C(n, k). Ratios do not overflow.
    """
    ratios = np.zeros(most)
    ratios[0] = 1
    for n in range(1, n_rows):
        for k in range(min(n + 1, most), 1, -1):
            below = 1 / ratios[k - 2] if k > 2 else 0.0
            ratios[k - 1] = (1 + (n - k * s) * ratios[k - 1]) / (below + n - (k - 1) * s)
    return ratios
