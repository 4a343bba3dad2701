"""The E-step, fused with the sums for the next M-step: one pass over the rows, a tile at a time.

    log(weight_k density_k(x)) = log weight_k - log|2 pi Sigma_k| / 2 - |W_k (x - mean_k)|^2 / 2

Only entries inside blocks are touched. Sums are taken about the current means, so that clusters
far from the origin lose no digits.
"""

import math

from mapmix.arrays import Floats, Ints
from mapmix.compiled import elementary
from mapmix.compiled.jit import compiled, inlined, inner
from mapmix.compiled.lanes import (
    LaneArray,
    Lanes,
    as_lanes,
    broadcast,
    cumulative,
    largest,
    maximum,
    skip,
    where,
)
from mapmix.inference.em.steps import intervals, missing, pooled, strips
from mapmix.inference.em.steps.state import (
    TILE,
    BlockLayout,
    MixtureArrays,
    Moments,
    TiledRows,
    TileMemory,
)
from mapmix.inference.em.steps.strips import LENGTH
from mapmix.models.cholesky import invert_whitened

NEGLIGIBLE = -60.0  # a log responsibility below this counts as none
LOWEST = -1e300


@compiled
def expect(
    rows: TiledRows,
    layout: BlockLayout,
    summed_from: Ints,
    mixture: MixtureArrays,
    scratch: TileMemory,
    moments: Moments,
    by_row: Floats,
) -> tuple[float, float]:
    """Fill ``moments``. Returns the log likelihood, and the sum of log largest responsibilities.

    Row j of each scatter is summed from column ``summed_from[j]``. ``by_row`` is empty, or of
    shape (tile, K + 1, TILE) to receive the responsibilities and then the log density.
    """
    n_components, size = mixture.means.shape
    incomplete, noisy = len(rows.patterns) > 0, len(rows.log_noise) > 0
    coarse = len(rows.cell_variances) > 0
    _clear(summed_from, scratch, moments)
    may_pool = layout.shared and not (incomplete or noisy)
    _set_precisions(layout, mixture, n_components if coarse else int(may_pool), scratch)
    missing.prepare(layout.first, mixture, scratch.packs)
    squares, linear = 0.0, False
    if may_pool:
        squares = pooled.prepare(rows, layout, mixture, scratch)
        linear = squares < pooled.SAFE_SQUARE * rows.total_weight
    log_likelihood = log_certainty = broadcast(0.0)
    for index in range(len(rows.tiles)):
        tile = skip(as_lanes(rows.tiles), index * size * LENGTH)
        weights = skip(as_lanes(rows.weights), 2 * index * LENGTH)
        _start_scores(mixture, scratch)
        if linear:
            pooled.add_linear_scores(tile, layout, scratch)
        else:
            _centre(tile, layout.order, mixture.means, scratch.centred)
            if incomplete:
                missing.complete_tile(
                    rows, index, layout, scratch.packs, scratch.centred, scratch.scores
                )
            _subtract_distances(layout.first, mixture.whiteners, scratch.centred, scratch.scores)
            if coarse:
                intervals.average_scores(rows, index, layout.order, scratch)
        if noisy:
            _score_as_noise(rows.log_noise[index, 0], mixture, scratch)
        for lanes in range(LENGTH):
            scores = skip(as_lanes(scratch.scores), lanes)
            peak, log_total = _normalise(scores, n_components + noisy)
            log_likelihood += weights[lanes] * (peak + log_total)
            log_certainty -= weights[lanes] * log_total
            as_lanes(scratch.scores)[n_components * LENGTH + lanes] = peak + log_total
        if len(by_row):
            for k in range(n_components + 1):
                for row in range(TILE):
                    by_row[index, k, row] = scratch.scores[k, row]
        _accumulate(tile, weights, layout.order, summed_from, linear, scratch)
        if incomplete:
            missing.add_conditional_covariances(
                rows.weights[index, 0], scratch.scores, scratch.packs
            )
        if coarse and not linear:
            intervals.add_variances(rows, index, layout.order, scratch, moments.scatter)
    if incomplete:
        missing.collect(layout.first, scratch.packs, moments.scatter)
    _collect(summed_from, mixture.means, linear, scratch, moments)
    if linear:
        pooled.share_scatter(rows.squares, layout, rows.total_weight, moments)
    return _total(log_likelihood) - (squares / 2 if linear else 0.0), _total(log_certainty)


@inlined
def _total(lanes: Lanes) -> float:
    return cumulative(lanes)[7]  # type: ignore[no-any-return]


@inlined
def _clear(summed_from: Ints, scratch: TileMemory, moments: Moments) -> None:
    for entry in range(scratch.sums.shape[0] * scratch.sums.shape[1]):
        as_lanes(scratch.sums)[entry] = broadcast(0.0)
    for k in range(len(moments.counts)):
        for j in range(len(summed_from)):
            for i in range(summed_from[j], j + 1):
                moments.scatter[k, j, i] = 0.0


@inlined
def _set_precisions(
    layout: BlockLayout, mixture: MixtureArrays, how_many: int, scratch: TileMemory
) -> None:
    for k in range(how_many):
        stop = len(layout.first)
        while stop > 0:
            own = slice(layout.first[stop - 1], stop)
            invert_whitened(mixture.whiteners[k, own, own], scratch.precisions[k, own, own])
            stop = layout.first[stop - 1]


@inlined
def _start_scores(mixture: MixtureArrays, scratch: TileMemory) -> None:
    constant = mixture.means.shape[1] * math.log(2 * math.pi)
    for k in range(len(mixture.means)):
        start = mixture.log_weights[k] - (constant + mixture.log_determinants[k]) / 2
        strips.store(as_lanes(scratch.scores), k, strips.filled(start))


@inlined
def _score_as_noise(log_noise: Floats, mixture: MixtureArrays, scratch: TileMemory) -> None:
    """These go after the components' scores, where the mixture's density will replace them."""
    weight = 1.0
    for log_weight in mixture.log_weights:
        weight -= math.exp(log_weight)
    log_weight = math.log(weight)
    for row in range(TILE):
        scratch.scores[len(mixture.means), row] = log_weight + log_noise[row]


@inlined
def _centre(tile: LaneArray, order: Ints, means: Floats, centred: Floats) -> None:
    n_components, size = means.shape
    for j in range(size):
        column = strips.load(tile, order[j])
        for k in range(n_components):
            moved = strips.add_product(column, strips.filled(-1.0), strips.filled(means[k, j]))
            strips.store(as_lanes(centred), k * size + j, moved)


@inner
def _subtract_distances(first: Ints, whiteners: Floats, centred: Floats, scores: Floats) -> None:
    size = len(first)
    for k in range(len(whiteners)):
        squares = strips.filled(0.0)
        for j in range(size):
            whitened = strips.filled(0.0)
            for i in range(first[j], j + 1):
                column = strips.load(as_lanes(centred), k * size + i)
                whitened = strips.add_product(whitened, strips.filled(whiteners[k, j, i]), column)
            squares = strips.add_product(squares, whitened, whitened)
        score = strips.add_product(strips.load(as_lanes(scores), k), strips.filled(-0.5), squares)
        strips.store(as_lanes(scores), k, score)


@inlined
def _normalise(scores: LaneArray, n_components: int) -> tuple[Lanes, Lanes]:
    """Turn eight rows' scores to responsibilities. Returns their peak and log sum exp(s - peak)."""
    peak, total = broadcast(LOWEST), broadcast(0.0)
    for k in range(n_components):
        scores[k * LENGTH] = maximum(scores[k * LENGTH], LOWEST)
        peak = maximum(scores[k * LENGTH], peak)
    for k in range(n_components):
        below_peak = scores[k * LENGTH] - peak
        density = elementary.exp(maximum(below_peak, NEGLIGIBLE))
        scores[k * LENGTH] = where(below_peak > NEGLIGIBLE, density, 0.0)
        total += scores[k * LENGTH]
    share = 1.0 / total
    for k in range(n_components):
        scores[k * LENGTH] *= share
    return peak, elementary.log(total)


@inner
def _accumulate(
    tile: LaneArray, weights: LaneArray, order: Ints, first: Ints, linear: bool, scratch: TileMemory
) -> None:
    """Add the tile to each component's sums, which are laid out in the order written here."""
    size, ones = len(order), strips.filled(1.0)
    for k in range(len(scratch.sums)):
        sums = skip(as_lanes(scratch.sums), k * scratch.sums.shape[1])
        centred = skip(as_lanes(scratch.centred), k * size * LENGTH)
        responsibility = strips.load(as_lanes(scratch.scores), k)
        weighted = strips.product(responsibility, strips.load(weights, 0))
        count = strips.dot(weighted, ones)
        if largest(count) == 0:
            continue
        sums[0] += strips.dot(responsibility, strips.load(weights, 1))
        sums[1] += count
        entry = 2 + size
        for j in range(size):
            if linear:
                sums[2 + j] += strips.dot(weighted, strips.load(tile, order[j]))
                continue
            column = strips.product(weighted, strips.load(centred, j))
            sums[2 + j] += strips.dot(column, ones)
            for i in range(first[j], j + 1):
                sums[entry] += strips.dot(column, strips.load(centred, i))
                entry += 1


@inlined
def _collect(
    first: Ints, means: Floats, linear: bool, scratch: TileMemory, moments: Moments
) -> None:
    """Turn the sums to moments about the new means."""
    n_components, size = means.shape
    shift = moments.means
    for k in range(n_components):
        sums = skip(as_lanes(scratch.sums), k * scratch.sums.shape[1])
        moments.support[k] = _total(sums[0])
        count = moments.counts[k] = _total(sums[1])
        for j in range(size):
            shift[k, j] = _total(sums[2 + j]) / count
        if linear:  # Those sums were about zero.
            continue
        entry = 2 + size
        for j in range(size):
            for i in range(first[j], j + 1):
                moments.scatter[k, j, i] += _total(sums[entry]) - count * shift[k, j] * shift[k, i]
                moments.scatter[k, i, j] = moments.scatter[k, j, i]
                entry += 1
        for j in range(size):
            moments.means[k, j] = means[k, j] + shift[k, j]
