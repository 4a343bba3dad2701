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
from mapmix.models.algebra import NUMPY
from mapmix.models.column_scales import column_scales
from mapmix.models.component import Learned

_MEDIAN_BETA0 = 3.0  # its log has standard deviation 1
_BETA0_STEPS = np.exp(np.arange(0, 12, 0.1))


class NormalLearner:
    def __init__(self, prior: Any, X: Floats) -> None:
        self.prior, self.scales = prior, column_scales(X)
        self.mu0 = self.scales.centre if prior.mu0 is None else prior.mu0
        self.rows = (X - self.mu0) / self.scales.spread
        self.units = np.outer(self.scales.spread, self.scales.spread)

    def __call__(self, labels: Ints) -> Learned:
        sizes = NUMPY.sizes(labels)
        means = NUMPY.sums(self.rows, labels) / sizes[:, None]
        residuals, found = self.rows - means[labels], {"mu0": self.mu0}
        cluster_scales, log_hyperprior = np.ones(len(sizes)), 0.0  # each cluster's lambda
        for _ in range(3 if hasattr(self.prior, "beta0") else 1):
            if self.prior.sigma0 is None:
                scaled = residuals / np.sqrt(cluster_scales)[labels, None]
                sigma0, log_hyperprior = self._pooled_covariance(scaled, len(labels) - len(sizes))
            else:
                sigma0, log_hyperprior = self.prior.sigma0 / self.units, 0.0
            if hasattr(self.prior, "beta0"):
                distances = NUMPY.mahalanobis(np.linalg.cholesky(sigma0), residuals)
                squares, cells = np.bincount(labels, distances), (sizes - 1) * len(sigma0)
                beta0, factor = self._scale_mixture(squares, cells, np.diag(sigma0))
                cluster_scales = (beta0 + squares / factor / 2) / (beta0 + 1 + cells / 2)
                sigma0, found["beta0"] = factor * sigma0, beta0
                log_hyperprior -= np.log(beta0 / _MEDIAN_BETA0) ** 2 / 2
        psi0 = (1 + (means**2 / cluster_scales[:, None]).sum(axis=0)) / (1 + len(sizes))
        found |= {"sigma0": sigma0 * self.units, "psi0": np.diag(psi0) * self.units}
        filled = replace(self.prior, **{name: found[name] for name in self.prior.left_out})
        return Learned(filled, float(log_hyperprior))

    def _pooled_covariance(self, residuals: Floats, freedom: int) -> tuple[Floats, float]:
        """Its posterior mean under InverseWishart(a + d + 1, a D), for diagonal D and the best a.

        Also the log of (marginal likelihood / likelihood at that mean): the price of fitting it.
        """
        scatter, d = residuals.T @ residuals, residuals.shape[1]
        deviations = np.sqrt(
            self.scales.typical_variance(np.diag(scatter)[None], np.array([freedom]))
        )
        units = np.outer(deviations, deviations)
        axes = np.maximum(np.linalg.eigvalsh(scatter / units), 0)
        a = 2.0 ** np.arange(20)[:, None]
        gammas = NUMPY.log_rising((a + 2 + np.arange(d)) / 2, freedom / 2)
        terms = gammas - (a + d + 1) / 2 * np.log1p(axes / a) - freedom / 2 * np.log((a + axes) / 2)
        best = terms.sum(axis=1).argmax()
        variances = (a[best] + axes) / (a[best] + freedom)
        fitted = -(freedom * np.log(variances) + axes / variances).sum() / 2
        sigma0 = (a[best] * np.diag(deviations**2) + scatter) / (a[best] + freedom)
        # A column's variance given all the others is the one that ties can shrink.
        shortfall = self.scales.least_variance - 1 / np.diag(np.linalg.inv(sigma0))
        return sigma0 + np.diag(np.maximum(shortfall, 0)), terms[best].sum() - fitted

    def _scale_mixture(
        self, squares: Floats, cells: Floats, variances: Floats
    ) -> tuple[float, float]:
        """beta0, and a factor for sigma0, that best explain each cluster's sum of squares."""
        # lambda shrinks only onto rows tied in every column, so the finest column sets the floor.
        least = max(1.0, len(variances) / 2 * np.min(self.scales.least_squares / variances))
        beta0 = np.atleast_1d(self.prior.beta0 or least * _BETA0_STEPS)[:, None]
        factor, shapes = np.ones_like(beta0), beta0 + 1 + cells / 2
        if self.prior.sigma0 is None:
            least_factor = np.max(self.scales.least_variance / variances)
            for _ in range(20):  # where the slope below is zero; the start counts as one more cell
                explained = (shapes * squares / (beta0 * factor + squares / 2)).sum(axis=1)
                factor = np.maximum(
                    (factor * explained[:, None] + 1) / (cells.sum() + 1), least_factor
                )
        rates = beta0 * factor
        terms = NUMPY.log_rising(beta0 + 1, cells / 2) - cells / 2 * np.log(rates)
        terms -= shapes * np.log1p(squares / (2 * rates))
        best = (terms.sum(axis=1) - np.log(beta0[:, 0] / _MEDIAN_BETA0) ** 2 / 2).argmax()
        return float(beta0[best, 0]), float(factor[best, 0])
