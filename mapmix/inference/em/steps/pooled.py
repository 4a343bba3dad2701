"""A shorter pass for when all components have one covariance, with precision P.

The term x'Px is then common to them, so responsibilities are linear in x. Its sum over the rows,
and the pooled scatter, follow from the table's own sum of squares: a row costs K d, not K d^2.
"""

from mapmix.arrays import Floats
from mapmix.compiled.jit import inlined
from mapmix.compiled.lanes import LaneArray, as_lanes
from mapmix.inference.em.steps import strips
from mapmix.inference.em.steps.state import (
    BlockLayout,
    MixtureArrays,
    Moments,
    TiledRows,
    TileMemory,
)

# Subtracting sums of squares loses digits: past this mean of x'Px the general pass is used.
SAFE_SQUARE = 1e5


@inlined
def prepare(
    rows: TiledRows, layout: BlockLayout, mixture: MixtureArrays, scratch: TileMemory
) -> float:
    """Set the slopes P mean_k, followed by -mean_k' P mean_k / 2. Returns the sum of x'Px."""
    n_components, size = mixture.means.shape
    precision, slopes, total = scratch.precisions[0], scratch.slopes, 0.0
    for k in range(n_components):
        slopes[k, size] = 0.0
        for j in range(size):
            slopes[k, j] = precision[j, j] * mixture.means[k, j]
            for i in range(layout.first[j], j):
                slopes[k, j] += precision[j, i] * mixture.means[k, i]
                slopes[k, i] += precision[j, i] * mixture.means[k, j]
        for j in range(size):
            slopes[k, size] -= slopes[k, j] * mixture.means[k, j] / 2
    for j in range(size):
        for i in range(layout.first[j], j + 1):
            square = rows.squares[layout.order[j], layout.order[i]]
            total += (2 - (i == j)) * precision[j, i] * square
    return total


@inlined
def add_linear_scores(tile: LaneArray, layout: BlockLayout, scratch: TileMemory) -> None:
    scores, size = as_lanes(scratch.scores), len(layout.order)
    for k in range(len(scratch.slopes)):
        score = strips.filled(scratch.scores[k, 0] + scratch.slopes[k, size])
        for j in range(size):
            column = strips.load(tile, layout.order[j])
            score = strips.add_product(score, strips.filled(scratch.slopes[k, j]), column)
        strips.store(scores, k, score)


@inlined
def share_scatter(squares: Floats, layout: BlockLayout, n_rows: float, moments: Moments) -> None:
    """Give each component its share of the pooled scatter: total less between."""
    n_components, size = moments.means.shape
    for j in range(size):
        for i in range(layout.first[j], j + 1):
            within = squares[layout.order[j], layout.order[i]]
            for k in range(n_components):
                within -= moments.counts[k] * moments.means[k, j] * moments.means[k, i]
            for k in range(n_components):
                share = within * moments.counts[k] / n_rows
                moments.scatter[k, j, i] = moments.scatter[k, i, j] = share
