"""Slice and Gibbs steps for the hyperparameters of ``wishart_hyperpriors``.

They are drawn with the clusters' parameters integrated out. For a cluster of k rows with mean m and
centred scatter M, write B = nu0 sigma0 + M and q = (m - mu0)' B^-1 (m - mu0). In each block,

    |S_k| = |B| (1 + w q),    w = kappa0 k / (kappa0 + k)

so once B is inverted, a new kappa0, mu0 or entry of sigma0 is scored in O(1) a cluster.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from mapmix.arrays import Floats, Ints
from mapmix.compiled.jit import compiled, inlined, inner
from mapmix.compiled.reference import by_reference
from mapmix.models.algebra import NUMPY
from mapmix.models.cholesky import dot, factorise, invert_factor, invert_whitened, whiten
from mapmix.models.hyperpriors import TRIES, shrink_window

LEAST_NU0, LOG_EXCESS_NU0 = 2.0, math.log(5.0)
# 1 / kappa0 is the variance of the clusters' means, as a multiple of that within a cluster.
LEAST_RATIO, LOG_EXCESS_RATIO = 2.0, math.log(8.0)
LOG_VARIANCE, LOG_VARIANCE_SD = math.log(0.25), 2.0
_RIDGE = 1 + 1e-12  # on the diagonal, so that a gross outlier leaves a scatter positive definite


class Summary(NamedTuple):
    """A partition's statistics. The blocks of a matrix are stacked: (column, place in block)."""

    edges: Ints  # block b is columns edges[b] up to edges[b + 1]
    sizes: Floats  # (cluster,)
    means: Floats  # (cluster, column)
    scatters: Floats  # (cluster, column, place): M


class Fixed(NamedTuple):
    is_free: Any  # mu0, kappa0, nu0, sigma0
    sigma0: Floats  # (column, place): as given, or 0
    floor: Floats
    ties: Floats
    mu0_precision: float


class Scratch(NamedTuple):
    inverses: Floats  # (cluster, column, place): B^-1
    pulls: Floats  # (cluster, column): B^-1 (m - mu0)
    distances: Floats  # (cluster, block): q
    matrices: Floats
    vector: Floats
    offsets: Floats


def summarise(rows: Floats, labels: Ints, edges: Ints) -> Summary:
    sizes, d = NUMPY.sizes(labels), rows.shape[1]
    scatters = np.zeros((len(sizes), d, np.diff(edges).max()))
    summary = Summary(edges, sizes, np.zeros((len(sizes), d)), scatters)
    _accumulate(summary, rows, labels, np.empty(d))
    return summary


@compiled
def _accumulate(summary: Summary, rows: Floats, labels: Ints, offsets: Floats) -> None:
    edges, sizes, means, scatters = summary
    for row in range(len(rows)):
        for j in range(rows.shape[1]):
            means[labels[row], j] += rows[row, j] / sizes[labels[row]]
    for row in range(len(rows)):
        k = labels[row]
        for block in range(len(edges) - 1):
            first = edges[block]
            for j in range(edges[block + 1] - first):
                offsets[j] = offset = rows[row, first + j] - means[k, first + j]
                for i in range(np.uint64(j)):
                    scatters[k, first + j, i] += offset * offsets[i]
                scatters[k, first + j, j] += offset * offset * _RIDGE


@compiled
def redraw(
    summary: Summary,
    fixed: Fixed,
    scratch: Scratch,
    mu0: Floats,
    kappa0: float,
    nu0: float,
    variances: Floats,
    rng: np.random.Generator,
) -> tuple[float, float]:
    """One step for each free value. Changes ``mu0`` and ``variances``; returns kappa0 and nu0."""
    summary, fixed, scratch = by_reference(summary), by_reference(fixed), by_reference(scratch)
    if fixed.is_free[2]:
        nu0 = _redraw_nu0(summary, fixed, scratch, mu0, kappa0, nu0, variances, rng)
    if not math.isfinite(_log_marginal(summary, fixed, scratch, mu0, kappa0, nu0, variances)):
        return kappa0, nu0
    _invert(summary, scratch)
    _measure_distances(summary, scratch, mu0)
    for block in range(len(summary.edges) - 1 if fixed.is_free[3] else 0):
        for j in range(summary.edges[block], summary.edges[block + 1]):
            _redraw_variance(summary, fixed, scratch, block, j, kappa0, nu0, variances, rng)
    if fixed.is_free[1]:
        kappa0 = _redraw_kappa0(summary, scratch, kappa0, nu0, rng)
    for block in range(len(summary.edges) - 1 if fixed.is_free[0] else 0):
        _redraw_mu0(summary, fixed, scratch, block, mu0, kappa0, nu0, rng)
    return kappa0, nu0


@inlined
def _weight(kappa0: float, size: float) -> float:
    return kappa0 * size / (kappa0 + size)


@inlined
def _log_variance_prior(variance: float) -> float:
    return -(((math.log(variance) - LOG_VARIANCE) / LOG_VARIANCE_SD) ** 2) / 2


@inlined
def _diagonal(fixed: Fixed, j: int, nu0: float, variance: float) -> float:
    """A drawn sigma0's entry of nu0 sigma0."""
    return float(nu0 * variance + (nu0 + fixed.ties[j]) * fixed.floor[j])


@inner
def _log_marginal(
    summary: Summary,
    fixed: Fixed,
    scratch: Scratch,
    mu0: Floats,
    kappa0: float,
    nu0: float,
    variances: Floats,
) -> float:
    """The terms of the sum of log f_k that depend on nu0. Leaves B's factors in ``inverses``."""
    total, whitened = 0.0, scratch.matrices[1, 0]
    for block in range(len(summary.edges) - 1):
        first, width = summary.edges[block], summary.edges[block + 1] - summary.edges[block]
        freedom, matrix = nu0 + width + 1, scratch.matrices[0, :width, :width]
        for k in range(-1, len(summary.sizes)):  # the prior, then each cluster
            size = summary.sizes[k] if k >= 0 else 0.0
            for j in range(width):
                for i in range(j + 1):
                    scatter = summary.scatters[k, first + j, i] if k >= 0 else 0.0
                    matrix[j, i] = nu0 * fixed.sigma0[first + j, i] + scatter
                matrix[j, j] += _diagonal(fixed, first + j, nu0, variances[first + j])
            factor = scratch.inverses[max(k, 0), first : first + width, :width]
            log_det, q, log_gammas = factorise(matrix, factor), 0.0, 0.0
            for j in range(width):
                log_gammas += math.lgamma((freedom + size - j) / 2)
                offset = summary.means[k, first + j] - mu0[first + j] if k >= 0 else 0.0
                whitened[j] = (offset - dot(factor[j], whitened, j)) * factor[j, j]
                q += whitened[j] ** 2
            log_det += math.log1p(_weight(kappa0, size) * q)
            term = log_gammas - (freedom + size) / 2 * log_det
            total += term if k >= 0 else -len(summary.sizes) * term
    return total


@inner
def _redraw_nu0(
    summary: Summary,
    fixed: Fixed,
    scratch: Scratch,
    mu0: Floats,
    kappa0: float,
    nu0: float,
    variances: Floats,
    rng: np.random.Generator,
) -> float:
    """sigma0 moves too, so as to keep the clusters' mean precision, which the rows pin down."""
    shrink_window(scratch.offsets, rng)
    height, moved = math.inf, scratch.vector
    for attempt in range(-1, TRIES):  # the current value sets the height
        log_excess = math.log(nu0 - LEAST_NU0) + (scratch.offsets[attempt] if attempt >= 0 else 0.0)
        new, score = LEAST_NU0 + math.exp(log_excess), -((log_excess - LOG_EXCESS_NU0) ** 2) / 2
        for block in range(len(summary.edges) - 1):
            extra = summary.edges[block + 1] - summary.edges[block] + 1
            for j in range(summary.edges[block], summary.edges[block + 1]):
                moved[j] = variances[j] * (1 + extra / new) / (1 + extra / nu0)
                score += _log_variance_prior(moved[j]) if fixed.is_free[3] else 0.0
        score += _log_marginal(summary, fixed, scratch, mu0, kappa0, new, moved)
        if attempt < 0:
            height = score + math.log1p(-rng.random())
        elif score > height:
            for j in range(len(variances)):
                variances[j] = moved[j]
            return new
    return nu0


@inner
def _invert(summary: Summary, scratch: Scratch) -> None:
    for block in range(len(summary.edges) - 1):
        first, width = summary.edges[block], summary.edges[block + 1] - summary.edges[block]
        for k in range(len(summary.sizes)):
            own = scratch.inverses[k, first : first + width, :width]
            whitener = scratch.matrices[0, :width, :width]
            for j in range(width):
                for i in range(j + 1):
                    whitener[j, i] = own[j, i]
            invert_factor(whitener)
            invert_whitened(whitener, own)


@inner
def _measure_distances(summary: Summary, scratch: Scratch, mu0: Floats) -> None:
    for block in range(len(summary.edges) - 1):
        first, last = summary.edges[block], summary.edges[block + 1]
        for k in range(len(summary.sizes)):
            q = 0.0
            for j in range(first, last):
                pull = 0.0
                for i in range(first, last):
                    pull += scratch.inverses[k, j, i - first] * (summary.means[k, i] - mu0[i])
                scratch.pulls[k, j] = pull
                q += pull * (summary.means[k, j] - mu0[j])
            scratch.distances[k, block] = q


@inner
def _redraw_variance(
    summary: Summary,
    fixed: Fixed,
    scratch: Scratch,
    block: int,
    j: int,
    kappa0: float,
    nu0: float,
    variances: Floats,
    rng: np.random.Generator,
) -> None:
    """Adding c to B_jj multiplies |S_k| by 1 + c (S_k^-1)_jj, and changes B^-1 by rank one."""
    first, width = summary.edges[block], summary.edges[block + 1] - summary.edges[block]
    freedom, old = nu0 + width + 1, variances[j]
    inverses, pulls, distances = scratch.inverses, scratch.pulls, scratch.distances
    height = _log_variance_prior(old) + math.log1p(-rng.random())
    shrink_window(scratch.offsets, rng)
    for attempt in range(TRIES):
        new = old * math.exp(scratch.offsets[attempt])
        change, score = nu0 * (new - old), _log_variance_prior(new)
        prior_term = freedom / 2 * math.log1p(change / _diagonal(fixed, j, nu0, old))
        for k in range(len(summary.sizes)):
            w = _weight(kappa0, summary.sizes[k])
            entry = inverses[k, j, j - first] - w * pulls[k, j] ** 2 / (1 + w * distances[k, block])
            score += prior_term - (freedom + summary.sizes[k]) / 2 * math.log1p(change * entry)
        if score > height:
            variances[j] = new
            break
    change, row = nu0 * (variances[j] - old), scratch.vector
    for k in range(len(summary.sizes)):
        gain, pull = change / (1 + change * inverses[k, j, j - first]), pulls[k, j]
        distances[k, block] -= gain * pull**2
        for i in range(width):
            row[i] = inverses[k, j, i]
        for a in range(width):
            pulls[k, first + a] -= gain * pull * row[a]
            for b in range(np.uint64(width)):
                inverses[k, first + a, b] -= gain * row[a] * row[b]


@inner
def _redraw_kappa0(
    summary: Summary, scratch: Scratch, kappa0: float, nu0: float, rng: np.random.Generator
) -> float:
    shrink_window(scratch.offsets, rng)
    height = math.inf
    for attempt in range(-1, TRIES):
        log_excess = math.log(1 / kappa0 - LEAST_RATIO)
        log_excess += scratch.offsets[attempt] if attempt >= 0 else 0.0
        new = 1 / (LEAST_RATIO + math.exp(log_excess))
        score = -((log_excess - LOG_EXCESS_RATIO) ** 2) / 2
        for k in range(len(summary.sizes)):
            size = summary.sizes[k]
            score -= summary.means.shape[1] / 2 * math.log1p(size / new)
            for block in range(len(summary.edges) - 1):
                freedom = nu0 + summary.edges[block + 1] - summary.edges[block] + 1
                growth = _weight(new, size) * scratch.distances[k, block]
                score -= (freedom + size) / 2 * math.log1p(growth)
        if attempt < 0:
            height = score + math.log1p(-rng.random())
        elif score > height:
            return new
    return kappa0


@inner
def _redraw_mu0(
    summary: Summary,
    fixed: Fixed,
    scratch: Scratch,
    block: int,
    mu0: Floats,
    kappa0: float,
    nu0: float,
    rng: np.random.Generator,
) -> None:
    """A cluster's term (1 + w q)^-a is a Gamma mixture of Normals: draw its Gamma, then mu0."""
    first, width = summary.edges[block], summary.edges[block + 1] - summary.edges[block]
    precision, whitener = scratch.matrices[0, :width, :width], scratch.matrices[1, :width, :width]
    shift = scratch.vector  # precision (the conditional mean - mu0)
    for j in range(width):
        shift[j] = -fixed.mu0_precision * mu0[first + j]
        for i in range(j + 1):
            precision[j, i] = fixed.mu0_precision * (i == j)
    for k in range(len(summary.sizes)):
        w, shape = _weight(kappa0, summary.sizes[k]), (nu0 + width + 1 + summary.sizes[k]) / 2
        strength = 2 * w * rng.standard_gamma(shape) / (1 + w * scratch.distances[k, block])
        for j in range(width):
            shift[j] += strength * scratch.pulls[k, first + j]
            for i in range(j + 1):
                precision[j, i] += strength * scratch.inverses[k, first + j, i]
    if math.isnan(whiten(precision, whitener)):
        return
    for j in range(width):
        whitened = rng.standard_normal()
        for i in range(j + 1):
            whitened += whitener[j, i] * shift[i]
        for i in range(j + 1):
            mu0[first + i] += whitener[j, i] * whitened
