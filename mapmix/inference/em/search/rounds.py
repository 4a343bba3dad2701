"""One round of the search at one number of components K.

The first makes pilot fits from fresh starts. Later ones restart the leading models from the best
fits of other models and of the neighbouring K. Each then fills in the grid, and looks for blocks.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial

from mapmix.inference.em.problem import EMFit, EMProblem
from mapmix.inference.em.search.space import SAME_FIT, FitsAtK, ModelSpace, move
from mapmix.inference.em.search.starts import Starts, merges, softened
from mapmix.inference.em.steps.iterate import Stopping
from mapmix.inference.em.steps.state import Moments
from mapmix.models.covariance_structure import Structure, make_structure

SEARCH_TOL, SEARCH_ITERATIONS = 5e-5, 200  # enough to rank models; finalists go further
PILOT_MODELS = ("EEI", "EEE", "VVV")  # always fitted, since they lead other models to good optima
SPLITS, MERGES = 4, 3  # starts made from a fit with one component fewer, or more
SMALL_WORK = 5e5  # rows times columns squared, up to which every K gets the same attention


@dataclass(frozen=True, eq=False)
class Fitter:
    """Throughout, ``lead`` is the best score so far at any K: a run that cannot reach it stops."""

    problem: EMProblem
    starts: Starts
    space: ModelSpace
    stopping: Stopping
    seeds: tuple[int, ...]

    @property
    def is_small(self) -> bool:
        n_rows, size = self.problem.n_rows, self.problem.values.shape[1]
        return bool(n_rows * size * max(size, 8) <= SMALL_WORK)

    @property
    def whole_grid(self) -> bool:
        """Whether every model is worked on, rather than those that could win."""
        return self.is_small and not self.space.models

    def improve(self, fits: FitsAtK, neighbours: list[FitsAtK], lead: float, full: bool) -> FitsAtK:
        """A copy of ``fits`` after a round: a ``full`` one, or pilot fits alone."""
        fits = FitsAtK(fits.n_components, dict(fits.trials), set(fits.moves))
        if not fits.trials:
            self._fit_pilots(fits, -math.inf if self.is_small else lead)
        elif fits.n_components > 1 and full:
            self._restart(fits, neighbours, -math.inf if self.is_small else lead)
        if full:
            self._fill_grid(fits, lead)
            if self.space.models:
                self.search_blocks(fits, exact=False)
        return fits

    def _pilots(self) -> list[Structure]:
        n_rows, size = self.problem.n_rows, self.problem.values.shape[1]
        models = PILOT_MODELS if n_rows > 2 * size else PILOT_MODELS[:1]
        return list(dict.fromkeys(make_structure([(range(size), model)]) for model in models))

    def _fresh(self, n_components: int) -> list[Moments]:
        drawn = [self.starts.random(n_components, seed) for seed in self.seeds]
        return self.starts.fresh(n_components) + drawn

    def _fit_pilots(self, fits: FitsAtK, lead: float) -> None:
        """Each pilot's fit is one more start for the next."""
        starts = self._fresh(fits.n_components)
        for structure in self._pilots():
            self._race(fits, structure, starts, max(lead, self._least_of_use(fits, structure)))
            for fit in fits.ranked():
                if fit.structure == structure:
                    starts = [*self._starts_from(fit, fits.n_components), *starts]

    def _least_of_use(self, fits: FitsAtK, pilot: Structure) -> float:
        """The score of a pilot that earns only half of its extra penalty over the best so far.

        With missing cells, one that has too few rows creeps towards its collapse for hundreds of
        iterations, where on a complete table it would collapse at once.
        """
        problem, best = self.problem, fits.best()
        if self.is_small or problem.share_seen == 1 or not (best and best.rank.trusted):
            return -math.inf
        extra = problem.n_parameters(pilot, fits.n_components) - best.n_parameters
        return best.rank.score - extra * problem.penalty / 2

    def _fill_grid(self, fits: FitsAtK, lead: float) -> None:
        unfitted = [structure for structure in self.space.grid if structure not in fits.trials]
        if not unfitted:
            return
        starts = [
            self.problem.moments_of(fit) for fit in fits.ranked()[: 3 if self.is_small else 1]
        ]
        if self.whole_grid or self.seeds or not starts:
            starts += self._fresh(fits.n_components)
        for structure in unfitted:
            best = fits.best(self.space)
            own_lead = best.rank.score if best and best.rank.trusted else -math.inf
            self._race(fits, structure, starts, max(lead, own_lead))

    def _restart(self, fits: FitsAtK, neighbours: list[FitsAtK], lead: float) -> None:
        """Run each promising structure from the good fits that it has not yet started from."""
        starts_from = cache(partial(self._starts_from, n_components=fits.n_components))
        for structure in self._promising(fits, neighbours):
            sources = {move(structure, f): f for f in self._sources(structure, fits, neighbours)}
            untried = [fit for name, fit in sources.items() if name not in fits.moves]
            fits.moves.update(sources)
            self._race(fits, structure, [s for fit in untried for s in starts_from(fit)], lead)

    def _promising(self, fits: FitsAtK, neighbours: list[FitsAtK]) -> list[Structure]:
        """The leading structures at this K and, if blocks are searched, at its neighbours."""
        structures = [fit.structure for fit in fits.ranked(self.space)[: 2 if self.is_small else 1]]
        if self.whole_grid or not structures:
            structures = list(self.space.grid)
        if self.space.models:
            structures += [fit.structure for at in neighbours for fit in at.ranked(self.space)[:1]]
        return list(dict.fromkeys(structures))

    def _sources(self, aim: Structure, fits: FitsAtK, neighbours: list[FitsAtK]) -> list[EMFit]:
        """The leaders among other structures; each neighbour's leader, and its fit of this one."""
        sources = [
            fit for fit in fits.ranked()[: 3 if self.is_small else 1] if fit.structure != aim
        ]
        for theirs in map(FitsAtK.ranked, neighbours):
            sources += theirs[:1] + [fit for fit in theirs if fit.structure == aim]
        return sources

    def _starts_from(self, source: EMFit, n_components: int) -> list[Moments]:
        if source.n_components < n_components:
            return self.starts.splits(source, SPLITS if self.is_small else SPLITS // 2)
        moments = self.starts.sample.moments_of(source)
        if not moments.support.min() > 0:
            moments = self.problem.moments_of(source)
        if source.n_components > n_components:
            return [softened(start) for start in merges(moments, MERGES if self.is_small else 1)]
        return [softened(moments)]

    def _race(
        self, fits: FitsAtK, model: Structure, starts: Sequence[Moments], lead: float
    ) -> None:
        """Run EM from each start for as long as it could yet be the best."""
        sample, k = self.starts.sample, fits.n_components
        starts = [start for start in starts if len(start.counts) == k]
        if sample is not self.problem and len(starts) > 1:
            on_sample = FitsAtK(k)
            for start in starts:
                stopping = self._stopping(on_sample, model, -math.inf, 10 * SEARCH_TOL)
                on_sample.add(sample.run(model, start, stopping))
            winner = on_sample.best()
            starts = [sample.moments_of(winner)] if winner else starts[:1]
        for start in starts:
            fits.add(self.problem.run(model, start, self._stopping(fits, model, lead, SEARCH_TOL)))

    def _stopping(self, fits: FitsAtK, structure: Structure, lead: float, tol: float) -> Stopping:
        if self.stopping.tol == 0:
            return self.stopping
        known = fits.trials.get(structure)
        score = known.rank.score + SAME_FIT if known and known.rank.trusted else -math.inf
        score = score if self.whole_grid else max(score, lead)
        rival = self.problem.to_beat(score, structure, fits.n_components)
        most = min(self.stopping.max_iter, SEARCH_ITERATIONS)
        return Stopping(max(self.stopping.tol, tol), most, rival)

    def search_blocks(self, fits: FitsAtK, exact: bool) -> None:
        """Alternate between the best structure for the responsibilities, and EM."""
        for _ in range(2):
            fit = fits.best(self.space) or fits.best()
            if fit is None or (name := move((self.space.models, exact), fit)) in fits.moves:
                return
            fits.moves.add(name)
            moments = self.problem.moments_of(fit)
            structure = self.space.propose(self.problem, moments, exact)
            if structure != fit.structure:
                self._race(fits, structure, [moments], -math.inf)

    def rough_score(self, n_components: int, lead: float) -> float:
        """The best that a pilot fit reaches in a few steps from Ward's cut."""
        start = self.starts.from_labels(self.starts.cut(self.starts.trees[0], n_components))
        best = -math.inf
        for structure in self._pilots():
            rival = self.problem.to_beat(max(lead, best), structure, n_components)
            trusted, score = self.problem.run(structure, start, Stopping(0.0, 3, rival)).rank
            best = max(best, score if trusted else -math.inf)
        return best

    def is_close(self, fit: EMFit, lead: float) -> bool:
        """Whether running EM for longer could take a fit into the lead."""
        return fit.rank.score > lead - 10 - 20 * SEARCH_TOL * self.problem.total_weight

    def finish(self, fit: EMFit) -> EMFit:
        """Run to the tolerance that was asked for."""
        left = self.stopping.max_iter - fit.n_iter
        if self.stopping.tol == 0 or left <= 0:
            return fit
        return self.problem.resume(fit, Stopping(self.stopping.tol, left))
