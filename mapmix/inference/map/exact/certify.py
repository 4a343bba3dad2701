"""``certify_map``: choose an exact method that reaches the table, and report what it proved."""

import math
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np

from mapmix.arrays import Floats, Ints, Seed
from mapmix.data.prepared import PreparedTable
from mapmix.inference.map.exact.column_generation import by_column_generation
from mapmix.inference.map.exact.deadline import Deadline, OutOfTime
from mapmix.inference.map.exact.pool import MOST_DISTINCT_ROWS, number_ties
from mapmix.inference.map.exact.problem import MapProblem
from mapmix.inference.map.exact.recursions import by_intervals, by_subsets
from mapmix.inference.map.exact.statistic import independent_columns, sufficient_statistic
from mapmix.inference.map.search import find_map
from mapmix.inference.mcmc.pilot import fitted_to, pilot_fit
from mapmix.inference.results import Estimate
from mapmix.models import arguments
from mapmix.models.component import Component
from mapmix.models.mixture import Mixture, table_and_model
from mapmix.seeds import generator

SUBSETS, INTERVALS, COLUMN_GENERATION = METHODS = ("subsets", "intervals", "column generation")
MOST_ROWS = {SUBSETS: 22, INTERVALS: 200_000, COLUMN_GENERATION: 20_000}
# So few rows take milliseconds, and need neither a clock nor a search to fall back on.
_INSTANT = {SUBSETS: 14, INTERVALS: 1_000, COLUMN_GENERATION: 0}


@dataclass(frozen=True, eq=False, repr=False)
class Certificate(Estimate):
    """The best partition found, and a log joint that no partition exceeds.

    Attributes
    ----------
    upper_bound
        Infinite if time ran out before there was any.
    tolerance
        The largest gap that counts as none: 1e-6, plus 1e-12 of the size of the log joint.
    method
        "subsets", "intervals" or "column generation".
    timed_out
        Whether the time limit stopped the proof.
    """

    upper_bound: float
    tolerance: float
    method: str
    timed_out: bool
    data: PreparedTable = field(kw_only=True)

    @property
    def gap(self) -> float:
        """The most, in nats, by which any partition can beat this one."""
        return self.upper_bound - self.log_joint

    @property
    def certified(self) -> bool:
        """Whether this is proved to be a MAP partition, to within ``tolerance``."""
        return self.gap <= self.tolerance

    def __repr__(self) -> str:
        if self.certified:
            verdict = (
                f"Proved to be the MAP, by {self.method}: "
                f"no partition scores more than {self.tolerance:.0e} higher."
            )
        else:
            cause = "ran out of time" if self.timed_out else "could not close the gap"
            known = f"No partition scores more than {self.gap:.3g} higher."
            verdict = f"Not proved: the {self.method} method {cause}. "
            verdict += known if self.gap < math.inf else "There is no upper bound yet."
        return f"{super().__repr__()}\n  {verdict}"


def certify_map(
    X: Any,
    model: Mixture | Component | None = None,
    time_limit: float | None = 60.0,
    *,
    method: str | None = None,
    seed: Seed = None,
) -> Certificate:
    """Find the MAP partition and prove that it is one, or say how far the proof got.

    Parameters
    ----------
    X
        The rows, with no missing cells.
    model
        Any family and partition prior. Hyperparameters left out are learned first, and the proof
        is for the model with those values, which the result holds.
    time_limit
        Seconds from the call; None for no limit. Learning and the search for a first partition
        count towards it but are not interrupted. Compiling, on first use, does not count.
    method
        Chosen by default, from the dimension of the sufficient statistic T on these rows:
        "subsets" for up to 22 rows of any kind; "intervals" where T has one dimension, for up to
        200,000 rows; "column generation" where it has two, for up to 1,000 distinct rows.
        A table beyond all three raises ValueError at once.
    seed
        For learning and for the search. Under a given model, a proved score does not vary.

    Examples
    --------
    >>> import mapmix as mm
    >>> mm.certify_map([-3.1, -2.7, 3.0], mm.Normal(mu0=0, psi0=9, sigma0=1))
    Certificate(sizes=[2, 1], log_joint=-8.105)
      Proved to be the MAP, by intervals: no partition scores more than 1e-06 higher.
    """
    unlimited = time_limit is None or time_limit == math.inf
    deadline = Deadline(math.inf if unlimited else arguments.positive("time_limit", time_limit))
    (table, model), rng = table_and_model(X, model, allow_missing=False), generator(seed)
    table.constraints.refuse("a proof")
    with deadline:
        chosen, start = _choose(table.values, model, method), None
        if model.component.left_out:
            _, model, start = pilot_fit(table.values, model, rng)
            chosen = _choose(table.values, model, method)  # Learning blocks can change T.
        problem, timed_out = _problem(table, model, start, chosen, deadline, rng), True
        with suppress(OutOfTime):
            _prove(problem, chosen, rng)
            timed_out = False
    # A bound below a partition's own score can only be rounding error gone too far to trust.
    sound = problem.upper_bound >= problem.log_joint - problem.tolerance
    return Certificate(
        labels=problem.labels,
        log_joint=problem.log_joint,
        model=problem.model,
        upper_bound=max(problem.upper_bound, problem.log_joint) if sound else math.inf,
        tolerance=problem.tolerance,
        method=chosen,
        timed_out=timed_out,
        data=table,
    )


def _problem(
    table: PreparedTable,
    model: Mixture,
    start: Ints | None,
    method: str,
    deadline: Deadline,
    rng: np.random.Generator,
) -> MapProblem:
    """With a partition to return should time run out."""
    if len(table.values) <= _INSTANT[method]:
        return MapProblem(table, model, np.zeros(len(table.values), np.int64), Deadline(math.inf))
    # Column generation gains from a good start. The recursions make no use of one.
    effort = np.clip(deadline.remaining / 10, 0.01, 0.05 if method == INTERVALS else 1)
    found = find_map(table, model, start=start, seed=rng, effort=effort)
    return MapProblem(table, model, table.to_used_rows(found), deadline)


def _prove(problem: MapProblem, method: str, rng: np.random.Generator) -> None:
    if method == SUBSETS:
        by_subsets(problem)
    elif method == INTERVALS:
        by_intervals(problem, sufficient_statistic(problem.model.component, problem.table.values))
    else:
        by_column_generation(problem, rng)


def _choose(X: Floats, model: Mixture, wanted: str | None) -> str:
    """The method to use. Cheap tests come first, so that a refusal is quick."""
    if wanted not in (None, *METHODS):
        raise ValueError(f"method must be None or one of {METHODS}, not {wanted!r}")
    n_rows = len(X)
    fits = [each for each in METHODS if wanted in (None, each) and n_rows <= MOST_ROWS[each]]
    if not fits:
        _refuse(wanted, f"X has {n_rows:,} rows")
    if fits == [SUBSETS]:
        return SUBSETS
    dimension = _dimension(X, model)
    if dimension <= 1 and INTERVALS in fits:
        return INTERVALS
    if SUBSETS in fits:
        return SUBSETS
    if dimension > 2 or COLUMN_GENERATION not in fits:
        spanned = "more than two" if dimension > 2 else ("no", "one", "two")[dimension]
        family = type(model.component).__name__
        _refuse(wanted, f"X has {n_rows:,} rows, on which {family}'s T has {spanned} dimensions")
    if (n_ties := number_ties(model.component, X).max() + 1) > MOST_DISTINCT_ROWS:
        _refuse(wanted, f"X has {n_ties:,} distinct rows")
    return COLUMN_GENERATION


def _dimension(X: Floats, model: Mixture) -> int:
    """Of T on these rows. Any number above two may be reported as three."""
    if independent_columns(model.component.features(X[:100])).shape[1] > 2:
        return 3
    component = fitted_to(X, model, np.zeros(len(X), dtype=np.int64)).component
    return int(sufficient_statistic(component, X).shape[1])


def _refuse(wanted: str | None, reason: str) -> NoReturn:
    subject = f"the {wanted} method" if wanted else "certify_map"
    raise ValueError(
        f"{reason}, which is beyond {subject}. A proof needs at most {MOST_ROWS[SUBSETS]} rows "
        f"(subsets); or a sufficient statistic T of one dimension, as under Normal on one column, "
        f"and at most {MOST_ROWS[INTERVALS]:,} rows (intervals); or a T of two dimensions, as "
        f"under any Normal prior on one column or Normal on two, and at most "
        f"{MOST_DISTINCT_ROWS:,} distinct rows of {MOST_ROWS[COLUMN_GENERATION]:,} "
        "(column generation). mm.find_map searches without a proof, at any size."
    )
