"""The MAP by column generation, where T has one or two dimensions.

The relaxation is solved over a few clusters. Its prices then point to better clusters among all
the subsets, and so on until there are none. A quick search finds most of them; only a full
pricing, which considers every subset, ever lowers a bound.

Tied rows share a price. The score is convex in how many copies of a row a cluster takes, so the
best subset takes all of them, none, or one alone, and bounds hold for partitions that part ties.
If log V(K) is convex too, some MAP partition keeps all copies together or sets each alone, and
branching may assume so. Under other priors it may not, and has to treat the copies one by one.
"""

import time

import numpy as np

from mapmix.arrays import Floats, Ints
from mapmix.inference.map.exact import relaxation
from mapmix.inference.map.exact.branching import Branch
from mapmix.inference.map.exact.pool import MOST_DISTINCT_ROWS, Columns, Pool, number_ties
from mapmix.inference.map.exact.pricing import Priced, Pricer, in_general_position
from mapmix.inference.map.exact.problem import MapProblem
from mapmix.inference.map.exact.relaxation import Solution
from mapmix.inference.map.exact.statistic import Lifted, lift
from mapmix.inference.state.climbing import climb
from mapmix.inference.state.clusters import UNASSIGNED
from mapmix.inference.state.partition import Partition

FIRST_WIDTH = 0.2  # of the box about a row's price, in nats
LEAST_GAIN = 1e-8  # a reduced score below this is the solver's rounding error


def by_column_generation(problem: MapProblem, rng: np.random.Generator) -> None:
    component, X = problem.model.component, problem.table.values
    lifted, tie_of = lift(component, X, problem.labels), number_ties(component, X)
    stay_whole = tie_of.max() + 1 == len(X) or _is_convex(problem.offsets[1:])
    _branch_and_price(Pool(problem, tie_of), bool(stay_whole), lifted, rng)
    if not (problem.solved or stay_whole) and len(X) <= MOST_DISTINCT_ROWS:
        ranks = np.argsort(np.argsort(tie_of, kind="stable"))
        _branch_and_price(Pool(problem, ranks), True, lifted, rng)


def _is_convex(values: Floats) -> bool:
    finite = np.isfinite(values).all()
    return bool(finite and (np.diff(values, 2) >= -1e-14 * np.abs(values).max()).all())


def _branch_and_price(
    pool: Pool, ties_stay_whole: bool, lifted: Lifted, rng: np.random.Generator
) -> None:
    """Work on whichever branch has the largest bound."""
    problem, separate = pool.problem, np.arange(len(pool.sizes))
    unbounded = np.where(problem.offsets > -np.inf, np.inf, -np.inf)
    branches = [Branch(unbounded, separate, (), pool.guess_prices(), ties_stay_whole)]
    while True:
        branch = max(branches, key=lambda branch: branch.bounds.max())
        try:
            halves = _Bounding(branch, pool, lifted, rng).run()
        finally:
            bound = max(float(each.bounds.max()) for each in branches) + lifted.rounding_error
            problem.upper_bound = min(problem.upper_bound, bound)
        if halves:
            branches.remove(branch)
            branches += halves
        elif all(branch.bounds.max() >= other.bounds.max() for other in branches):
            return  # No work on the others could lower the largest bound.


class _Bounding:
    """Lowers one branch's bounds as far as its relaxation goes."""

    def __init__(self, branch: Branch, pool: Pool, lifted: Lifted, rng: np.random.Generator):
        self.branch, self.pool, self.problem, self.rng = branch, pool, pool.problem, rng
        self.centre, self.width = branch.centre, FIRST_WIDTH
        choices = branch.atom_choices()
        self.pricers = [Pricer(pool.problem, lifted, atoms[pool.tie_of]) for atoms in choices]
        pool.add_partition(branch.atom_of)

    def run(self) -> list[Branch]:
        """Returns the branch's halves, or none if it is closed or can go no further."""
        prices, credit, seconds_a_round = self.centre, 0.0, 0.0
        if self._is_open:
            self._search(prices)
        while self._is_open:
            began = time.monotonic()
            columns = self._most_promising(prices, credit)
            solution = self._relax(columns)
            if solution is None:
                return []
            prices, credit = solution.prices, solution.credit
            known = max(columns.reduced(prices, credit).max(), 0) + LEAST_GAIN
            self._search(prices)
            self._round(columns, solution)
            if self._estimate(prices) < self._estimate(self.centre):
                self.centre = prices
            seconds_a_round = max(seconds_a_round, time.monotonic() - began)

            if self._estimate(prices) < self.problem.log_joint + self.problem.tolerance / 2:
                self._price_fully(prices)
            elif self._is_last_chance(seconds_a_round):
                self._price_fully(self.centre)
            elif not (solution.boxed_in or self._gains(solution, known)):
                # Halves inherit a bound and get their own, so this branch can do without.
                if self._has_bound and (halves := self.branch.split(columns, solution)):
                    return halves
                self._price_fully(prices)

            if self._is_open and not self._gains(solution, known):
                if not solution.boxed_in:
                    return self.branch.split(columns, solution)
                self.centre, self.width = prices, 2 * self.width
        return []

    @property
    def _open_counts(self) -> Ints:
        """The values of K at which this branch might still hold a better partition."""
        return np.flatnonzero(self.branch.bounds > self.problem.log_joint + self.problem.tolerance)

    @property
    def _is_open(self) -> bool:
        return len(self._open_counts) > 0

    @property
    def _has_bound(self) -> bool:
        return bool(self.branch.bounds.max() < np.inf)

    @property
    def _columns(self) -> Columns:
        return self.branch.allowed(self.pool.columns)

    def _is_last_chance(self, seconds_a_round: float) -> bool:
        """Whether another round would leave too little time to get any bound at all."""
        needed = sum(pricer.seconds_for_all for pricer in self.pricers)
        remaining = self.problem.deadline.remaining
        return not self._has_bound and needed / 2 < remaining < 1.3 * needed + 2 * seconds_a_round

    def _gains(self, solution: Solution, known: float) -> bool:
        """Whether some cluster in the pool would raise the relaxation's value."""
        return bool(self._columns.reduced(solution.prices, solution.credit).max() > known)

    def _most_promising(self, prices: Floats, credit: float) -> Columns:
        columns, most = self._columns, 10 * len(prices) + 500
        return columns.take(np.argsort(-columns.reduced(prices, credit))[:most])

    def _relax(self, columns: Columns) -> Solution | None:
        box = self.centre, self.width * self.pool.sizes.astype(float)
        problem = self.problem
        return relaxation.solve(columns, problem.offsets, self._open_counts, *box, problem.deadline)

    def _estimate(self, prices: Floats) -> float:
        """What the bound would be if the clusters met so far were all that there are."""
        best = self.pool.best_by_size(self._columns, prices)
        bounds = relaxation.upper_bounds(self.problem.offsets, prices.sum(), best)
        return float(np.minimum(bounds, self.branch.bounds).max())

    def _search(self, prices: Floats) -> None:
        for pricer in self.pricers:
            self._keep(pricer, pricer.search(self.pool.by_row(prices), self.rng), prices)

    def _price_fully(self, prices: Floats) -> None:
        prices = in_general_position(prices, self.pool.sizes, self.rng)
        best = self.pool.best_by_size(self._columns, prices)  # covers clusters of one atom or row
        for pricer in self.pricers:
            self._keep(pricer, pricer.price_all(self.pool.by_row(prices), best), prices)
        bounds = relaxation.upper_bounds(self.problem.offsets, prices.sum(), best)
        self.branch.bounds = np.minimum(self.branch.bounds, bounds)

    def _keep(self, pricer: Pricer, found: Priced, prices: Floats) -> None:
        atom_of = pricer.atom_of[self.pool.first_rows]
        members = found.members[:, atom_of] & (atom_of >= 0)
        self.pool.add(members, found.reduced + members @ prices)

    def _round(self, columns: Columns, solution: Solution) -> None:
        """Take the clusters with the largest shares that fit together, and climb from there."""
        problem, most = self.problem, np.count_nonzero(self.problem.offsets > -np.inf)
        labels, n_clusters = np.full(problem.n_rows, UNASSIGNED), 0
        for column in np.argsort(-solution.shares)[: np.count_nonzero(solution.shares > 0.01)]:
            rows, count = columns.members[column, self.pool.tie_of], columns.counts[column]
            if (labels[rows] == UNASSIGNED).all() and n_clusters + count <= most:
                labels[rows] = n_clusters + np.arange(count)
                n_clusters += count
        partition = Partition(problem.table.values, problem.model, labels)
        climb(partition)
        if problem.offer(partition.labels):
            self.pool.add_incumbent()
