"""The hyperparameters of Normal and NormalInverseGamma that suit a partition.

mu0      the table's centre
sigma0   the pooled covariance within clusters, shrunk towards its diagonal by as much as the
         marginal likelihood asks, and no finer than the columns' resolution
psi0     the variances of the cluster means about mu0, with the table's own as one more cluster
beta0    by marginal likelihood, under a log-normal hyperprior
"""

from dataclasses import replace
from typing import Any

import numpy as np

from mapmix.arrays import Floats, Ints
from mapmix.data.scales import column_scales
from mapmix.data.screening import screen_columns
from mapmix.models.algebra import NUMPY
from mapmix.models.component import Learned

_MEDIAN_BETA0 = 3.0  # its log has standard deviation 1
_BETA0_STEPS = np.exp(np.arange(0, 12, 0.1))


class NormalLearner:
    def __init__(self, prior: Any, X: Floats) -> None:
        self.prior, self.scales = prior, column_scales(X)
        self.mu0 = self.scales.centre if prior.mu0 is None else prior.mu0
        self.rows = (X - self.mu0) / self.scales.spread
        self.units = np.outer(self.scales.spread, self.scales.spread)
        self.varying = list(screen_columns(X).kept)

    def __call__(self, labels: Ints) -> Learned:
        sizes = NUMPY.sizes(labels)
        means = NUMPY.sums(self.rows, labels) / sizes[:, None]
        residuals = self.rows - means[labels]
        if self.prior.sigma0 is None:
            sigma0, price = self._pooled_covariance(residuals, len(labels) - len(sizes))
        else:
            sigma0, price = self.prior.sigma0 / self.units, 0.0
        psi0 = np.diag((1 + (means**2).sum(axis=0)) / (1 + len(sizes)))
        found = {"mu0": self.mu0, "sigma0": sigma0 * self.units, "psi0": psi0 * self.units}
        if "beta0" in self.prior.left_out:
            distances = NUMPY.mahalanobis(np.linalg.cholesky(sigma0), residuals)
            squares, cells = np.bincount(labels, distances), (sizes - 1) * len(sigma0)
            if self.prior.sigma0 is None and squares.any():
                # A fitted sigma0 flatters its own rows, and lambda must not profit from that.
                ratio = squares.sum() / cells.sum()
                squares, price = (
                    squares / ratio,
                    price + cells.sum() * (ratio - 1 - np.log(ratio)) / 2,
                )
            found["beta0"] = self._beta0(squares, cells / 2, np.diag(sigma0))
            price += _beta0_price(found["beta0"])
        filled = replace(self.prior, **{name: found[name] for name in self.prior.left_out})
        return Learned(filled, -float(price))

    def _pooled_covariance(self, residuals: Floats, freedom: int) -> tuple[Floats, float]:
        # A constant or collinear column has no variance of its own to learn: it keeps the table's.
        scatter, block = residuals.T @ residuals, np.ix_(self.varying, self.varying)
        typical = self.scales.typical_variance(np.diag(scatter)[None], np.array([freedom]))
        sigma0 = np.eye(len(scatter))
        sigma0[block], price = _shrunk(scatter[block], freedom, typical[self.varying])
        # A column's variance given all the others is the one that ties can shrink.
        shortfall = self.scales.least_variance - 1 / np.diag(np.linalg.inv(sigma0))
        return sigma0 + np.diag(np.maximum(shortfall, 0)), price

    def _beta0(self, squares: Floats, half_cells: Floats, variances: Floats) -> float:
        """The value that best explains how the clusters' sums of squares differ."""
        # Ties in any one column must not pull lambda down far.
        least = max(1.0, np.max(self.scales.least_squares / variances))
        beta0 = least * _BETA0_STEPS[:, None]
        terms = NUMPY.log_rising(beta0 + 1, half_cells) - half_cells * np.log(beta0)
        terms -= (beta0 + 1 + half_cells) * np.log1p(squares / (2 * beta0))
        return float(beta0[(terms.sum(axis=1) - _beta0_price(beta0[:, 0])).argmax(), 0])


def _beta0_price(beta0: Any) -> Any:
    return np.log(beta0 / _MEDIAN_BETA0) ** 2 / 2


def _shrunk(scatter: Floats, freedom: int, variances: Floats) -> tuple[Floats, float]:
    """The posterior mean under InverseWishart(a + d + 1, a diag(variances)), for the best a.

    Also log(likelihood at that mean / marginal likelihood): the price of having fitted it.
    """
    d, a = len(scatter), 2.0 ** np.arange(20)[:, None]
    axes = np.maximum(np.linalg.eigvalsh(scatter / np.sqrt(np.outer(variances, variances))), 0)
    gammas = NUMPY.log_rising((a + 2 + np.arange(d)) / 2, freedom / 2)
    terms = gammas - (a + d + 1) / 2 * np.log1p(axes / a) - freedom / 2 * np.log((a + axes) / 2)
    best = terms.sum(axis=1).argmax()
    along_axes = (a[best] + axes) / (a[best] + freedom)
    fitted = -(freedom * np.log(along_axes) + axes / along_axes).sum() / 2
    mean = (a[best] * np.diag(variances) + scatter) / (a[best] + freedom)
    return mean, float(fitted - terms[best].sum())
