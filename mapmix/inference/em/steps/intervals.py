"""Cells that stand for intervals (see ``data.intervals``), each with a variance v about its value.

With precision P, the mean of a row's log density over its intervals is that at their centres, less
sum of P_jj v_j / 2. The expected scatter is that of the centres, plus diag(v).
"""

from mapmix.arrays import Floats, Ints
from mapmix.compiled.jit import inner
from mapmix.compiled.lanes import as_lanes, cumulative, skip
from mapmix.inference.em.steps import strips
from mapmix.inference.em.steps.state import TiledRows, TileMemory
from mapmix.inference.em.steps.strips import LENGTH


@inner
def average_scores(rows: TiledRows, tile: int, order: Ints, scratch: TileMemory) -> None:
    variances = skip(as_lanes(rows.cell_variances), tile * len(order) * LENGTH)
    for k in range(len(scratch.precisions)):
        score = strips.load(as_lanes(scratch.scores), k)
        for j in range(len(order)):
            slope = strips.filled(-scratch.precisions[k, j, j] / 2)
            score = strips.add_product(score, slope, strips.load(variances, order[j]))
        strips.store(as_lanes(scratch.scores), k, score)


@inner
def add_variances(
    rows: TiledRows, tile: int, order: Ints, scratch: TileMemory, scatter: Floats
) -> None:
    variances = skip(as_lanes(rows.cell_variances), tile * len(order) * LENGTH)
    weights = strips.load(as_lanes(rows.weights), 2 * tile)
    for k in range(len(scatter)):
        weighted = strips.product(strips.load(as_lanes(scratch.scores), k), weights)
        for j in range(len(order)):
            scatter[k, j, j] += cumulative(strips.dot(weighted, strips.load(variances, order[j])))[
                7
            ]
