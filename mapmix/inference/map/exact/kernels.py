"""The compiled loops of the exact methods.

Each scores its clusters by adding rows and never removing one, so nothing cancels. Each does a
range of its work at a call, so that the caller can watch the clock.
"""

import math
from typing import NamedTuple

import numpy as np

from mapmix.arrays import Bools, Floats, Ints
from mapmix.compiled.jit import compiled, inlined, inner
from mapmix.compiled.lanes import (
    WIDTH,
    Lanes,
    as_lanes,
    broadcast,
    lane_numbers,
    largest,
    lookup,
    skip,
    where,
)
from mapmix.compiled.reference import by_reference
from mapmix.inference.state.clusters import FAMILY, MARGINAL, SIZE, Clusters, clear, pack_of
from mapmix.inference.subsets import Recursion, extend

LANE_BITS = 3  # WIDTH lanes hold every subset of this many rows


@inlined
def _add(clusters: Clusters, pack: int, row: int, step: Lanes, price: float) -> None:
    """Add the row, and pay its price, in the lanes where step is 1."""
    fields, x = pack_of(clusters, pack), clusters.rows[np.uint64(row)]
    own, size = skip(fields, FAMILY), fields[SIZE]
    predictive = clusters.kernel.log_predictive(own, x, size, broadcast(1.0))
    clusters.kernel.update(own, x, size, step)
    fields[MARGINAL] += where(step == 0, 0.0, predictive - price)
    fields[SIZE] = size + step


@inlined
def _scores(clusters: Clusters, pack: int) -> Lanes:
    """-inf for an empty cluster."""
    fields = pack_of(clusters, pack)
    scores = fields[MARGINAL] + lookup(clusters.log_cohesion, fields[SIZE])
    return where(fields[SIZE] > 0, scores, -math.inf)


@inlined
def _copy(clusters: Clusters, source: int, target: int) -> None:
    old, new = pack_of(clusters, source), pack_of(clusters, target)
    for field in range(len(clusters.empty)):
        new[field] = old[field]


@compiled
def score_subsets(clusters: Clusters, steps: Floats, scores: Floats, first: int, last: int) -> None:
    """Score subsets WIDTH * first up to WIDTH * last; bit i of a subset's number is row i.

    The lanes are the subsets of the first rows, marked in ``steps``. Pack g adds g other rows.
    """
    clusters = by_reference(clusters)
    for others in range(first, last):
        depth, lowest = 0, 0
        for bit in range(len(clusters.rows) - LANE_BITS - 1, -1, -1):
            if others >> bit & 1:
                depth, lowest = depth + 1, bit
        if depth:
            _copy(clusters, depth - 1, depth)
        for lane_row in range(1 if depth else len(steps)):
            step = broadcast(1.0) if depth else as_lanes(steps)[lane_row]
            _add(clusters, depth, lowest + LANE_BITS if depth else lane_row, step, 0.0)
        as_lanes(scores)[others] = _scores(clusters, depth)


@compiled
def partition_intervals(
    clusters: Clusters, recursion: Recursion, order: Ints, scores: Floats, first: int, last: int
) -> None:
    """best[end] = max over start of best[start] + the score of rows order[start:end].

    Slot ``start`` holds that interval, and grows by a row as ``end`` moves on.
    """
    clusters = by_reference(clusters)
    for position in range(first, last):
        n_packs = position // WIDTH + 1
        for pack in range(n_packs):
            begun = where(lane_numbers() + pack * WIDTH <= position, 1.0, 0.0)
            _add(clusters, pack, order[position], begun, 0.0)
            as_lanes(scores)[pack] = _scores(clusters, pack)
        for level in range(len(recursion.best)):
            best = as_lanes(recursion.best[level])
            tops, starts = broadcast(-math.inf), broadcast(0.0)
            for pack in range(n_packs):
                totals = best[pack] + as_lanes(scores)[pack]
                starts = where(totals > tops, lane_numbers() + pack * WIDTH, starts)
                tops = where(totals > tops, totals, tops)
            top = largest(tops)
            extend(recursion, level, position + 1, int(largest(where(tops == top, starts, 0))), top)


class Atoms(NamedTuple):
    """Sets of rows that stay together. Atom a is rows[edges[a]:edges[a + 1]]."""

    rows: Ints
    edges: Ints
    prices: Floats  # by row of the table


class Turns(NamedTuple):
    """Planes that each turn about two atoms, passing the others one at a time."""

    pivots: Ints  # (turn, 2)
    order: Ints  # (turn, position): the atoms as they are passed
    enters: Bools  # (turn, atom): whether it joins the subset when passed, or leaves
    # Results, for the best subset that each turn meets:
    reduced: Floats  # its score less its prices
    passed: Ints  # how many atoms had been passed
    lanes: Ints  # bits 0 and 1: which pivots it holds


@inner
def _add_atom(clusters: Clusters, atoms: Atoms, pack: int, atom: int, step: Lanes) -> None:
    for position in range(atoms.edges[atom], atoms.edges[atom + 1]):
        row = atoms.rows[np.uint64(position)]
        _add(clusters, pack, row, step, atoms.prices[np.uint64(row)])


@inner
def _add_passed(
    clusters: Clusters, atoms: Atoms, turns: Turns, turn: int, pack: int, span: range, enters: bool
) -> None:
    for position in span:
        atom = turns.order[turn, np.uint64(position)]
        pivot = atom == turns.pivots[turn, 0] or atom == turns.pivots[turn, 1]
        if turns.enters[turn, np.uint64(atom)] == enters and not pivot:
            _add_atom(clusters, atoms, pack, atom, broadcast(1.0))


@compiled
def score_turns(clusters: Clusters, atoms: Atoms, turns: Turns, best_by_size: Floats) -> None:
    """Score every subset that the turning planes cut off, with and without each pivot.

    The moments of a turn are halved again and again. Pack ``depth`` holds the atoms that are in
    the subset from moment firsts[depth] to lasts[depth], so each half only adds to a copy of it.
    """
    clusters, atoms, turns = by_reference(clusters), by_reference(atoms), by_reference(turns)
    firsts, lasts, lane = clusters.members, clusters.numbers, lane_numbers()
    for turn in range(len(turns.pivots)):
        clear(clusters, 0, broadcast(1.0))
        odd = where(lane == 1, 1.0, where(lane == 3, 1.0, 0.0))
        _add_atom(clusters, atoms, 0, turns.pivots[turn, 0], odd)
        _add_atom(clusters, atoms, 0, turns.pivots[turn, 1], where(lane >= 2, 1.0, 0.0))
        depth, moment, lasts[0], top = 0, 0, turns.order.shape[1], -math.inf
        while True:
            first_half = moment < lasts[depth]
            if first_half:
                middle = (moment + lasts[depth]) // 2
                _copy(clusters, depth, depth + 1)
                span, firsts[depth], lasts[depth + 1] = range(middle, lasts[depth]), moment, middle
                depth += 1
            else:
                scores, sizes = _scores(clusters, depth), pack_of(clusters, depth)[SIZE]
                for held in range(4):
                    size = np.uint64(sizes[held])
                    best_by_size[size] = max(best_by_size[size], scores[held])
                    if scores[held] > top:
                        top, turns.passed[turn], turns.lanes[turn] = scores[held], moment, held
                if depth == 0:
                    break
                depth, moment = depth - 1, moment + 1
                span = range(firsts[depth], moment)
            _add_passed(clusters, atoms, turns, turn, depth, span, not first_half)
        turns.reduced[turn] = top
