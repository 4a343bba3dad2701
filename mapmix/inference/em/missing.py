"""Missing cells, marginalised under a missing-at-random model.

With precision P, the missing part m of a centred row given the observed part o is Normal with

    covariance C = P_mm^-1   and   mean -C P_mo x_o.

The density of x_o is that of the row completed with this mean, times |2 pi C|^(1/2). The expected
scatter is that of the completed row, plus C. Rows with the same holes are adjacent, and share C.
"""

import math

from mapmix.arrays import Floats
from mapmix.compiled.jit import inlined, inner
from mapmix.inference.em import matrices
from mapmix.inference.em.state import TILE, Layout, Rows, Scratch


@inlined
def _find_holes(
    rows: Rows, tile: int, start: int, layout: Layout, scratch: Scratch
) -> tuple[int, int]:
    """List the holes of the row ``start``. Returns their number, and the next row with others."""
    pattern, stop, n_holes = rows.pattern[tile, start], start + 1, 0
    while stop < TILE and rows.pattern[tile, stop] == pattern:
        stop += 1
    if pattern >= 0:
        for j in range(len(layout.order)):
            scratch.holes[n_holes] = j
            n_holes += rows.patterns[pattern, layout.order[j]]
    return n_holes, stop


@inner
def complete_tile(rows: Rows, tile: int, layout: Layout, scratch: Scratch) -> None:
    """Fill the centred tile's holes with conditional means, and correct the log densities."""
    holes, centred, precisions = scratch.holes, scratch.centred, scratch.precisions
    start = 0
    while start < TILE:
        n_holes, stop = _find_holes(rows, tile, start, layout, scratch)
        for k in range(len(centred) if n_holes else 0):
            covariance = scratch.hole_covariances[start, k, :n_holes, :n_holes]
            work = scratch.hole_covariances[TILE, k, :n_holes, :n_holes]
            for a in range(n_holes):
                for b in range(a + 1):
                    work[a, b] = precisions[k, holes[a], holes[b]]
            correction = (n_holes * math.log(2 * math.pi) - matrices.whiten(work, work)) / 2
            matrices.invert_whitened(work, covariance)
            for row in range(start, stop):
                scratch.scores[k, row] += correction
                for a in range(n_holes):
                    centred[k, holes[a], row] = 0.0
                for a in range(n_holes):
                    pull = 0.0
                    for j in range(layout.first[holes[a]], len(layout.first)):
                        if layout.first[j] > holes[a]:
                            break
                        pull -= precisions[k, holes[a], j] * centred[k, j, row]
                    work[0, a] = pull
                for a in range(n_holes):
                    mean = 0.0
                    for b in range(n_holes):
                        mean += covariance[a, b] * work[0, b]
                    centred[k, holes[a], row] = mean
        start = stop


@inner
def add_hole_covariances(
    rows: Rows, tile: int, layout: Layout, scratch: Scratch, scatter: Floats
) -> None:
    """Add to the lower triangles of ``scatter`` what filling the holes left out."""
    holes, start = scratch.holes, 0
    while start < TILE:
        n_holes, stop = _find_holes(rows, tile, start, layout, scratch)
        for k in range(len(scatter) if n_holes else 0):
            count = 0.0
            for row in range(start, stop):
                count += scratch.scores[k, row] * rows.weights[tile, 0, row]
            for a in range(n_holes):
                for b in range(a + 1):
                    covariance = scratch.hole_covariances[start, k, a, b]
                    scatter[k, holes[a], holes[b]] += count * covariance
        start = stop
