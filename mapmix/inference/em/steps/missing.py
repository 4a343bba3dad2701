"""Missing cells, marginalised under a missing-at-random model.

With precision P, the missing part m of a centred row given the observed part o is Normal with

    covariance C = P_mm^-1   and   mean -C P_mo x_o.

The density of x_o is that of the row completed with this mean, times |2 pi C|^(1/2). The expected
scatter is that of the completed row, plus C. Adjacent rows with one pattern share C.
"""

import math

from mapmix.arrays import Floats
from mapmix.compiled.jit import inlined, inner
from mapmix.inference.em.steps.state import TILE, BlockLayout, TiledRows, TileMemory
from mapmix.models.cholesky import invert_whitened, whiten


@inlined
def _find_missing(
    rows: TiledRows, tile: int, start: int, layout: BlockLayout, scratch: TileMemory
) -> tuple[int, int]:
    """List what row ``start`` misses. Returns how many, and the next row that misses others."""
    pattern, stop, n_missing = rows.pattern[tile, start], start + 1, 0
    while stop < TILE and rows.pattern[tile, stop] == pattern:
        stop += 1
    if pattern >= 0:
        for j in range(len(layout.order)):
            scratch.missing[n_missing] = j
            n_missing += rows.patterns[pattern, layout.order[j]]
    return n_missing, stop


@inner
def complete_tile(rows: TiledRows, tile: int, layout: BlockLayout, scratch: TileMemory) -> None:
    """Complete the centred tile with conditional means, and correct the log densities."""
    missing, centred, precisions = scratch.missing, scratch.centred, scratch.precisions
    start = 0
    while start < TILE:
        n_missing, stop = _find_missing(rows, tile, start, layout, scratch)
        for k in range(len(centred) if n_missing else 0):
            covariance = scratch.conditional_covariances[start, k, :n_missing, :n_missing]
            work = scratch.conditional_covariances[TILE, k, :n_missing, :n_missing]
            for a in range(n_missing):
                for b in range(a + 1):
                    work[a, b] = precisions[k, missing[a], missing[b]]
            correction = (n_missing * math.log(2 * math.pi) - whiten(work, work)) / 2
            invert_whitened(work, covariance)
            for row in range(start, stop):
                scratch.scores[k, row] += correction
                for a in range(n_missing):
                    centred[k, missing[a], row] = 0.0
                for a in range(n_missing):
                    pull = 0.0
                    for j in range(layout.first[missing[a]], len(layout.first)):
                        if layout.first[j] > missing[a]:
                            break
                        pull -= precisions[k, missing[a], j] * centred[k, j, row]
                    work[0, a] = pull
                for a in range(n_missing):
                    mean = 0.0
                    for b in range(n_missing):
                        mean += covariance[a, b] * work[0, b]
                    centred[k, missing[a], row] = mean
        start = stop


@inner
def add_conditional_covariances(
    rows: TiledRows, tile: int, layout: BlockLayout, scratch: TileMemory, scatter: Floats
) -> None:
    """Add to the lower triangles of ``scatter`` what filling the missing cells left out."""
    missing, start = scratch.missing, 0
    while start < TILE:
        n_missing, stop = _find_missing(rows, tile, start, layout, scratch)
        for k in range(len(scatter) if n_missing else 0):
            count = 0.0
            for row in range(start, stop):
                count += scratch.scores[k, row] * rows.weights[tile, 0, row]
            for a in range(n_missing):
                for b in range(a + 1):
                    covariance = scratch.conditional_covariances[start, k, a, b]
                    scatter[k, missing[a], missing[b]] += count * covariance
        start = stop
