"""Every family with a tiny table, and its density written with SciPy alone."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import integrate, stats

import mapmix as mm
from mapmix.data.reading import as_table

REALS = np.array([[-2.1, 1.2], [-1.7, 0.4], [-0.4, -1], [0.1, -0.3], [0.6, -1.5], [1.9, 1.1]])
COUNTS = np.array([[0, 7], [1, 5], [3, 9], [4, 1], [8, 2], [11, 0]], dtype=float)
BITS = np.array([[0, 0, 1], [0, 1, 1], [0, 0, 0], [1, 1, 0], [1, 0, 0], [1, 1, 1]], dtype=float)
CODES = np.array([[5, 0], [5, 1], [2, 0], [9, 1], [9, 0], [2, 1]], dtype=float)
WAITS = np.array([[0, 3.0], [0.2, 5.1], [0.5, 0.9], [2.5, 0.1], [7.0, 0.4], [19.0, 0.2]])
SIGMA0, PSI0 = np.array([[1, 0.2], [0.2, 0.8]]), np.array([[3.0, -1], [-1, 2]])
SIGMA3 = np.array([[1, 0.2, -0.4], [0.2, 0.8, 0.1], [-0.4, 0.1, 1.3]])


@dataclass
class Case:
    family: mm.Component
    X: np.ndarray
    log_marginal: Callable  # of some rows of X, found independently

    def __post_init__(self):
        self.family = self.family.for_table(as_table(self.X))


def integrated(log_likelihood, *priors):
    """Columns that are independent, each with one parameter: by quadrature."""

    def log_marginal(rows):
        total = 0.0
        for cells, prior in zip(rows.T, priors, strict=True):

            def integrand(value, cells=cells, prior=prior):
                return np.exp(log_likelihood(cells[:, None], value.ravel()).sum(0)).reshape(
                    value.shape
                ) * prior.pdf(value)

            total += np.log(integrate.tanhsinh(integrand, *prior.support(), minlevel=7).integral)
        return total

    return log_marginal


def stacked_normal(rows, beta0=None):
    k = len(rows)
    covariance = np.kron(np.eye(k), SIGMA0) + np.kron(np.ones((k, k)), PSI0)
    if beta0 is None:
        return stats.multivariate_normal.logpdf(rows.ravel() - 0.2, cov=covariance)
    shape = covariance * beta0 / (beta0 + 1)
    return stats.multivariate_t.logpdf(rows.ravel() - 0.2, shape=shape, df=2 * beta0 + 2)


def wishart_identity(rows, sigma0=SIGMA0, kappa0=0.2, nu0=1.5):
    """Prior x likelihood / posterior, at one value of the parameters."""
    k, d = rows.shape
    mu, covariance, offsets = np.full(d, 0.3), np.eye(d), rows - 0.2
    shift = offsets.sum(axis=0) / (kappa0 + k)
    scale = nu0 * sigma0 + offsets.T @ offsets - (kappa0 + k) * np.outer(shift, shift)

    def log_density(mean, kappa, freedom, scale):
        normal = stats.multivariate_normal.logpdf(mu, mean, covariance / kappa)
        return normal + np.sum(stats.invwishart.logpdf(covariance, freedom, scale))

    return (
        log_density(np.full(d, 0.2), kappa0, nu0 + d + 1, nu0 * sigma0)
        + np.sum(stats.multivariate_normal.logpdf(rows, mu, covariance))
        - log_density(0.2 + shift, kappa0 + k, nu0 + d + 1 + k, scale)
    )


def diagonal_identity(rows):
    return sum(wishart_identity(rows[:, [j]], SIGMA0[j, j] * np.eye(1)) for j in range(2))


def block_identity(rows):
    pair = wishart_identity(rows[:, [0, 2]], SIGMA3[np.ix_([0, 2], [0, 2])])
    return pair + wishart_identity(rows[:, [1]], SIGMA3[1:2, 1:2])


def regression_t(rows):
    """The first column given the second."""
    design = np.column_stack([np.ones(len(rows)), rows[:, 1] - 0.3])
    shape = (np.eye(len(rows)) + design / [0.2, 0.7] @ design.T) * 1.5 * 0.8 / 3.5
    return stats.multivariate_t.logpdf(rows[:, 0], 0.2 - 0.5 * rows[:, 1], shape, df=3.5)


def dirichlet_identity(rows):
    total = 0.0
    for cells, levels, alpha in zip(rows.T, LEVELS, ALPHA, strict=True):
        counts = (cells[:, None] == levels).sum(axis=0)
        p = np.full(len(levels), 1 / len(levels))
        total += stats.dirichlet.logpdf(p, alpha) - stats.dirichlet.logpdf(p, alpha + counts)
        total += counts @ np.log(p)
    return total


def gamma(shape, rate):
    return stats.gamma(shape, scale=1 / rate)


def exponential(x, rate):
    return stats.expon.logpdf(x * rate) + np.log(rate)


class Geometric(mm.ExponentialFamily):
    """Failures before a success, with p ~ Beta(tau, chi) in each column."""

    def statistic(self, X):
        return X

    def log_h(self, X):
        return 0

    @staticmethod
    def log_normaliser(chi, tau):
        return sum([math.lgamma(c) + math.lgamma(tau) - math.lgamma(c + tau) for c in chi])

    def support(self, X):
        return (X >= 0) & (X % 1 == 0)

    def draw(self, chi, tau, rng):
        return stats.nbinom(1, rng.beta(tau, chi))


LEVELS, ALPHA = [(9, 2, 5, 7), (0, 1)], [(0.3, 0.5, 0.2, 1.0), (0.7, 0.4)]

CASES = {
    "Normal": Case(mm.Normal(0.2, PSI0, SIGMA0), REALS, stacked_normal),
    "NIG": Case(
        mm.NormalInverseGamma(0.2, PSI0, SIGMA0, 1.5), REALS, lambda x: stacked_normal(x, 1.5)
    ),
    "NIW": Case(mm.NormalInverseWishart(0.2, 0.2, 1.5, SIGMA0), REALS, wishart_identity),
    "Diagonal": Case(mm.DiagonalNormal(0.2, 0.2, 1.5, [1, 0.8]), REALS, diagonal_identity),
    "Blocks": Case(
        mm.BlockDiagonalNIW(0.2, 0.2, 1.5, SIGMA3, blocks=[[0, 2], [1]]),
        np.column_stack([REALS, [0.3, 1.4, -0.8, 0.5, -1.1, 2.0]]),
        block_identity,
    ),
    "Regression": Case(
        mm.Regression(0, [0.2, -0.5], [0.2, 0.7], 1.5, 0.8, centre=0.3), REALS, regression_t
    ),
    "Poisson": Case(
        mm.PoissonGamma([1.5, 0.8], [0.4, 0.2]),
        COUNTS,
        integrated(stats.poisson.logpmf, gamma(1.5, 0.4), gamma(0.8, 0.2)),
    ),
    "Bernoulli": Case(
        mm.BernoulliBeta([0.5, 1, 0.3], 1.0),
        BITS,
        integrated(stats.bernoulli.logpmf, *(stats.beta(a, 1) for a in (0.5, 1, 0.3))),
    ),
    "Categorical": Case(mm.CategoricalDirichlet(ALPHA, LEVELS), CODES, dirichlet_identity),
    "Exponential": Case(
        mm.ExponentialGamma([2.5, 0.7], [1.0, 0.5]),
        WAITS,
        integrated(exponential, gamma(2.5, 1), gamma(0.7, 0.5)),
    ),
    "Own": Case(
        Geometric(chi=[2, 3], tau=1.5),
        COUNTS,
        integrated(
            lambda x, p: stats.nbinom.logpmf(x, 1, p), *(stats.beta(1.5, b) for b in (2, 3))
        ),
    ),
}

_GROUPS = {(4, 1): "NIW", (0, 5): "Poisson", (3, 2): "Categorical"}
CASES["Product"] = Case(
    mm.Product({group: CASES[name].family for group, name in _GROUPS.items()}),
    np.hstack([REALS, COUNTS, CODES])[:, np.argsort(np.ravel(list(_GROUPS)))],
    lambda rows: sum(CASES[name].log_marginal(rows[:, group]) for group, name in _GROUPS.items()),
)
