"""The search over the number of components K and the covariance structure.

It goes in rounds. In each, every K that has something new to try is one job, which sees only what
earlier rounds found: so the answer does not depend on how jobs are spread over workers.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from joblib import Parallel, delayed

from mapmix.inference.em.problem import Candidate, EMProblem, Trial
from mapmix.inference.em.search.rounds import Explorer, FitsAtK, ModelSpace
from mapmix.inference.em.settings import MOST_COVARIANCE_ENTRIES
from mapmix.inference.em.steps.iterate import Stopping
from mapmix.inference.em.steps.state import Moments

FIRST_RANGE = 9
MOST_COMPONENTS = 100  # unless more are asked for
ROWS_PER_COMPONENT = 3  # on average, at the least
LADDER = (11, 13, 16, 20, 25, 30, 36, 43), (50, 58, 67, 77, 88, 100)  # K to glance at
ROUNDS = 5  # without a wider range
FINALISTS = 3
FEW_ROWS = 30
STRONG_EVIDENCE = 10.0  # in BIC: odds of about 150 to 1


@dataclass(frozen=True)
class Outcome:
    best: Candidate
    trials: list[Trial]


def search(bench: Explorer, n_components: Sequence[int] | None, n_jobs: int | None) -> Outcome:
    """The best model among ``n_components``, or in a range that widens as needed.

    K is chosen among one-block models and unconstrained blocks. Only then may each block have its
    own spectral model, and K fall by one. Those models make a component so cheap that, offered at
    every K, they spend extra components on slight departures from normality.
    """
    space = bench.space
    plain = replace(space, models=("VVV",)) if "VVV" in space.models else space
    with Parallel(n_jobs=n_jobs, prefer="threads") as parallel:
        shelves, wanted = _choose_k(parallel, replace(bench, space=plain), n_components)
        if space.models and (best := _leader(shelves, wanted, plain)):
            _choose_blocks(parallel, bench, shelves, _contenders(shelves, wanted, plain, best))
        fits = [fit for k in sorted(wanted) for fit in shelves[k].candidates(space)]
        finalists = sorted(fits, key=lambda fit: fit.rank, reverse=True)[:FINALISTS]
        close = [fit for fit in finalists if bench.is_close(fit, finalists[0].rank[1])]
        for fit in parallel(delayed(bench.finish)(fit) for fit in close):
            shelves[fit.n_components].add(fit)
    if (best := _leader(shelves, wanted, space)) is None:
        raise ValueError(ALL_COLLAPSED)
    # BIC is a large-sample rule: among a handful of rows, chance clumps often pass it narrowly.
    single, few_rows = _leader(shelves, wanted & {1}, space), bench.problem.n_independent < FEW_ROWS
    richer = _leader(shelves, wanted & {best.n_components + 1}, space)
    if few_rows and single and _nearly_matches(single, best):
        best = bench.finish(single)
    elif richer and _trails_for_lack_of_cells(bench.problem, richer, best):
        best = bench.finish(richer)
    shelves[best.n_components].add(best)
    trials = [t for k in sorted(wanted) for t in shelves[k].trials.values() if space.allows(t)]
    return Outcome(best, trials)


def _choose_k(
    parallel: Parallel, bench: Explorer, n_components: Sequence[int] | None
) -> tuple[dict[int, FitsAtK], set[int]]:
    """A shelf for each K that was fitted, and the K that may win."""
    n_rows, size = bench.starts.filled.shape
    most = int(bench.problem.n_independent / ROWS_PER_COMPONENT)
    most = max(1, min(most, n_rows, MOST_COMPONENTS, MOST_COVARIANCE_ENTRIES // size**2))
    wanted = set(n_components or range(1, min(FIRST_RANGE, most) + 1))
    # Neighbours are fitted too, for the starts that their splits and merges give.
    helpers = {k + step for k in n_components or () for step in (-1, 1) if 1 < k < n_rows}
    shelves = {k: FitsAtK(k) for k in wanted | helpers}
    rounds_left, patience = ROUNDS, 3  # rounds before a look further ahead
    while rounds_left:
        _one_round(parallel, bench, shelves, shelves.keys(), wanted)
        rounds_left -= 1
        if n_components is None and (best := _leader(shelves, wanted, bench.space)):
            wider = _around(best.n_components, most)
            patience -= 1
            if patience == 0:
                wider |= _look_ahead(parallel, bench, best, most)
            if wider - wanted:
                shelves |= {k: FitsAtK(k) for k in wider - wanted}
                wanted, rounds_left = wanted | wider, max(rounds_left, 3)
    return shelves, wanted


def _contenders(
    shelves: dict[int, FitsAtK], wanted: set[int], space: ModelSpace, best: Candidate
) -> set[int]:
    """The best K and the one below; the latter alone, unless the evidence for more is strong."""
    fewer = wanted & {best.n_components - 1}
    rival = _leader(shelves, fewer, space)
    return fewer if _nearly_matches(rival, best) else {*fewer, best.n_components}


def _nearly_matches(rival: Candidate | None, best: Candidate) -> bool:
    return rival is not None and rival.rank > (best.rank[0], best.rank[1] - STRONG_EVIDENCE)


def _trails_for_lack_of_cells(problem: EMProblem, richer: Candidate, best: Candidate) -> bool:
    """Whether missing cells explain why a fit with one more component narrowly loses.

    Holes shrink a real cluster's gain in likelihood, but not its penalty. With a share f of the
    cells seen, f^2 of the pairs are, so up to 1 - f^2 of the extra penalty is forgiven. Gains made
    by chance do not shrink: their marks, a small component or much overlap, get no such allowance.
    """
    seen = np.average((~np.isnan(problem.values)).mean(axis=1), weights=problem.weights)
    extra_penalty = (richer.n_parameters - best.n_parameters) * problem.penalty
    allowance = min((1 - seen**2) * extra_penalty, STRONG_EVIDENCE)
    return bool(
        richer.rank > (best.rank[0], best.rank[1] - allowance)
        and richer.moments.support.min() >= FEW_ROWS
        and best.icl - richer.icl < allowance + STRONG_EVIDENCE
    )


def _choose_blocks(
    parallel: Parallel, bench: Explorer, shelves: dict[int, FitsAtK], contenders: set[int]
) -> None:
    for _ in range(2):
        _one_round(parallel, bench, shelves, contenders, contenders)
    if best := _leader(shelves, contenders, bench.space):
        bench.search_blocks(shelves[best.n_components], exact=True)


def search_from(
    problem: EMProblem, start: Moments, space: ModelSpace, stopping: Stopping, n_jobs: int | None
) -> Outcome:
    """The best model that EM reaches from one start."""
    shelf = FitsAtK(len(start.counts))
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


def _leader(shelves: dict[int, FitsAtK], among: set[int], space: ModelSpace) -> Candidate | None:
    fits = (shelves[k].best(space) for k in sorted(among))
    return max((fit for fit in fits if fit), key=lambda fit: fit.rank, default=None)


def _one_round(
    parallel: Parallel,
    bench: Explorer,
    shelves: dict[int, FitsAtK],
    worked_on: Iterable[int],
    wanted: set[int],
) -> None:
    best = _leader(shelves, wanted, bench.space)
    lead = best.rank[1] if best and best.rank[0] else -math.inf
    in_full = set(worked_on) if bench.is_small or len(wanted) <= 2 else _promising(shelves, wanted)
    jobs = [
        delayed(bench.improve)(
            shelves[k], shelves.get(k - 1), shelves.get(k + 1), lead, k in in_full
        )
        for k in sorted(worked_on, reverse=True)  # the longest first
        if k in in_full or not shelves[k].trials
    ]
    shelves |= {shelf.n_components: shelf for shelf in parallel(jobs)}


def _promising(shelves: dict[int, FitsAtK], wanted: set[int]) -> set[int]:
    """In a large table, work goes to the two best K so far and to the neighbours of the best."""
    ranked = sorted(((fit.rank, k) for k in wanted if (fit := shelves[k].best())), reverse=True)
    leaders = [k for _, k in ranked[:2]]
    return {*leaders, *(k + step for k in leaders[:1] for step in (-1, 1))} or (
        {k for k in wanted if shelves[k].trials}
    )


def _around(best: int, most: int) -> set[int]:
    return set(range(max(1, best - 2), min(most, best + max(2, best // 8)) + 1))


def _look_ahead(parallel: Parallel, bench: Explorer, best: Candidate, most: int) -> set[int]:
    """BIC can dip before it peaks, as on a grid of clusters: glance at Ward's cuts further on."""
    peak, score = best.n_components, best.rank[1]
    for flight in LADDER:
        rungs = [k for k in flight if best.n_components + 2 < k <= most]
        scores = parallel(delayed(bench.glance)(k, score) for k in rungs)
        score, peak = max([(score, peak), *zip(scores, rungs, strict=True)])
        if peak <= 20:
            break
    return _around(peak, most)
