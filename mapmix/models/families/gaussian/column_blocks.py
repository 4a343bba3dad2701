"""Partitions of the columns into independent blocks, given a partition of the rows.

A block of a Normal-inverse-Wishart prior is one too, with the same nu0 and kappa0, and its S_k is a
submatrix of the whole S_k. So blocks are scored from the clusters' S_k alone. Every partition of
the columns is equally probable a priori.
"""

import math
from typing import NamedTuple

import numpy as np

from mapmix.arrays import Floats, Ints
from mapmix.compiled.jit import compiled, inner
from mapmix.compiled.reference import by_reference
from mapmix.data.labels import as_labels
from mapmix.models.algebra import NUMPY


class _Evidence(NamedTuple):
    scales: Floats  # (1 + cluster, column, column): the prior's S, then each S_k; lower triangles
    freedoms: Floats  # nu0 + 1 + k for each of those; a block adds its width
    counts: Floats  # how each log determinant counts: K for the prior's, -1 for the others
    log_gammas: Floats  # by width, summed over clusters
    members: Ints  # scratch space
    factor: Floats  # scratch space


def resample_blocks(
    scales: Floats, sizes: Floats, nu0: float, current: Ints, rng: np.random.Generator
) -> Ints:
    """One Gibbs sweep over the columns."""
    d, block_of = len(current), current.copy()
    by_width = NUMPY.log_rising((nu0 + 2 + np.arange(d)) / 2, sizes[:, None] / 2).sum(axis=0)
    evidence = _Evidence(
        np.ascontiguousarray(scales),
        nu0 + 1 + np.append(0, sizes),
        np.append(len(sizes), -np.ones(len(sizes))),
        np.append(0, np.cumsum(by_width)),
        np.empty(d, dtype=np.int64),
        np.empty((d, d)),
    )
    _sweep(evidence, block_of, np.empty((2, d)), rng.random(d))
    return as_labels(block_of)


@inner
def _score(evidence: _Evidence, block_of: Ints, a: int, b: int) -> float:
    """The log marginal of blocks a and b as one, less terms that no regrouping changes."""
    members, factor, width = evidence.members, evidence.factor, 0
    for column in range(len(block_of)):
        if block_of[column] == a or block_of[column] == b:
            members[width], width = column, width + 1
    score: float = evidence.log_gammas[width]
    for c in range(len(evidence.scales) if width else 0):
        half_log_det = 0.0
        for i in range(width):  # Cholesky
            for j in range(i + 1):
                entry = evidence.scales[c, members[i], members[j]]
                for k in range(np.uint64(j)):
                    entry -= factor[np.uint64(i), k] * factor[np.uint64(j), k]
                factor[i, j] = math.sqrt(entry) if i == j else entry / factor[j, j]
            half_log_det += math.log(factor[i, i])
        score += evidence.counts[c] * (evidence.freedoms[c] + width) * half_log_det
    return score


@compiled
def _sweep(evidence: _Evidence, block_of: Ints, scratch: Floats, uniforms: Floats) -> None:
    evidence, scores, gains = by_reference(evidence), scratch[0], scratch[1]
    for block in range(len(block_of)):
        scores[block] = _score(evidence, block_of, block, block)
    for column in range(len(block_of)):
        top = gains[_weigh_blocks(evidence, block_of, column, scores, gains)]
        block_of[column] = chosen = _draw(gains, top, uniforms[column])
        scores[chosen] = _score(evidence, block_of, chosen, chosen)


@inner
def _unused(scores: Floats) -> int:
    """The first block with no columns; such a block scores exactly 0."""
    block = 0
    while scores[block] != 0:
        block += 1
    return block


@inner
def _weigh_blocks(
    evidence: _Evidence, block_of: Ints, column: int, scores: Floats, gains: Floats
) -> int:
    """Fill in what each block, and one new one, gains from the column. Returns the best."""
    own, block_of[column] = block_of[column], -1
    scores[own] = _score(evidence, block_of, own, own)
    new = best = _unused(scores)
    for block in range(len(gains)):
        gains[block] = -math.inf
        if block == new or scores[block] != 0:
            gains[block] = _score(evidence, block_of, block, -1) - scores[block]
    for block in range(len(gains)):
        best = block if gains[block] > gains[best] else best
    return best


@inner
def _draw(log_weights: Floats, top: float, uniform: float) -> int:
    total = 0.0
    for block in range(len(log_weights)):
        log_weights[block] = total = total + math.exp(log_weights[block] - top)
    block = 0
    while log_weights[block] <= uniform * total:
        block += 1
    return block
