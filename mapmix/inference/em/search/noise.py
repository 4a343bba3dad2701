"""Whether the mixture gets a noise component: a uniform density on the box that holds the rows.

    p(x) = (1 - share) sum over k of weight_k Normal(x | mean_k, covariance_k) + share / volume

as in Banfield & Raftery (1993). The search runs without it, and again with it if that could win.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mapmix.arrays import Floats
from mapmix.inference.em.problem import EMFit, EMProblem
from mapmix.inference.em.search.components import CollapseError
from mapmix.inference.em.search.rounds import SEARCH_ITERATIONS, SEARCH_TOL
from mapmix.inference.em.search.starts import tame_range
from mapmix.inference.em.selection import Trial
from mapmix.inference.em.steps.iterate import Stopping
from mapmix.inference.em.steps.state import Moments

HANDFUL = 5  # a component with fewer rows may be there only to hold outliers


class Searched(NamedTuple):
    problem: EMProblem
    best: EMFit
    trials: list[Trial]


def search_with_noise_if_better(
    search: Callable[[EMProblem], Searched], problem: EMProblem, widths: Floats
) -> Searched:
    noisy_problem = replace(problem, noise_widths=widths)
    try:
        plain = search(problem)
    except CollapseError:
        return search(noisy_problem)
    if _may_have_outliers(plain, noisy_problem):
        with suppress(CollapseError):
            noisy = search(noisy_problem)
            size = problem.total_weight, len(widths), problem.share_seen
            if problem.criterion.prefers_noise(noisy.best, plain.best, *size):
                return noisy
    return plain


def _may_have_outliers(plain: Searched, noisy_problem: EMProblem) -> bool:
    """A wild cell, a tiny component, or a gain from noise beside the components or for one."""
    best, cells = plain.best, np.nan_to_num(noisy_problem.values)
    low, high = tame_range(cells)
    if best.fewest_rows < HANDFUL or (cells < low).any() or (cells > high).any():
        return True
    starts = [moments := plain.problem.moments_of(best)]
    if best.n_components > 1:
        sparsest = np.argmin(best.mixture.log_weights - best.mixture.log_determinants / 2)
        starts.append(Moments(*(np.delete(array, sparsest, axis=0) for array in moments)))
    until = Stopping(SEARCH_TOL, SEARCH_ITERATIONS)
    return any(noisy_problem.run(best.structure, s, until).rank > best.rank for s in starts)
