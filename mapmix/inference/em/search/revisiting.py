"""A second look at the blocks of a small table with missing cells, once K is chosen.

Such a search confirms itself. A fit fills in the missing cells as its own structure says, which
hides the correlations that it lacks, so its moments propose that structure again. Here proposals
come from cells filled in under no constraint, and from other models' partitions of the rows too.
"""

from dataclasses import replace

from mapmix.inference.em.problem import EMFit, EMProblem
from mapmix.inference.em.search.rounds import SEARCH_ITERATIONS, SEARCH_TOL, Fitter
from mapmix.inference.em.search.space import SAME_FIT, FitsAtK, move
from mapmix.inference.em.selection import COLLAPSED, FITTED
from mapmix.inference.em.steps.iterate import Stopping
from mapmix.inference.em.steps.state import Moments
from mapmix.models.covariance_structure import make_structure

STEADY_MODELS = ("VVI", "EEE", "VEE")  # with too few parameters to bend to any partition
REFILLS = 2  # iterations: each leaves about a fifth of the pull towards the old structure


def revisit_blocks(fitter: Fitter, earlier: FitsAtK, best: EMFit) -> EMFit:
    """The best fit under the penalty for missing cells, with its rank under the usual one."""
    usual, space = fitter.problem, fitter.space
    if usual.share_seen == 1 or len(space.models) < 2 or not fitter.is_small:
        return best
    problem = replace(usual, share_of_penalty=usual.criterion.share_of_penalty(usual.share_seen))
    fits = FitsAtK(best.n_components)
    until = Stopping(SEARCH_TOL, min(SEARCH_ITERATIONS, fitter.stopping.max_iter))
    fits.add(own := _ranked_under(problem, usual, best))

    def propose_from(source: EMFit, exact: bool) -> EMFit:
        moments = _refilled(problem, source)
        fits.add(fit := problem.run(space.propose(problem, moments, exact), moments, until))
        return source if fit.status == COLLAPSED else fit

    for fit in earlier.ranked():
        if len(fit.structure) == 1 and fit.structure[0].model in STEADY_MODELS:
            propose_from(propose_from(fit, exact=False), exact=True)
    for _ in range(3):
        if (name := move("blocks", leader := fits.best(space) or own)) not in fits.moves:
            fits.moves.add(name)
            propose_from(leader, exact=True)
    leader = fits.best(space) or own
    if leader.rank <= (own.rank.trusted, own.rank.score + SAME_FIT):
        return best
    finished = fitter.finish(_ranked_under(usual, problem, leader))
    return finished if finished.rank.trusted else best


def _refilled(problem: EMProblem, fit: EMFit) -> Moments:
    moments = problem.moments_of(fit)
    free = make_structure([(range(moments.means.shape[1]), "VVV")])
    refit = problem.run(free, moments, Stopping(0.0, REFILLS))
    return refit.moments if refit.status == FITTED else moments


def _ranked_under(new: EMProblem, old: EMProblem, fit: EMFit) -> EMFit:
    score = fit.rank.score + (old.penalty - new.penalty) * fit.n_parameters
    return replace(fit, rank=fit.rank._replace(score=score))
