"""Where further rows go under a partition prior, given the clusters of the rows so far.

The next row after n rows in K clusters joins a cluster with weight (size - s), and opens one with
weight V_{n+1}(K + 1) / V_{n+1}(K). Everything here follows from that, for any prior.
"""

import math
from bisect import bisect_left
from functools import lru_cache

import numpy as np

from mapmix.arrays import Floats, Ints
from mapmix.models.algebra import NUMPY
from mapmix.models.priors.partition_priors import PartitionPrior

UNSEEN = 8  # the clusters that share the weight left for those not yet seen


@lru_cache(maxsize=4096)
def _log_v(prior: PartitionPrior, n_rows: int, n_clusters: int) -> float:
    return float(prior.log_v(n_rows, np.array([n_clusters]))[0])


def opening_weight(prior: PartitionPrior, n_rows: int, n_clusters: int) -> float:
    if n_rows == 0:
        return 1.0
    return math.exp(
        _log_v(prior, n_rows + 1, n_clusters + 1) - _log_v(prior, n_rows + 1, n_clusters)
    )


def log_total_weight(prior: PartitionPrior, n_rows: int, n_clusters: int) -> float:
    """The log of the sum of the next row's weights, which is V_n(K) / V_{n+1}(K)."""
    return math.log(n_rows - n_clusters * prior.s + opening_weight(prior, n_rows, n_clusters))


def draw_weights(prior: PartitionPrior, sizes: Ints, rng: np.random.Generator) -> Floats:
    """The mixture's weights: those of the K clusters, then ``UNSEEN`` more by breaking sticks.

    This is Pitman's (1996) posterior. Where the prior averages over alpha or m, it is the one
    with the same mean.
    """
    opening = opening_weight(prior, int(sizes.sum()), len(sizes))
    masses = rng.gamma(np.append(sizes - prior.s, opening))
    later = np.maximum(opening + prior.s * np.arange(1, UNSEEN), 1e-12)
    sticks = np.append(rng.beta(1 - prior.s, later), 1.0)
    shares = sticks * np.append(1.0, np.cumprod(1 - sticks[:-1]))
    return np.asarray(np.append(masses[:-1], masses[-1] * shares) / masses.sum())


def seat_more(prior: PartitionPrior, sizes: Ints, n_more: int, rng: np.random.Generator) -> Ints:
    """The labels of further rows; new clusters are numbered from K on."""
    labels, seated = np.empty(n_more, np.int64), 0
    while seated < n_more:
        joining = _rows_before_opening(prior, sizes, n_more - seated, rng)
        # Until a cluster opens, the rows follow a Polya urn.
        run = rng.choice(len(sizes), joining, p=rng.dirichlet(sizes - prior.s))
        labels[seated : seated + joining] = run
        labels[seated + joining :] = len(sizes)
        sizes = np.append(sizes + np.bincount(run, minlength=len(sizes)), 1)
        seated += joining + 1
    return labels


def _rows_before_opening(
    prior: PartitionPrior, sizes: Ints, at_most: int, rng: np.random.Generator
) -> int:
    """By inverting P(the next m rows open nothing) = (n - K s)^(m) V_{n+m}(K) / V_n(K), rising."""
    n, k = int(sizes.sum()), len(sizes)

    def surprise(m: int) -> float:
        joins = float(NUMPY.log_rising(np.array(n - k * prior.s), np.array(m)))
        return _log_v(prior, n, k) - _log_v(prior, n + m, k) - joins

    return bisect_left(range(1, at_most + 1), rng.exponential(), key=surprise)
