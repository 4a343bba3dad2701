"""Compiled loops over draws of labels. ``draws.py`` explains their layout and what a cell is."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mapmix.arrays import Floats, Ints
from mapmix.compiled.jit import compiled, inlined
from mapmix.compiled.lanes import WIDTH, as_lanes, broadcast, skip

type Codes = NDArray[np.unsignedinteger[Any]]
type Counts = NDArray[np.int32]

UNPLACED = -1  # the label of a row that is in no cluster for the moment
TOLERANCE = 1e-9  # smaller gains are rounding error


@compiled
def renumber(block: Counts, numbers: Counts) -> None:
    """Renumber each draw (draw, row) in order of first appearance; ``numbers`` is scratch."""
    for draw in range(len(block)):
        for name in range(len(numbers)):
            numbers[name] = -1
        seen = 0
        for row in range(block.shape[1]):
            name = block[draw, row]
            if numbers[name] < 0:
                numbers[name] = seen
                seen += 1
            block[draw, row] = numbers[name]


@compiled
def tally(codes: Codes, first_cell: Codes, rows: Ints, counts: Counts) -> None:
    """Count each of ``rows`` in the cell that holds it in each draw."""
    for position in range(len(rows)):
        history = codes[rows[position]]
        for draw in range(len(history)):
            counts[first_cell[draw] + history[draw]] += 1


@compiled
def sum_over_draws(codes: Codes, first_cell: Codes, values: Floats, totals: Floats) -> None:
    """totals[row] = the sum of values[cell] (cell, WIDTH) over the cells that hold the row."""
    by_cell, by_row = as_lanes(values), as_lanes(totals)
    for row in range(len(codes)):
        by_row[row] = _sum_cells(codes[row], first_cell, by_cell)


@inlined
def _sum_cells(history: Codes, first_cell: Codes, by_cell: Any) -> Any:
    total = broadcast(0.0)
    for draw in range(len(history)):
        total += by_cell[first_cell[draw] + history[draw]]
    return total


@compiled
def count_together(codes: Codes, together: Floats) -> None:
    """together[i, j] = the number of draws that put rows i and j in one cluster."""
    for i in range(len(codes)):
        for j in range(i + 1):
            shared = np.int32(0)
            for draw in range(codes.shape[1]):
                shared = np.int32(shared + (codes[i, draw] == codes[j, draw]))
            together[i, j] = together[j, i] = shared


class Overlaps(NamedTuple):
    """A candidate partition, tabulated against every draw.

    With f as in ``losses.py``, the part of the expected loss that depends on the candidate is

        sum over clusters k of [ f(size k) - 2 / draws * sum over cells of f(counts[k, cell]) ]

    so a row that joins k adds  step[size k] - 2 / draws * sum over its cells of step[counts].
    """

    codes: Codes  # (row, draw)
    first_cell: Codes  # (draw + 1,)
    cell_sizes: Counts
    step: Floats  # f(m + 1) - f(m); step[0] is 0, so a new cluster costs nothing
    labels: Ints  # (row,)
    sizes: Ints  # (cluster,); some are empty
    counts: Counts  # (cluster, cell)
    steps: Floats  # (cluster // WIDTH, cell, WIDTH): step[counts], for WIDTH clusters at a time


@compiled
def reassign(state: Overlaps, rows: Ints, targets: Ints, limit: int, margins: Floats) -> float:
    """Move each row in turn to its target or, given none, to the best of ``limit`` clusters.

    Returns the change in cost. margins[row] becomes the lead of the row's best cluster over its
    second best.
    """
    change = 0.0
    for position in range(len(rows)):
        row = rows[position]
        own = state.labels[row]
        if len(targets):
            target = targets[position]
        else:
            target, margins[row] = _best_cluster(state, row, limit)
        if target != own:
            for cluster, sign in ((own, -1), (target, 1)):
                if cluster != UNPLACED:
                    change += _count_row(state, row, cluster, sign)
            state.labels[row] = target
    return change


@inlined
def _best_cluster(state: Overlaps, row: int, limit: int) -> tuple[int, float]:
    history, own = state.codes[row], state.labels[row]
    best, lowest, second = own, np.inf, np.inf
    if own != UNPLACED:
        lowest, floor = _cost_of_staying(state, history, own)
        if lowest < floor:
            return own, -lowest  # its lead over a new cluster
    can_open = own == UNPLACED or state.sizes[own] > 1
    block, shared = -1, broadcast(0.0)
    for cluster in range(limit):
        size = state.sizes[cluster]
        if cluster == own or (size == 0 and not can_open):
            continue
        if size == 0:
            cost, can_open = 0.0, False
        else:
            if block != cluster // WIDTH:
                block = cluster // WIDTH
                by_cell = skip(as_lanes(state.steps), block * state.counts.shape[1])
                shared = _sum_cells(history, state.first_cell, by_cell)
            cost = state.step[size] - 2 * shared[cluster % WIDTH] / len(history)
        if cost < lowest:
            best, lowest, second = cluster, cost, lowest
        elif cost < second:
            second = cost
    return best, second - lowest


@inlined
def _cost_of_staying(state: Overlaps, history: Codes, own: int) -> tuple[float, float]:
    """Also a floor under the cost of any other cluster, which spares most rows the comparison.

    As step rises, a cluster costs at least -mean(step[its counts]), and no count can exceed what
    the row's own cluster leaves of the cell.
    """
    counts, shared, left = state.counts[own], 0.0, 0.0
    for draw in range(len(history)):
        cell = state.first_cell[draw] + history[draw]
        shared += state.step[np.uint32(counts[cell] - 1)]
        left += state.step[np.uint32(state.cell_sizes[cell] - counts[cell])]
    cost = state.step[state.sizes[own] - 1] - 2 * shared / len(history)
    return cost - TOLERANCE, -left / len(history)


@inlined
def _count_row(state: Overlaps, row: int, cluster: int, sign: int) -> float:
    """Add a row to a cluster (sign 1) or take it out (sign -1); return the change in cost."""
    history, counts = state.codes[row], state.counts[cluster]
    steps, lane = state.steps[cluster // WIDTH], np.uint32(cluster % WIDTH)
    shared = 0.0
    for draw in range(len(history)):
        cell = state.first_cell[draw] + history[draw]
        count = counts[cell] + sign
        before, after = steps[cell, lane], state.step[np.uint32(count)]
        counts[cell], steps[cell, lane] = count, after
        shared += before if sign > 0 else after
    size_without = state.sizes[cluster] + (0 if sign > 0 else -1)
    state.sizes[cluster] += sign
    return float(sign * (state.step[size_without] - 2 * shared / len(history)))


@compiled
def merged_overlaps(counts: Counts, clusters: Ints, f: Floats, gains: Floats) -> None:
    """gains[a, b], for b < a: what merging two of ``clusters`` adds to the sum of f(counts)."""
    for cell in range(counts.shape[1]):
        for a in range(len(clusters)):
            first = np.uint32(counts[clusters[a], cell])
            if first > 0:
                for b in range(a):
                    second = np.uint32(counts[clusters[b], cell])
                    gains[a, b] += f[first + second] - f[first] - f[second]
