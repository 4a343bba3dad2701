"""The best fits so far with one number of components, and the job that improves on them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from mapmix.inference.em.problem import COLLAPSED, Candidate, EMProblem, Trial
from mapmix.inference.em.search import blocks as block_search
from mapmix.inference.em.search.starts import Starts, merges, softened
from mapmix.inference.em.steps.iterate import Stopping
from mapmix.inference.em.steps.state import Moments
from mapmix.models.covariance_structure import Structure, make_structure

SEARCH_TOL, SEARCH_ITERATIONS = 5e-5, 200  # enough to rank models; finalists go further
NEWS = 0.5  # a smaller gain in the criterion is the same fit, a little further converged
SCOUTS = ("EEI", "EEE", "VVV")  # always fitted, since they lead other models to good optima
SPLITS, MERGES = 4, 3  # starts made from a fit with one component fewer, or more
KEPT_FLOATS = 500_000  # beyond this many covariance entries on a shelf, only leaders keep arrays
SMALL_WORK = 5e5  # rows times columns squared, up to which every K gets the same attention


@dataclass(frozen=True)
class ModelSpace:
    """The structures that may win."""

    grid: tuple[Structure, ...]  # each is fitted at every K
    models: tuple[str, ...] = ()  # for each block to choose among; empty if the grid is all
    partition: tuple[tuple[int, ...], ...] | None = None  # None: searched

    def allows(self, trial: Trial) -> bool:
        if trial.structure in self.grid or not self.models:
            return trial.structure in self.grid
        groups, models = zip(*trial.structure, strict=True)
        spelled = {*self.models, *(model[0] for model in self.models)}
        return set(models) <= spelled and self.partition in (None, groups)

    def propose(self, problem: EMProblem, moments: Moments, exact: bool) -> Structure:
        if self.partition is None:
            return block_search.propose(problem, moments, self.models, exact)
        scorer = block_search.BlockScorer(problem, moments, self.models)
        return scorer.structure([frozenset(columns) for columns in self.partition])


@dataclass
class FitsAtK:
    n_components: int
    trials: dict[Structure, Trial] = field(default_factory=dict)
    used: set[tuple[object, ...]] = field(default_factory=set)  # moves already made

    def add(self, fit: Candidate) -> None:
        known = self.trials.get(fit.structure)
        if known is None or fit.rank > known.rank:
            self.trials[fit.structure] = fit
        for extra in self.candidates()[max(4, KEPT_FLOATS // fit.moments.scatter.size) :]:
            self.trials[extra.structure] = extra.without_arrays()

    def candidates(self, space: ModelSpace | None = None) -> list[Candidate]:
        """The usable fits, best first."""
        fits = [
            t for t in self.trials.values() if isinstance(t, Candidate) and t.status != COLLAPSED
        ]
        allowed = [fit for fit in fits if space is None or space.allows(fit)]
        return sorted(allowed, key=lambda fit: fit.rank, reverse=True)

    def best(self, space: ModelSpace | None = None) -> Candidate | None:
        return next(iter(self.candidates(space)), None)

    def is_new(self, move: object, source: Candidate) -> bool:
        """Whether a move has yet to be made from a fit. Asking counts as making it."""
        key = (move, source.n_components, source.structure, source.rank[1] // NEWS)
        new = key not in self.used
        self.used.add(key)
        return new


@dataclass(frozen=True, eq=False)
class Explorer:
    problem: EMProblem
    starts: Starts
    space: ModelSpace
    stopping: Stopping
    seeds: tuple[int, ...]

    @property
    def is_small(self) -> bool:
        n_rows, size = self.problem.values.shape
        return bool(n_rows * size * max(size, 8) <= SMALL_WORK)

    @property
    def every_cell(self) -> bool:
        """Whether the whole grid is worked on, rather than the models that could win."""
        return self.is_small and not self.space.models

    def improve(
        self,
        shelf: FitsAtK,
        below: FitsAtK | None,
        above: FitsAtK | None,
        lead: float,
        in_full: bool,
    ) -> FitsAtK:
        """One round's work. ``lead`` is the best criterion so far at any K.

        The first round sends scouts; later ones start from what other models and K have found.
        """
        shelf = FitsAtK(shelf.n_components, dict(shelf.trials), set(shelf.used))
        if not shelf.trials:
            self._scout(shelf, lead)
        elif shelf.n_components > 1 and in_full:
            self._borrow(shelf, below, above, lead)
        if in_full:
            self._fill_grid(shelf, lead)
            if self.space.models:
                self.search_blocks(shelf, exact=False)
        return shelf

    def _scouts(self) -> list[Structure]:
        n_rows, size = self.problem.values.shape
        models = SCOUTS if n_rows > 2 * size else SCOUTS[:1]
        return list(dict.fromkeys(make_structure([(range(size), model)]) for model in models))

    def _fresh(self, n_components: int) -> list[Moments]:
        drawn = [self.starts.random(n_components, seed) for seed in self.seeds]
        return self.starts.fresh(n_components) + drawn

    def _scout(self, shelf: FitsAtK, lead: float) -> None:
        starts = self._fresh(shelf.n_components)
        for structure in self._scouts():
            self._race(shelf, structure, starts, -math.inf if self.is_small else lead)
            for fit in shelf.candidates():
                if fit.structure == structure:
                    starts = [*self._starts_from(fit, shelf.n_components), *starts]

    def _fill_grid(self, shelf: FitsAtK, lead: float) -> None:
        missing = [structure for structure in self.space.grid if structure not in shelf.trials]
        if not missing:
            return
        leaders = shelf.candidates()[: 3 if self.is_small else 1]
        starts = [self.problem.moments_of(fit) for fit in leaders]
        if self.every_cell or self.seeds or not starts:
            starts += self._fresh(shelf.n_components)
        for structure in missing:
            best = shelf.best(self.space)
            self._race(
                shelf, structure, starts, max(lead, best.rank[1]) if best and best.rank[0] else lead
            )

    def _borrow(
        self, shelf: FitsAtK, below: FitsAtK | None, above: FitsAtK | None, lead: float
    ) -> None:
        """Start from the best fits of other models, and of the neighbouring K."""
        own = shelf.candidates(self.space)
        structures = [fit.structure for fit in own[: 2 if self.is_small else 1]]
        if self.every_cell or not own:
            structures = list(self.space.grid)
        neighbours = [other for other in (below, above) if other]
        if self.space.models:
            structures += [f.structure for s in neighbours for f in s.candidates(self.space)[:1]]
        prepared: dict[int, list[Moments]] = {}
        for structure in dict.fromkeys(structures):
            starts = []
            for other in (shelf, *neighbours):
                fits = other.candidates()
                same = [fit for fit in fits if fit.structure == structure and other is not shelf]
                leaders = fits[: 3 if other is shelf and self.is_small else 1]
                for source in leaders + same:
                    is_itself = other is shelf and source.structure == structure
                    if not is_itself and shelf.is_new(structure, source):
                        if id(source) not in prepared:
                            prepared[id(source)] = self._starts_from(source, shelf.n_components)
                        starts += prepared[id(source)]
            self._race(shelf, structure, starts, -math.inf if self.is_small else lead)

    def _starts_from(self, source: Candidate, n_components: int) -> list[Moments]:
        if source.n_components < n_components:
            return self.starts.splits(source, SPLITS if self.is_small else SPLITS // 2)
        moments = self.starts.sample.moments_of(source)
        if not moments.support.min() > 0:
            moments = self.problem.moments_of(source)
        if source.n_components > n_components:
            return [softened(start) for start in merges(moments, MERGES if self.is_small else 1)]
        return [softened(moments)]

    def _race(
        self, shelf: FitsAtK, structure: Structure, starts: Sequence[Moments], lead: float
    ) -> None:
        """Run EM from each start for as long as it could yet be the best."""
        sample, k = self.starts.sample, shelf.n_components
        starts = [start for start in starts if len(start.counts) == k]
        if sample is not self.problem and len(starts) > 1:
            heats = FitsAtK(k)
            for start in starts:
                rival = self._rival(heats, structure, -math.inf)
                heats.add(sample.run(structure, start, self._loosely(rival, 10)))
            winner = heats.best()
            starts = [sample.moments_of(winner)] if winner else starts[:1]
        for start in starts:
            rival = self._rival(shelf, structure, lead)
            shelf.add(self.problem.run(structure, start, self._loosely(rival)))

    def _rival(self, shelf: FitsAtK, structure: Structure, lead: float) -> float:
        known = shelf.trials.get(structure)
        score = known.rank[1] + NEWS if known and known.rank[0] else -math.inf
        score = score if self.every_cell else max(score, lead)
        return self.problem.to_beat(score, structure, shelf.n_components)

    def _loosely(self, rival: float, slack: float = 1) -> Stopping:
        if self.stopping.tol == 0:
            return self.stopping
        tol = max(self.stopping.tol, slack * SEARCH_TOL)
        return Stopping(tol, min(self.stopping.max_iter, SEARCH_ITERATIONS), rival)

    def search_blocks(self, shelf: FitsAtK, exact: bool) -> None:
        """Alternate between the best structure for the responsibilities, and EM."""
        for _ in range(2):
            fit = shelf.best(self.space) or shelf.best()
            if fit is None or not shelf.is_new((self.space.models, exact), fit):
                return
            moments = self.problem.moments_of(fit)
            structure = self.space.propose(self.problem, moments, exact)
            if structure != fit.structure:
                self._race(shelf, structure, [moments], -math.inf)

    def glance(self, n_components: int, lead: float) -> float:
        """The best criterion that a scout reaches in a few steps from Ward's cut."""
        start = self.starts.from_labels(self.starts.cut(self.starts.trees[0], n_components))
        best = -math.inf
        for structure in self._scouts():
            rival = self.problem.to_beat(max(lead, best), structure, n_components)
            is_sound, score = self.problem.run(structure, start, Stopping(0.0, 3, rival)).rank
            best = max(best, score if is_sound else -math.inf)
        return best

    def is_close(self, fit: Candidate, lead: float) -> bool:
        """Whether running EM for longer could take a fit into the lead."""
        return fit.rank[1] > lead - 10 - 20 * SEARCH_TOL * self.problem.rows.total_weight

    def finish(self, fit: Candidate) -> Candidate:
        """Run to the tolerance that was asked for."""
        if self.stopping.tol == 0 or fit.n_iter >= self.stopping.max_iter:
            return fit
        left = self.stopping.max_iter - fit.n_iter
        return self.problem.resume(fit, Stopping(self.stopping.tol, left))
