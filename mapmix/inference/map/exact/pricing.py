"""Pricing: of all subsets of the rows, which has the largest score less the sum of its prices?

A cluster's score is the sum of its rows' log h(x), plus a convex function of its size and its sum
of T. A convex function lies above its tangents, so the best subset is also best for the tangent
at it, which is linear: it is a single atom, or the atoms with

    log h(x) - price + a'T(x) + b > 0        for some a and b.

Where T has two dimensions, that is one side of a plane in the space of (T, log h - price). Any
such plane can be moved, passing no atom, until it touches three, and two of those are both odd or
both even. So turning a plane about each such pair of atoms meets all the candidates.

This needs no three of the points to lie in a line and no four in a plane, which rounded data would
often break. The prices therefore go through ``in_general_position``. The rows are never perturbed.
"""

import time
from typing import NamedTuple

import numpy as np

from mapmix.arrays import Bools, Floats, Ints
from mapmix.inference.map.exact import kernels
from mapmix.inference.map.exact.pool import first_of_each
from mapmix.inference.map.exact.problem import ABSOLUTE_TOLERANCE, MapProblem
from mapmix.inference.map.exact.statistic import Lifted

_CELLS_AT_ONCE = 2**16  # turns times atoms: few enough to stay in the processor's cache


class Priced(NamedTuple):
    """The best subset of each turn."""

    members: Bools  # (turn, atom)
    reduced: Floats  # score less prices
    touching: Ints  # (turn, 4): the pivots, and the atoms passed just before and after


def in_general_position(prices: Floats, sizes: Ints, rng: np.random.Generator) -> Floats:
    """Prices raised at random, by under half the tolerance in all. Any prices give a bound."""
    return prices + rng.random(len(prices)) * sizes / sizes.sum() * ABSOLUTE_TOLERANCE / 2


class Pricer:
    """Prices the unions of atoms. ``atom_of`` numbers each row's atom; -1 leaves a row out."""

    def __init__(self, problem: MapProblem, lifted: Lifted, atom_of: Ints) -> None:
        self.deadline, self.log_h, self.atom_of = problem.deadline, lifted.log_h, atom_of
        self.rows = np.argsort(atom_of, kind="stable")[np.count_nonzero(atom_of < 0) :]
        self.sizes = np.bincount(atom_of[self.rows])
        self.n_atoms = len(self.sizes)
        points = np.column_stack([self._means(column) for column in lifted.statistic.T])
        # One more atom, with no rows and apart from the others, gives each of them a partner.
        self.points = np.vstack([points, [2 * np.abs(points[:, 0]).max() + 1, 0.7]])
        self.edges = np.cumsum([0, *self.sizes, 0])
        i, j = np.triu_indices(self.n_atoms + 1, 1)
        self.pairs = np.column_stack([i, j])[(i % 2 == j % 2) | (j == self.n_atoms)]
        depth = (self.n_atoms + 1).bit_length() + 1
        firsts, lasts = np.zeros((2, depth), dtype=np.int64)
        self.clusters = problem.empty_clusters(depth)._replace(members=firsts, numbers=lasts)
        self.touching = np.empty((0, 4), dtype=np.int64)  # of the best subsets found last
        self.seconds_for_all = np.inf

    def price_all(self, prices: Floats, best_by_size: Floats) -> Priced:
        """Raise ``best_by_size`` by every candidate of two atoms or more. Returns the best."""
        return self._turn(prices, self.pairs, best_by_size)

    def search(self, prices: Floats, rng: np.random.Generator) -> Priced:
        """Good subsets, quickly: from random pairs, go on to those that touch the best so far."""
        unused = np.zeros(len(prices) + 1)
        pairs = rng.integers(self.n_atoms + 1, size=(2 * self.n_atoms, 2))
        for _ in range(3):
            pivots = rng.permuted(self.touching[:, :2], axis=1)
            onward = np.column_stack([pivots.ravel(), self.touching[:, 2:].ravel()])
            found, pairs = self._turn(prices, np.vstack([pairs, onward]), unused), pairs[:0]
        return found

    def _means(self, by_row: Floats) -> Floats:
        return np.asarray(np.bincount(self.atom_of[self.rows], by_row[self.rows]) / self.sizes)

    def _turn(self, prices: Floats, pairs: Ints, best_by_size: Floats) -> Priced:
        pairs, began = pairs[pairs[:, 0] != pairs[:, 1]], time.monotonic()
        heights = np.append(self._means(self.log_h - prices), 0.0)
        atoms = kernels.Atoms(self.rows, self.edges, prices)
        found = Priced(np.empty((0, self.n_atoms), bool), np.empty(0), self.touching[:0])
        for first, last in self.deadline.slices(len(pairs), _CELLS_AT_ONCE // len(heights) + 1):
            turns = self._turns(heights, pairs[first:last])
            kernels.score_turns(self.clusters, atoms, turns, best_by_size)
            found = _best(found, _subsets(turns), keep=self.n_atoms)
        share_of_all = max(len(pairs), 1) / len(self.pairs)
        self.touching, self.seconds_for_all = (
            found.touching,
            (time.monotonic() - began) / share_of_all,
        )
        return found

    def _turns(self, heights: Floats, pairs: Ints) -> kernels.Turns:
        """Over the plane through a pair with sideways slope t, an atom stands above + t aside."""
        u, v = self.points.T
        # Measuring from the more central pivot keeps an outlier's rounding error to itself.
        distances = np.abs(self.points[pairs]).sum(axis=2)
        pairs = np.where(distances[:, :1] <= distances[:, 1:], pairs, pairs[:, ::-1])
        i, j = pairs[:, :1], pairs[:, 1:]
        # Two atoms over one point have no plane. Any subsets are harmless in its place.
        with np.errstate(all="ignore"):
            length = np.hypot(u[j] - u[i], v[j] - v[i])
            cosine, sine = (u[j] - u[i]) / length, (v[j] - v[i]) / length
            du, dv = u - u[i], v - v[i]
            along, aside = du * cosine + dv * sine, dv * cosine - du * sine
            above = heights - heights[i] - along * ((heights[j] - heights[i]) / length)
            crossings = -above / aside
        crossings[np.isnan(crossings)] = np.inf
        passed, lanes = np.zeros((2, len(pairs)), dtype=np.int64)
        order, enters = np.argsort(crossings, axis=1), ~np.signbit(aside)
        return kernels.Turns(pairs.copy(), order, enters, np.empty(len(pairs)), passed, lanes)


def _subsets(turns: kernels.Turns) -> Priced:
    each, width = np.arange(len(turns.pivots))[:, None], turns.order.shape[1]
    passed = np.empty_like(turns.enters)
    passed[each, turns.order] = np.arange(width) < turns.passed[:, None]
    members = passed == turns.enters
    members[each, turns.pivots] = turns.lanes[:, None] >> np.arange(2) & 1
    neighbours = turns.order[each, (turns.passed[:, None] + np.array([-1, 0])) % width]
    return Priced(members[:, :-1], turns.reduced, np.hstack([turns.pivots, neighbours]))


def _best(some: Priced, others: Priced, keep: int) -> Priced:
    """The best distinct subsets of both."""
    members, reduced, touching = (np.concatenate(both) for both in zip(some, others, strict=True))
    order = np.argsort(-reduced)
    order = order[first_of_each(members[order])][:keep]
    order = order[reduced[order] > -np.inf]
    return Priced(members[order], reduced[order], touching[order])
