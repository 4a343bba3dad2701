"""The hyperparameters of a Normal-inverse-Wishart prior that suit a partition.

mu0 is the table's centre. kappa0, nu0 and a diagonal sigma0 maximise the marginal likelihood, with

- log-normal hyperpriors on kappa0 and on nu0 - 2. Below nu0 = 2 the clusters' covariances have no
  finite variance, and sigma0 no longer describes them;
- a charge for having fitted mu0 and sigma0, as in restricted maximum likelihood. Without it one
  cluster seems to show that kappa0 and nu0 are huge, though it says nothing about either;
- a floor under nu0 sigma0 from each column's resolution, and another against collinear columns.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, special

from mapmix.arrays import Floats, Ints
from mapmix.data.scales import column_scales
from mapmix.models.algebra import cluster_rows
from mapmix.models.component import Learned

LEAST_NU0 = 2.0
# Of kappa0 and nu0 - LEAST_NU0, whose logs have standard deviation 1: a priori, means lie about
# three cluster widths from the centre, and variances differ by a factor of about two.
MEDIANS = np.array([0.1, 5.0])
_COLLINEAR_FLOOR = 1e-3  # of a typical cluster's variance
_RIDGE = 1 + 1e-12  # on the diagonal, so that a gross outlier leaves a scatter positive definite


class Summary(NamedTuple):
    """A partition's statistics, in standardised units, for blocks of columns of one width."""

    columns: Ints  # (block, width)
    sizes: Floats  # (cluster, 1, 1)
    scatters: Floats  # (cluster, block, width, width): about each cluster's mean
    offsets: Floats  # the same shape: (mean - mu0)(mean - mu0)'

    def additions(self, kappa0: float) -> Floats:
        """S_k - S."""
        weights = kappa0 * self.sizes / (kappa0 + self.sizes)
        return np.asarray(self.scatters + weights[..., None] * self.offsets)


class Values(NamedTuple):
    kappa0: float
    nu0: float
    scale: Floats  # S = nu0 sigma0 in standardised units: a matrix, or just its diagonal
    log_hyperprior: float


class WishartLearner:
    """For a prior with the fields mu0, kappa0, nu0 and sigma0, independent between ``blocks``."""

    def __init__(self, prior: Any, X: Floats, blocks: Sequence[Sequence[int]] = ()) -> None:
        self.prior, self.scales = prior, column_scales(X)
        self.blocks = blocks or [range(X.shape[1])]
        self.mu0 = self.scales.centre if prior.mu0 is None else prior.mu0
        self.rows = (X - self.mu0) / self.scales.spread
        self.sigma0 = prior.sigma0
        if prior.sigma0 is not None:
            spread = self.scales.spread
            self.sigma0 = (
                prior.sigma0 / spread / (spread[:, None] if prior.sigma0.ndim > 1 else spread)
            )

    def __call__(self, labels: Ints) -> Learned:
        return self.filled_in(self.fit(labels, self.blocks))

    def filled_in(self, values: Values, **others: Any) -> Learned:
        """The prior with these values for whatever it left out; sigma0 is a vector of variances."""
        found = {"mu0": self.mu0, "kappa0": values.kappa0, "nu0": values.nu0} | others
        if self.sigma0 is None:
            found["sigma0"] = values.scale / values.nu0 * self.scales.spread**2
        filled = replace(self.prior, **{name: found[name] for name in self.prior.left_out})
        return Learned(filled.for_width(len(self.mu0)), values.log_hyperprior)

    def fit(self, labels: Ints, blocks: Sequence[Sequence[int]]) -> Values:
        summaries, d = summarise(self.rows, labels, blocks), self.rows.shape[1]
        squares = np.empty((labels.max() + 1, d))
        for summary in summaries:
            squares[:, summary.columns] = _diagonals(summary.scatters)
        typical = self.scales.typical_variance(squares, summaries[0].sizes.ravel() - 1)
        # The parameters are the logs of kappa0, nu0 - 2 and sigma0 over their usual values.
        best = optimize.minimize(
            lambda logs: self._loss(logs, summaries, typical)[:2],
            np.zeros(2 + d),
            jac=True,
            method="L-BFGS-B",
            bounds=optimize.Bounds(-30, 15),
            options={"ftol": 0, "gtol": 0.02, "maxiter": 60},
        )
        return self._loss(best.x, summaries, typical)[2]

    def _loss(
        self, logs: Floats, summaries: list[Summary], typical: Floats
    ) -> tuple[float, Floats, Values]:
        """Minus the penalised log marginal likelihood, and its gradient."""
        prior, floors = self.prior, self.scales
        kappa0, excess = MEDIANS * np.exp(logs[:2])
        kappa0, nu0 = prior.kappa0 or kappa0, prior.nu0 or LEAST_NU0 + excess
        free_variance, sigma0 = typical, self.sigma0
        if sigma0 is None:
            free_variance = typical * np.exp(logs[2:])
            sigma0 = free_variance + floors.least_variance
            scale = nu0 * sigma0 + floors.least_squares + _COLLINEAR_FLOOR * typical
        else:
            scale = nu0 * sigma0

        total, by_kappa0, by_nu0, by_scale = 0.0, 0.0, 0.0, np.empty(len(typical))
        for summary in summaries:
            value, *slopes, by_matrix = _marginal(summary, kappa0, nu0, _blocks_of(scale, summary))
            total, by_kappa0, by_nu0 = total + value, by_kappa0 + slopes[0], by_nu0 + slopes[1]
            by_nu0 += (by_matrix * _blocks_of(sigma0, summary)).sum()
            by_scale[summary.columns] = _diagonals(by_matrix)

        # Laplace's method: each fitted value costs half the log of the information about it.
        sizes, half_d = summaries[0].sizes.ravel(), len(typical) / 2
        charge = float(logs[:2] @ logs[:2] / 2)
        if prior.mu0 is None:
            shares = sizes / (kappa0 + sizes)
            charge += half_d * np.log(kappa0 * shares.sum()) - np.log(free_variance).sum() / 2
            by_kappa0 -= half_d * (shares @ shares) / (kappa0 * shares.sum())
        for summary in summaries if self.sigma0 is None else ():
            freedom, half = nu0 + summary.columns.shape[1] + 1, summary.columns.size / 2
            shares = sizes / (freedom + sizes)
            charge += half * np.log(freedom * shares.sum())
            by_nu0 -= half * (shares @ shares) / (freedom * shares.sum())

        gradient = np.append([by_kappa0 * kappa0, by_nu0 * excess], by_scale * nu0 * free_variance)
        gradient[:2] -= logs[:2]
        gradient[2:] += (prior.mu0 is None) / 2
        learned = [prior.kappa0 is None, prior.nu0 is None] + [self.sigma0 is None] * len(typical)
        return charge - total, -gradient * learned, Values(kappa0, nu0, scale, -charge)


def summarise(rows: Floats, labels: Ints, blocks: Sequence[Sequence[int]]) -> list[Summary]:
    """A summary for each width of block, of rows from which mu0 has been subtracted."""
    clusters, summaries = cluster_rows(rows, labels), []
    means = np.array([members.mean(axis=0) for members in clusters])
    sizes = np.array([len(members) for members in clusters], dtype=float)[:, None, None]
    for width in sorted({len(block) for block in blocks}):
        columns = np.array([block for block in blocks if len(block) == width])
        centred = (
            (members - mean).T[columns] for members, mean in zip(clusters, means, strict=True)
        )
        scatters = np.array([each @ each.mT for each in centred])
        offsets = means[:, columns, None] * means[:, columns][:, :, None]
        ridge = np.where(np.eye(width), _RIDGE, 1)
        summaries.append(Summary(columns, sizes, scatters * ridge, offsets * ridge))
    return summaries


def _marginal(summary: Summary, kappa0: float, nu0: float, scale: Floats) -> tuple[Any, ...]:
    """The sum of log f_k, less its constant, and its slopes in kappa0, v and S."""
    k, (n_blocks, width) = summary.sizes, summary.columns.shape
    freedom, halves = nu0 + width + 1, (nu0 + 2 + np.arange(width)) / 2
    posterior = scale + summary.additions(kappa0)
    half_logs = np.log(_diagonals(np.linalg.cholesky(posterior)))
    half_logs_before = np.log(_diagonals(np.linalg.cholesky(scale)))
    weighted_inverses = (freedom + k[..., None]) / 2 * np.linalg.inv(posterior)

    gammas = special.gammaln(halves + k / 2) - special.gammaln(halves) - np.log1p(k / kappa0) / 2
    value = (gammas + freedom * half_logs_before - (freedom + k) * half_logs).sum()
    shares = (k / (kappa0 + k)).ravel()
    pulls = (weighted_inverses * summary.offsets).sum(axis=(1, 2, 3))
    by_kappa0 = n_blocks * width * shares.sum() / (2 * kappa0) - pulls @ shares**2
    digammas = special.digamma(halves + k / 2) - special.digamma(halves)
    by_freedom = (digammas / 2 + half_logs_before - half_logs).sum()
    by_scale = len(k) * freedom / 2 * np.linalg.inv(scale) - weighted_inverses.sum(axis=0)
    return value, by_kappa0, by_freedom, by_scale


def _blocks_of(matrix: Floats, summary: Summary) -> Floats:
    columns = summary.columns
    if matrix.ndim == 1:
        return matrix[columns, None] * np.eye(columns.shape[1])
    return matrix[columns[:, :, None], columns[:, None, :]]


def _diagonals(matrices: Floats) -> Floats:
    return matrices.diagonal(axis1=-2, axis2=-1)
