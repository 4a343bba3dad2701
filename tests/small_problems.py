"""Seeded small clustering problems across the priors, and their exact optima."""

import numba
import numpy as np

import mapmix as mm
from mapmix.data.reading import as_table

PARTITION_PRIORS = (
    mm.CRP(1.0),
    mm.CRP(5.0),
    mm.CRP(mm.Gamma(2, 1)),
    mm.PitmanYor(1.0, 0.4),
    mm.FiniteDirichlet(3, 1.0),
    mm.MFM(),
    mm.CRP(0.3),
)


def small_problem(seed, fewest_rows=10, most_rows=16):
    """Clusters that overlap, under a prior that need not suit them, so that peaks are many."""
    rng = np.random.default_rng(seed)
    n_rows, n_columns = rng.integers(fewest_rows, most_rows + 1), rng.integers(1, 5)
    truth = rng.integers(rng.integers(1, 6), size=n_rows)
    X = 2 * rng.normal(size=(5, n_columns))[truth]
    X += rng.uniform(0.2, 1.5, 5)[truth, None] * rng.normal(size=X.shape)
    sigma0, shape = np.exp(rng.uniform(-2.5, 0.5)), np.exp(rng.uniform(-1, 2))
    component = (
        mm.Normal(mu0=0, psi0=4, sigma0=sigma0),
        mm.NormalInverseGamma(mu0=0, psi0=4, sigma0=sigma0, beta0=shape),
        mm.NormalInverseWishart(mu0=0, kappa0=sigma0 / 4, nu0=shape, sigma0=sigma0),
    )[seed % 3]
    return X, mm.Mixture(component, PARTITION_PRIORS[seed % len(PARTITION_PRIORS)])


def exact_optimum(X, model):
    """The highest log joint, from every subset's closed form and a recursion over subsets."""
    n_rows, prior = len(X), model.partition_prior
    subsets, rows = np.nonzero(np.arange(1, 2**n_rows)[:, None] >> np.arange(n_rows) & 1)
    scores = model.component.for_table(as_table(X)).log_marginals(X[rows], subsets)
    scores += prior.log_cohesion(np.bincount(subsets))
    best = _best_by_count(np.append(0.0, scores), n_rows)
    return (best + prior.log_v(n_rows, np.arange(1, n_rows + 1))).max()


@numba.njit
def _best_by_count(scores, n_rows):
    best = np.full((len(scores), n_rows + 1), -np.inf)
    best[0, 0] = 0.0
    for rows in range(1, len(scores)):
        lowest = rows & -rows
        rest = others = rows ^ lowest
        while rest >= 0:
            for count in range(n_rows):
                total = best[rest, count] + scores[rows ^ rest]
                best[rows, count + 1] = max(best[rows, count + 1], total)
            rest = (rest - 1) & others if rest else -1
    return best[-1, 1:]
