"""The models that may win, and the best fit so far of each."""

from collections.abc import Hashable
from dataclasses import dataclass, field

from mapmix.inference.em.problem import EMFit, EMProblem
from mapmix.inference.em.search import blocks
from mapmix.inference.em.search.block_scores import BlockScorer
from mapmix.inference.em.selection import COLLAPSED, Trial
from mapmix.inference.em.steps.state import Moments
from mapmix.models.covariance_structure import Structure

SAME_FIT = 0.5  # a smaller gain in the criterion is the same fit, a little further converged
KEPT_FLOATS = 500_000  # beyond this many covariance entries at one K, only leaders keep arrays


@dataclass(frozen=True)
class ModelSpace:
    grid: tuple[Structure, ...]  # each is fitted at every K
    models: tuple[str, ...] = ()  # for each block to choose among; empty if the grid is all
    partition: tuple[tuple[int, ...], ...] | None = None  # None: searched

    def allows(self, trial: Trial) -> bool:
        if trial.structure in self.grid or not self.models:
            return trial.structure in self.grid
        partition, models = zip(*trial.structure, strict=True)
        spelled = {*self.models, *(model[0] for model in self.models)}
        return set(models) <= spelled and self.partition in (None, partition)

    def propose(self, problem: EMProblem, moments: Moments, exact: bool) -> Structure:
        """The best structure for fixed responsibilities."""
        if self.partition is None:
            return blocks.propose(problem, moments, self.models, exact)
        scorer = BlockScorer(problem, moments, self.models)
        return scorer.structure([frozenset(columns) for columns in self.partition])


@dataclass
class FitsAtK:
    """The best fit of each structure with one number of components, and the moves already tried."""

    n_components: int
    trials: dict[Structure, Trial] = field(default_factory=dict)
    moves: set[Hashable] = field(default_factory=set)

    def add(self, fit: EMFit) -> None:
        known = self.trials.get(fit.structure)
        if known is None or fit.rank > known.rank:
            self.trials[fit.structure] = fit
        for extra in self.ranked()[max(4, KEPT_FLOATS // fit.moments.scatter.size) :]:
            self.trials[extra.structure] = extra.without_arrays()

    def ranked(self, space: ModelSpace | None = None) -> list[EMFit]:
        """The usable fits, best first."""
        fits = [t for t in self.trials.values() if isinstance(t, EMFit) and t.status != COLLAPSED]
        allowed = [fit for fit in fits if space is None or space.allows(fit)]
        return sorted(allowed, key=lambda fit: fit.rank, reverse=True)

    def best(self, space: ModelSpace | None = None) -> EMFit | None:
        return next(iter(self.ranked(space)), None)


def move(aim: Hashable, source: EMFit) -> Hashable:
    """What names an attempt at ``aim`` from a fit, so that none is made twice."""
    return aim, source.n_components, source.structure, source.rank.score // SAME_FIT
