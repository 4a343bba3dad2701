"""The search over the number of components K and the covariance structure.

It goes in rounds. In each, every K that has something new to try is one job, which sees only what
earlier rounds found: so the answer does not depend on how jobs are spread over workers.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from joblib import Parallel, delayed

from mapmix.inference.em.iterate import Stopping
from mapmix.inference.em.problem import Candidate, Problem, Trial
from mapmix.inference.em.shelf import ModelSpace, Shelf, Workbench
from mapmix.inference.em.starts import Starts
from mapmix.inference.em.state import Moments

FIRST_RANGE = 9
MOST_COMPONENTS = 100  # unless more are asked for
ROWS_PER_COMPONENT = 3  # on average, at the least
ROUNDS = 5  # without a wider range
FINALISTS = 3
FEW_ROWS, STRONG_EVIDENCE = 30, 10.0


@dataclass(frozen=True)
class Outcome:
    best: Candidate
    trials: list[Trial]


def search(
    problem: Problem,
    starts: Starts,
    space: ModelSpace,
    n_components: Sequence[int] | None,
    stopping: Stopping,
    seeds: Sequence[int],
    n_jobs: int | None,
) -> Outcome:
    """The best model among ``n_components``, or in a range that widens as needed."""
    most = min(len(starts.filled), max(1, int(problem.n_independent / ROWS_PER_COMPONENT)))
    most = min(most, MOST_COMPONENTS)
    wanted = set(n_components or range(1, min(FIRST_RANGE, most) + 1))
    # Neighbours are fitted too, for the starts that their splits and merges give.
    helpers = {k + step for k in n_components or () for step in (-1, 1) if k > 1}
    shelves = {k: Shelf(k) for k in wanted | {k for k in helpers if k <= len(starts.filled)}}
    bench = Workbench(problem, starts, space, stopping, tuple(seeds))
    with Parallel(n_jobs=n_jobs, prefer="threads") as parallel:
        rounds_left, looked_ahead = ROUNDS, False
        while rounds_left:
            best = _leader(shelves[k].best(space) for k in wanted)
            shelves |= _one_round(parallel, bench, shelves, best)
            rounds_left -= 1
            best = _leader(shelves[k].best(space) for k in wanted)
            if n_components is None and best is not None:
                wider = _around(best.n_components, most)
                if not looked_ahead:
                    wider |= _look_ahead(bench, max(wanted), most)
                    looked_ahead = True
                if wider - wanted:
                    shelves |= {k: Shelf(k) for k in wider - wanted}
                    wanted, rounds_left = wanted | wider, max(rounds_left, 3)
        fits = [fit for k in sorted(wanted) for fit in shelves[k].candidates(space)]
        finalists = sorted(fits, key=lambda fit: fit.rank, reverse=True)[:FINALISTS]
        for fit in parallel(delayed(bench.finish)(fit) for fit in finalists):
            shelves[fit.n_components].add(fit)
    trials = [t for k in sorted(wanted) for t in shelves[k].trials.values() if space.allows(t)]
    best = _leader(shelves[k].best(space) for k in sorted(wanted))
    if best is None:
        raise ValueError(ALL_COLLAPSED)
    single = shelves[1].best(space) if 1 in wanted else None
    # BIC is a large-sample rule: among a handful of rows, chance clumps often pass it narrowly.
    few_rows = problem.n_independent < FEW_ROWS
    if few_rows and single and single.rank > (best.rank[0], best.rank[1] - STRONG_EVIDENCE):
        best = single
    return Outcome(best, trials)


def search_from(
    problem: Problem, start: Moments, space: ModelSpace, stopping: Stopping, n_jobs: int | None
) -> Outcome:
    """The best model that EM reaches from one start."""
    shelf = Shelf(len(start.counts))
    jobs = [delayed(problem.run)(structure, start, stopping) for structure in space.grid]
    for fit in Parallel(n_jobs=n_jobs, prefer="threads")(jobs):
        shelf.add(fit)
    moments = start
    for _ in range(ROUNDS if space.models else 0):
        structure = space.propose(problem, moments, exact=True)
        if structure not in shelf.trials:
            shelf.add(problem.run(structure, start, stopping))
        if (best := shelf.best()) is None or not shelf.is_new("blocks", best):
            break
        moments = problem.moments_of(best)
    if (best := shelf.best()) is None:
        raise ValueError(ALL_COLLAPSED)
    return Outcome(best, list(shelf.trials.values()))


ALL_COLLAPSED = (
    "every fit collapsed: a component had too few distinct rows for its covariance. "
    "Ask for fewer components or a simpler covariance model"
)


def _leader(fits: Iterable[Candidate | None]) -> Candidate | None:
    return max((fit for fit in fits if fit), key=lambda fit: fit.rank, default=None)


def _one_round(
    parallel: Parallel, bench: Workbench, shelves: dict[int, Shelf], best: Candidate | None
) -> dict[int, Shelf]:
    score = best.rank[1] if best and best.rank[0] else -math.inf
    jobs = [
        delayed(bench.improve)(shelves[k], shelves.get(k - 1), shelves.get(k + 1), score)
        for k in sorted(shelves, reverse=True)  # the longest first
    ]
    return {shelf.n_components: shelf for shelf in parallel(jobs)}


def _around(best: int, most: int) -> set[int]:
    return set(range(max(1, best - 2), min(most, best + max(2, best // 5)) + 1))


def _look_ahead(bench: Workbench, tried: int, most: int) -> set[int]:
    """BIC can dip before it peaks, as on a grid of clusters: glance at Ward's cuts further on."""
    ladder = sorted({round(1.15**step) for step in range(60)} & set(range(1, most + 1)))
    scores = {}
    for k in ladder if most > tried else ():
        scores[k] = bench.glance(k)
        peak = max(scores, key=scores.__getitem__)
        if k > max(5 * tried, 2 * peak):
            break
    peak = max(scores, key=scores.__getitem__, default=1)
    return _around(peak, most) if peak > tried else set()
