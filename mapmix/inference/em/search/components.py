"""The search over the number of components K, and then over the blocks' own models.

It goes in rounds. In each, every K that has something new to try is one job, which sees only what
earlier rounds found: so the answer does not depend on how jobs are spread over workers.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

from mapmix.inference.em.problem import MOST_COVARIANCE_ENTRIES, EMFit, EMProblem
from mapmix.inference.em.search.revisiting import revisit_blocks
from mapmix.inference.em.search.rounds import Fitter
from mapmix.inference.em.search.space import FitsAtK, ModelSpace, move
from mapmix.inference.em.search.workers import Workers
from mapmix.inference.em.selection import Trial
from mapmix.inference.em.steps.iterate import Stopping
from mapmix.inference.em.steps.state import Moments

FIRST_RANGE = 9
MOST_COMPONENTS = 100  # unless more are asked for
ROWS_PER_COMPONENT = 3  # on average, at the least
FURTHER_K = (11, 13, 16, 20, 25, 30, 36, 43), (50, 58, 67, 77, 88, 100)  # to score roughly
ROUNDS = 5  # without a wider range
FINALISTS = 3


class CollapseError(ValueError):
    def __str__(self) -> str:
        return (
            "every fit collapsed: a component had too few distinct rows for its covariance. "
            "Ask for fewer components or a simpler covariance model"
        )


class ModelSearch:
    """The fits at each K. Those in ``wanted`` may win; others only lend their fits as starts."""

    def __init__(self, fitter: Fitter, workers: Workers) -> None:
        self.fitter, self.workers = fitter, workers
        self.by_k: dict[int, FitsAtK] = {}
        self.wanted: set[int] = set()

    def run(self, n_components: Sequence[int] | None) -> tuple[EMFit, list[Trial]]:
        """The best model among ``n_components``, or in a range that widens; and all that ran."""
        fitter, space = self.fitter, self.fitter.space
        models = fitter.problem.criterion.models_for_choosing_k(space.models)
        self.fitter = replace(fitter, space=replace(space, models=models))
        self._choose_k(n_components)
        contenders = self._contenders()
        self.fitter = fitter
        if space.models and contenders:
            for stages_left in (4, 3):
                self._one_round(contenders, contenders, stages_left)
            if leader := self._leader(contenders):
                fitter.search_blocks(self.by_k[leader.n_components], exact=True)
        self._finish_the_leaders()
        best = self._winner()
        best = revisit_blocks(fitter, self.by_k[best.n_components], best)
        self.by_k[best.n_components].add(best)
        trials = [trial for k in sorted(self.wanted) for trial in self.by_k[k].trials.values()]
        return best, [trial for trial in trials if space.allows(trial)]

    def _choose_k(self, asked: Sequence[int] | None) -> None:
        problem, (n_rows, size) = self.fitter.problem, self.fitter.starts.filled.shape
        most = int(problem.total_weight / ROWS_PER_COMPONENT + 1e-9)
        most = max(1, min(most, n_rows, MOST_COMPONENTS, MOST_COVARIANCE_ENTRIES // size**2))
        self.wanted = set(asked or range(1, min(FIRST_RANGE, most) + 1))
        neighbours = {k + step for k in asked or () for step in (-1, 1) if 1 < k < n_rows}
        self.by_k = {k: FitsAtK(k) for k in self.wanted | neighbours}
        rounds_left, until_look_ahead = ROUNDS, 3
        while rounds_left:
            self._one_round(set(self.by_k), self.wanted, rounds_left + 2)
            rounds_left -= 1
            if asked is None and (best := self._leader(self.wanted)):
                wider = _around(best.n_components, most)
                until_look_ahead -= 1
                if until_look_ahead == 0:
                    wider |= _around(self._look_ahead(best, most), most)
                if wider - self.wanted:
                    self.by_k |= {k: FitsAtK(k) for k in wider - self.wanted}
                    self.wanted, rounds_left = self.wanted | wider, max(rounds_left, 3)

    def _look_ahead(self, best: EMFit, most: int) -> int:
        """BIC can dip before it peaks, as on a grid of clusters: try Ward's cuts further on."""
        peak, score = best.n_components, best.rank.score
        for further in FURTHER_K:
            counts = [k for k in further if best.n_components + 2 < k <= most]
            scores = self.workers.map(self.fitter.rough_score, [(k, score) for k in counts], 10)
            score, peak = max([(score, peak), *zip(scores, counts, strict=True)])
            if peak <= 20:
                break
        return peak

    def _contenders(self) -> set[int]:
        """The K at which each block may have its own model: the best, and the one below."""
        if (best := self._leader(self.wanted)) is None:
            return set()
        fewer = self.wanted & {best.n_components - 1}
        rival, problem = self._leader(fewer), self.fitter.problem
        n_rows = problem.total_weight
        if rival and problem.criterion.passes_over(best, rival, n_rows, problem.share_seen):
            return fewer
        return {*fewer, best.n_components}

    def _finish_the_leaders(self) -> None:
        fits = [fit for k in sorted(self.wanted) for fit in self.by_k[k].ranked(self.fitter.space)]
        finalists = sorted(fits, key=lambda fit: fit.rank, reverse=True)[:FINALISTS]
        close = [[fit] for fit in finalists if self.fitter.is_close(fit, finalists[0].rank.score)]
        for fit in self.workers.map(self.fitter.finish, close, 2):
            self.by_k[fit.n_components].add(fit)

    def _winner(self) -> EMFit:
        if (best := self._leader(self.wanted)) is None:
            raise CollapseError
        problem = self.fitter.problem
        criterion, n_rows = problem.criterion, problem.total_weight
        single, one_more = self._leader({1}), self._leader({best.n_components + 1})
        if single and criterion.falls_back_on_one(best, single, n_rows):
            return self.fitter.finish(single)
        if one_more and criterion.forgives(best, one_more, n_rows, problem.share_seen):
            return self.fitter.finish(one_more)
        return best

    def _leader(self, among: set[int]) -> EMFit | None:
        fits = (self.by_k[k].best(self.fitter.space) for k in sorted(among & self.wanted))
        return max((fit for fit in fits if fit), key=lambda fit: fit.rank, default=None)

    def _one_round(self, worked_on: set[int], rivals: set[int], stages_left: int) -> None:
        by_k, best = self.by_k, self._leader(rivals)
        lead = best.rank.score if best and best.rank.trusted else -math.inf
        in_full = worked_on if self.fitter.is_small or len(rivals) <= 2 else self._promising()
        cases = [
            (by_k[k], [by_k[j] for j in (k - 1, k + 1) if j in by_k], lead, k in in_full)
            for k in sorted(worked_on, reverse=True)  # the longest first
            if k in in_full or not by_k[k].trials
        ]
        for fits in self.workers.map(self.fitter.improve, cases, stages_left):
            by_k[fits.n_components] = fits

    def _promising(self) -> set[int]:
        """In a large table, work goes to the best two K and to the neighbours of the best."""
        ranked = sorted((fit.rank, k) for k in self.wanted if (fit := self.by_k[k].best()))
        if not ranked:
            return {k for k in self.wanted if self.by_k[k].trials}
        return {*(k for _, k in ranked[-2:]), ranked[-1][1] - 1, ranked[-1][1] + 1}


def _around(best: int, most: int) -> set[int]:
    return set(range(max(1, best - 2), min(most, best + max(2, best // 8)) + 1))


def search_from(
    problem: EMProblem, start: Moments, space: ModelSpace, stopping: Stopping, workers: Workers
) -> tuple[EMFit, list[Trial]]:
    """The best model that EM reaches from one start, and all that ran."""
    fits, moments = FitsAtK(len(start.counts)), start
    for fit in workers.map(problem.run, [(model, start, stopping) for model in space.grid], 2):
        fits.add(fit)
    for _ in range(ROUNDS if space.models else 0):
        structure = space.propose(problem, moments, exact=True)
        if structure not in fits.trials:
            fits.add(problem.run(structure, start, stopping))
        if (best := fits.best()) is None or move("blocks", best) in fits.moves:
            break
        fits.moves.add(move("blocks", best))
        moments = problem.moments_of(best)
    if (best := fits.best()) is None:
        raise CollapseError
    return best, list(fits.trials.values())
