"""Missing cells, marginalised under a missing-at-random model.

With precision P, the missing part m of a centred row given the observed part o is Normal with

    covariance C = P_mm^-1   and   mean -C P_mo x_o.

The density of x_o is that of the row completed with this mean, times |2 pi C|^(1/2). The expected
scatter is that of the completed row, plus C. Adjacent rows with one pattern share C.

In a wide table each row has a pattern of its own, so the lanes here hold components, not rows.
"""

import math

from mapmix.arrays import Floats, Ints
from mapmix.compiled.elementary import log, plus_dot
from mapmix.compiled.jit import inlined, inner
from mapmix.compiled.lanes import WIDTH, LaneArray, Lanes, as_lanes, broadcast, maximum, skip
from mapmix.inference.em.steps.state import TILE, BlockLayout, MixtureArrays, PackMemory, TiledRows

_PIVOTS_A_LOG = 8  # so few cannot overflow


@inner
def prepare(first: Ints, mixture: MixtureArrays, memory: PackMemory) -> None:
    """Lay out the means and the precisions W'W by packs. Spare lanes repeat the last component."""
    n_components, size = mixture.means.shape
    for pack in range(len(memory.means)):
        for j in range(size):
            for lane in range(WIDTH):
                k = min(pack * WIDTH + lane, n_components - 1)
                memory.means[pack, j, lane] = mixture.means[k, j]
                for i in range(first[j], j + 1):  # W', until the scatter needs the room
                    memory.scatter[pack, i, j, lane] = mixture.whiteners[k, j, i]
        root, precision = _of_pack(memory.scatter, pack), _of_pack(memory.precisions, pack)
        for j in range(size):
            for i in range(first[j], j + 1):
                left, right = skip(root, i * size + j), skip(root, j * size + j)
                total = plus_dot(broadcast(0.0), left, right, memory.stops[j] - j)
                precision[i * size + j] = precision[j * size + i] = total
        for j in range(size):
            for i in range(first[j], j + 1):
                root[j * size + i] = broadcast(0.0)


@inlined
def _of_pack(matrices: Floats, pack: int) -> LaneArray:
    return skip(as_lanes(matrices), pack * matrices.shape[1] * matrices.shape[2])


@inlined
def _find_missing(
    rows: TiledRows, tile: int, start: int, order: Ints, missing: Ints
) -> tuple[int, int]:
    """List what row ``start`` misses. Returns how many, and the next row that misses others."""
    pattern, stop, n_missing = rows.pattern[tile, start], start + 1, 0
    while stop < TILE and rows.pattern[tile, stop] == pattern:
        stop += 1
    if pattern >= 0:
        for j in range(len(order)):
            missing[n_missing] = j
            n_missing += rows.patterns[pattern, order[j]]
    return n_missing, stop


@inlined
def _invert(matrix: LaneArray, size: int, column: LaneArray) -> Lanes:
    """Gauss-Jordan sweeps of the lower triangle leave minus the inverse. Returns log|matrix|."""
    log_determinant, product = broadcast(0.0), broadcast(1.0)
    for p in range(size):
        pivot = matrix[p * size + p]
        product *= maximum(pivot, 0.0)
        if p % _PIVOTS_A_LOG == _PIVOTS_A_LOG - 1 or p == size - 1:
            log_determinant, product = log_determinant + log(product), broadcast(1.0)
        reciprocal = 1.0 / pivot
        for a in range(size):
            column[a] = matrix[max(a, p) * size + min(a, p)]
        for a in range(size):
            factor = column[a] * reciprocal
            for b in range(a + 1):
                matrix[a * size + b] -= factor * column[b]
        for a in range(size):
            matrix[max(a, p) * size + min(a, p)] = column[a] * reciprocal
        matrix[p * size + p] = -reciprocal
    return log_determinant


@inner
def complete_tile(
    rows: TiledRows,
    tile: int,
    layout: BlockLayout,
    memory: PackMemory,
    centred: Floats,
    scores: Floats,
) -> None:
    """Complete the centred tile with conditional means, and correct the log densities."""
    (n_components, size, _), n_packs, start = centred.shape, len(memory.means), 0
    offsets, pulls = as_lanes(memory.vectors), skip(as_lanes(memory.vectors), size)
    while start < TILE:
        missing = memory.missing[start]
        n_missing, stop = _find_missing(rows, tile, start, layout.order, missing)
        memory.runs[start, 0], memory.runs[start, 1] = n_missing, stop
        for pack in range(n_packs if n_missing else 0):
            precision, means = (
                _of_pack(memory.precisions, pack),
                skip(as_lanes(memory.means), pack * size),
            )
            minus_c = _of_pack(memory.conditional, start * n_packs + pack)
            for a in range(n_missing):
                for b in range(a + 1):
                    minus_c[a * n_missing + b] = precision[missing[a] * size + missing[b]]
            correction = (
                n_missing * math.log(2 * math.pi) - _invert(minus_c, n_missing, pulls)
            ) / 2
            n_lanes = min(WIDTH, n_components - pack * WIDTH)
            for row in range(start, stop):
                for j in range(size):
                    offsets[j] = rows.tiles[tile, layout.order[j], row] - means[j]
                for a in range(n_missing):
                    offsets[missing[a]] = broadcast(0.0)
                for a in range(n_missing):
                    first, last = layout.first[missing[a]], memory.stops[missing[a]]
                    slopes = skip(precision, missing[a] * size + first)
                    pulls[a] = plus_dot(broadcast(0.0), slopes, skip(offsets, first), last - first)
                for a in range(n_missing):
                    mean = broadcast(0.0)
                    for b in range(n_missing):
                        mean += minus_c[max(a, b) * n_missing + min(a, b)] * pulls[b]
                    offsets[a] = mean
                offsets[size] = correction
                for lane in range(n_lanes):
                    k = pack * WIDTH + lane
                    scores[k, row] += memory.vectors[size, lane]
                    for a in range(n_missing):
                        centred[k, missing[a], row] = memory.vectors[a, lane]
        start = stop


@inner
def add_conditional_covariances(weights: Floats, scores: Floats, memory: PackMemory) -> None:
    """Add up what filling in the tile's missing cells left out. ``weights`` are its rows'."""
    (n_packs, size, _), n_components, start = memory.means.shape, len(scores) - 1, 0
    while start < TILE:
        missing, n_missing, stop = (
            memory.missing[start],
            memory.runs[start, 0],
            memory.runs[start, 1],
        )
        for pack in range(n_packs if n_missing else 0):
            for lane in range(WIDTH):
                k, count = min(pack * WIDTH + lane, n_components - 1), 0.0
                for row in range(start, stop):
                    count += scores[k, row] * weights[row]
                memory.vectors[0, lane] = count
            counts, scatter = as_lanes(memory.vectors)[0], _of_pack(memory.scatter, pack)
            minus_c = _of_pack(memory.conditional, start * n_packs + pack)
            for a in range(n_missing):
                for b in range(a + 1):
                    scatter[missing[a] * size + missing[b]] -= counts * minus_c[a * n_missing + b]
        start = stop


@inner
def collect(first: Ints, memory: PackMemory, scatter: Floats) -> None:
    """Add those sums to the lower triangles of ``scatter``."""
    for k in range(len(scatter)):
        for j in range(len(first)):
            for i in range(first[j], j + 1):
                scatter[k, j, i] += memory.scatter[k // WIDTH, j, i, k % WIDTH]
