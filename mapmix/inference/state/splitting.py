"""Greedy splits: distances propose an order for a cluster's rows, and the score picks the cut."""

import numpy as np

from mapmix.arrays import Bools, Floats, Ints
from mapmix.data.labels import as_labels
from mapmix.inference.state.climbing import LEAST_GAIN
from mapmix.inference.state.cuts import cut_scores
from mapmix.inference.state.partition import Partition
from mapmix.models.algebra import NUMPY, cluster_rows

_FEWEST_HALVED, _AXES_HALVED = 10, 5


def split_where_better(partition: Partition, features: Floats, rng: np.random.Generator) -> bool:
    """Try once to split each cluster. Answers whether any did."""
    labels, features = partition.labels, partition.constraints.averaged(features)
    sizes = np.bincount(partition.constraints.of_units(labels))
    scaled, members = (
        scaled_features(features, labels),
        cluster_rows(np.arange(len(labels)), labels),
    )
    log_v, opened = partition.log_v(2 * len(members))[len(members) :], 0
    for rows in (members[k] for k in np.flatnonzero(sizes > 1)):
        ordered = rows[partition.constraints.sorting(two_means(scaled[rows], rng), rows)]
        scores = cut_scores(partition, ordered)
        cut = 1 + np.argmax(scores[1:-1])
        gain = scores[cut] - scores[0] + log_v[opened + 1] - log_v[opened]
        if gain > LEAST_GAIN + 1e-13 * abs(scores[0]):
            labels[ordered[cut:]] = len(members) + opened
            opened += 1
    if opened:
        partition.assign(labels)
    return opened > 0


def scaled_features(features: Floats, labels: Ints) -> Floats:
    """In units of the spread within clusters."""
    centred = features - features[0]
    means = NUMPY.sums(centred, labels) / NUMPY.sizes(labels)[:, None]
    spreads = np.abs(centred - means[labels]).mean(axis=0) + 1e-3 * np.abs(centred).mean(axis=0)
    return np.asarray(centred / np.where(spreads > 0, spreads, 1.0))


def two_means(points: Floats, rng: np.random.Generator) -> Floats:
    """Each point's position across the boundary that a few steps of 2-means find."""
    centred = points - points.mean(axis=0)
    positions = centred @ centred[rng.integers(len(points))]
    beyond: Bools = np.zeros(len(points), dtype=bool)
    for _ in range(5):
        before, beyond = beyond, positions > 0
        count = np.count_nonzero(beyond)
        if not 0 < count < len(points) or beyond.tobytes() == before.tobytes():
            break
        # The points are centred, so the sides' means are total / count and -total / the rest.
        total, rest = beyond @ centred, len(points) - count
        positions = centred @ total - total @ total * (1 / count - 1 / rest) / 2
    return np.asarray(positions)


def halve_all(partition: Partition, features: Floats, rng: np.random.Generator) -> None:
    """Split every cluster, the largest first, whether or not that gains."""
    labels, features = partition.labels, partition.constraints.averaged(features)
    scaled = scaled_features(features, labels)
    members = cluster_rows(np.arange(len(labels)), labels)
    allowed = np.isfinite(partition.log_v(2 * len(members))[len(members) + 1 :]).sum()
    large = [rows for rows in members if len(rows) >= _FEWEST_HALVED]
    for new, rows in enumerate(sorted(large, key=len, reverse=True)[:allowed], len(members)):
        labels[rows[two_means(_on_leading_axes(scaled[rows]), rng) > 0]] = new
    partition.assign(as_labels(labels))


def _on_leading_axes(points: Floats) -> Floats:
    """Whitened, so that the cut need not be across the longest."""
    left, lengths, _ = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)
    return np.asarray((left * (lengths > 1e-6 * lengths[0]))[:, :_AXES_HALVED])
