"""A linear regression in each cluster: one column given the others, with an intercept.

    sigma^2 ~ InverseGamma(v / 2, nu0 sigma0 / 2),    v = nu0 + 2, so that E[sigma^2] = sigma0
    b       ~ N(0, sigma^2 / kappa0),                 each entry on its own
    y       ~ N(beta0'(1, x) + b'z, sigma^2),         z = (1, x - centre)

With r = y - beta0'(1, x) and L = diag(kappa0) + Z'Z, a cluster of k rows has

    s   = nu0 sigma0 + r'r - r'Z L^-1 Z'r
    f_k = pi^(-k / 2) (|diag(kappa0)| / |L|)^(1 / 2)
          Gamma((v + k) / 2) / Gamma(v / 2) (nu0 sigma0)^(v / 2) / s^((v + k) / 2)

which is a multivariate t. The covariates have no say in the partition. Where some are missing, or
are to be simulated, they follow one Normal that all clusters share.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations_with_replacement
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import digamma, gammaln

from mapmix.arrays import Floats, Ints
from mapmix.compiled.elementary import log, log1p, plus_dot
from mapmix.compiled.jit import compiled_methods
from mapmix.compiled.lanes import LaneArray, Lanes, broadcast, skip, where
from mapmix.data.positions import position_of
from mapmix.data.scales import column_scales
from mapmix.data.table import Table, default_names
from mapmix.models import arguments
from mapmix.models.algebra import NUMPY, Algebra, cluster_rows
from mapmix.models.component import CANCELLATION, Component, Encoding
from mapmix.models.families.gaussian import normal_inverse_wishart as wishart
from mapmix.models.families.gaussian import wishart_steps as usual
from mapmix.models.families.gaussian.gaussians import Gaussians
from mapmix.models.families.gaussian.normal_inverse_wishart import (
    JOIN_CONSTANT,
    LOG_DET,
    MEAN,
    PRECISION,
    SCRATCH,
    STAY_CONSTANT,
    U,
)
from mapmix.models.geometry import LINEAR, Curvature, Quadratic
from mapmix.models.hyperpriors import Hypermodel, Hyperprior, Step, Values

_RIDGE = 1 + 1e-12  # on the diagonal, so that rows exactly on a line leave it positive definite


@dataclass(frozen=True, eq=False, repr=False)
class Regression(Component):
    """Clusters that differ in how the ``response`` column depends on the others.

    ``sigma0`` is the expected variance about a cluster's line, and the larger ``nu0``, the closer
    each keeps to it. ``kappa0`` divides that variance for a line's height at ``centre``, and for
    each slope. These three are sampled if they are left out.

    ``beta0`` is the expected line: its intercept, then a slope for each other column. By default it
    is level, at the mean response. ``centre`` is by default the covariates' means, or 0 if
    ``kappa0`` is given. ``position`` is where the response was in the table last met.
    """

    response: Any = -1
    beta0: Any = None
    kappa0: Any = None
    nu0: Any = None
    sigma0: Any = None
    centre: Any = None
    position: Any = None

    def __post_init__(self) -> None:
        if isinstance(self.response, bool) or not isinstance(self.response, str | int | np.integer):
            raise ValueError(f"response must be a column's name or position, not {self.response!r}")
        arguments.check_fields(self, beta0=arguments.numbers, centre=arguments.numbers)
        arguments.check_fields(self, kappa0=arguments.positives)
        arguments.check_fields(self, nu0=arguments.positive, sigma0=arguments.positive)

    @property
    def left_out(self) -> tuple[str, ...]:
        return tuple(name for name in ("kappa0", "nu0", "sigma0") if getattr(self, name) is None)

    @property
    def fits_variances(self) -> bool:
        return self.sigma0 is None

    @property
    def is_conditional(self) -> bool:
        return True

    def for_table(self, table: Table) -> Self:
        d, position = len(table.columns), self.position
        if position is None or table.columns != default_names(d):
            position = position_of(self.response, table.columns, "response")
        if d < 2:
            raise ValueError("a regression needs at least one column besides the response")
        seen = ~np.isnan(table.values)
        means = np.where(seen, table.values, 0).sum(axis=0) / np.maximum(seen.sum(axis=0), 1)
        beta0 = np.eye(d)[0] * means[position] if self.beta0 is None else self.beta0
        centre = np.delete(means, position) * (self.kappa0 is None)
        centre = centre if self.centre is None else self.centre
        if np.ndim(centre) and len(centre) != d - 1:
            raise ValueError(f"centre is for {len(centre)} covariate(s), but X has {d - 1}")
        full = replace(self, beta0=beta0, centre=np.broadcast_to(centre, d - 1), position=position)
        widened: Self = arguments.widened(full, d, ("beta0", "kappa0"))
        return widened

    @staticmethod
    def formula(X: Any, labels: Any, algebra: Algebra, **prior: Any) -> Any:
        freedom, scale = prior["nu0"] + 2, prior["nu0"] * prior["sigma0"]
        design, residuals = _design(X, algebra, **prior)
        d, sizes = design.shape[1], algebra.sizes(labels)
        # Side by side and in the prior's units, one factorisation gives both |L| and s.
        eye = algebra.eye(d + 1)
        rows = design / prior["kappa0"] ** 0.5 @ eye[:d] + residuals[:, None] / scale**0.5 * eye[d]
        factors = algebra.cholesky_with_scatter(eye, rows, labels)
        return (
            algebra.log_rising(freedom / 2, sizes / 2)
            - sizes / 2 * algebra.log(np.pi * scale)
            - algebra.log_det(factors[:, :d, :d]) / 2
            - (freedom + sizes) * algebra.log(factors[:, d, d])
        )

    def _rows(self, X: Floats) -> Floats:
        """(row, z and then r)"""
        return np.column_stack(_design(X, NUMPY, **self.hyperparameters))

    def encode(self, X: Floats) -> Encoding:
        scale, k = self.nu0 * self.sigma0, np.arange(len(X) + 1)
        rows = self._rows(X)[:, 1:] / np.sqrt(np.append(self.kappa0[1:], scale))
        log_gammas = NUMPY.log_rising((self.nu0 + 2 + k) / 2, np.array(0.5))
        constants = log_gammas - np.log1p(1 / (self.kappa0[0] + k)) / 2
        edges, freedom = np.array([0, X.shape[1]]), np.array([self.nu0 + 2])
        joint = wishart.WishartKernel(edges, self.kappa0[:1].copy(), freedom, constants)
        log_base = np.full(len(X), -np.log(np.pi * scale) / 2)
        return Encoding(
            RegressionKernel(joint), np.ascontiguousarray(rows), joint._empty(), log_base
        )

    def hypermodel(self, X: Floats) -> Hypermodel:
        return RegressionHypermodel(self, X)

    def curvatures(self) -> tuple[Curvature, ...]:
        pairs = tuple(combinations_with_replacement(range(len(self.beta0)), 2))
        return LINEAR, Curvature("quadratic", products=pairs)

    def _factors(self, X: Floats, labels: Ints, n_clusters: int) -> Floats:
        """For each cluster, the Cholesky factor of [[L, Z'r], [r'Z, nu0 sigma0 + r'r]]."""
        prior = np.diag(np.append(self.kappa0, self.nu0 * self.sigma0))
        rows = np.vstack([self._rows(X), np.zeros((n_clusters, len(prior)))])
        return np.asarray(NUMPY.cholesky_with_scatter(prior, rows, np.r_[labels, :n_clusters]))

    def expected_log_likelihood(self, rows: Floats) -> Quadratic:
        # E[(r - b'z)^2 / sigma^2] = z' L^-1 z + (v + k) (r - E[b]'z)^2 / s, a sum of squares.
        factor = self._factors(rows, np.zeros(len(rows), np.int64), 1)[0]
        d, freedom = len(self.beta0), self.nu0 + 2 + len(rows)
        root = np.linalg.inv(factor) * np.append(np.ones(d), np.sqrt(freedom))[:, None]
        height = self.beta0[0] + self.beta0[1:] @ self.centre
        # About this origin (z, r) is (1, 0, ..., 0) plus a linear function of the row.
        origin = np.insert(self.centre, self.position, height)
        steps = np.delete(np.eye(d), self.position, axis=0)
        steps = np.vstack([steps, np.insert(-self.beta0[1:], self.position, 1)])
        offset, slopes = root[:, 0], root[:, 1:] @ steps
        log_variance = np.log(factor[d, d] ** 2 / 2) - digamma(freedom / 2)
        constant = -(log_variance + offset @ offset) / 2
        return Quadratic(origin, constant, -offset @ slopes, -slopes.T @ slopes / 2)

    def draw_parameters(
        self, X: Floats, labels: Ints, n_clusters: int, rng: np.random.Generator
    ) -> "Lines":
        freedoms = self.nu0 + 2 + np.bincount(labels, minlength=n_clusters)
        b, variances = _draw_lines(self._factors(X, labels, n_clusters), freedoms, rng)
        b[:, 0] -= b[:, 1:] @ self.centre
        covariates = np.delete(X, self.position, axis=1)
        # Without rows, only the prior on the slopes tells of the covariates' units.
        centre = covariates.mean(axis=0) if len(X) else self.centre
        spread = covariates.var(axis=0) if len(X) else 0 * centre
        spread = np.where(spread > 0, spread, self.kappa0[1:] / self.kappa0[0])
        vague = wishart.NormalInverseWishart(centre, 1.0, 1.0, np.diag(spread))
        shared = vague.draw_parameters(covariates, 0 * labels, 1, rng)
        return Lines(self.beta0 + b, np.sqrt(variances), shared, self.position)


def _design(X: Any, algebra: Algebra, **prior: Any) -> tuple[Any, Any]:
    """Z and r."""
    position, beta0, places = prior["position"], prior["beta0"], algebra.arange(X.shape[1])
    # The response's column comes first, and gives way to the intercept's.
    order, is_slope = places - (places <= position) + (position + 1) * (places < 1), places > 0
    covariates = X[:, order] * is_slope
    design = (covariates - prior["centre"][places - 1]) * is_slope + (places < 1)
    return design, X[:, position] - beta0[0] - covariates @ beta0


def _draw_lines(
    factors: Floats, freedoms: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Each cluster's b and sigma^2, from their posterior."""
    variances = factors[:, -1, -1] ** 2 / rng.chisquare(freedoms)
    whitened = factors[:, -1, :-1]
    whitened = whitened + np.sqrt(variances)[:, None] * rng.standard_normal(whitened.shape)
    return np.linalg.solve(factors[:, :-1, :-1].mT, whitened[..., None])[..., 0], variances


@dataclass(frozen=True, eq=False)
class Lines:
    """Regressions with known parameters. Densities are of the response, given the covariates."""

    coefficients: Floats  # (cluster, the intercept and then each slope)
    deviations: Floats  # (cluster,)
    covariates: Gaussians  # one, for all clusters
    position: int

    @property
    def _joint(self) -> Gaussians:
        mean, root = self.covariates.means[0], self.covariates.roots[0]
        slopes, d = self.coefficients[:, 1:], len(mean) + 1
        means, roots = np.zeros((len(slopes), d)), np.zeros((len(slopes), d, d))
        others = np.arange(d) != self.position
        means[:, others], roots[:, others, :-1] = mean, root
        means[:, self.position] = self.heights(mean[None])[0]
        roots[:, self.position] = np.column_stack([slopes @ root, self.deviations])
        return Gaussians(means, roots)

    @property
    def means(self) -> Floats:
        return self._joint.means

    @property
    def covariances(self) -> Floats:
        return self._joint.covariances

    def heights(self, covariates: Floats) -> Floats:
        """(row, cluster): the expected response."""
        return self.coefficients[:, 0] + covariates @ self.coefficients[:, 1:].T

    def log_density(self, X: Floats) -> Floats:
        covariates = np.delete(X, self.position, axis=1)
        errors = (X[:, [self.position]] - self.heights(covariates)) / self.deviations
        found: Floats = -(errors**2 + np.log(2 * np.pi)) / 2 - np.log(self.deviations)
        if (incomplete := np.isnan(X).any(axis=1)).any():
            given = self.covariates.log_density(covariates[incomplete])
            found[incomplete] = self._joint.log_density(X[incomplete]) - given
        return found

    def simulate(
        self, labels: Ints, rng: np.random.Generator, given: Floats | None = None
    ) -> Floats:
        return self._joint.simulate(labels, rng, given)


class RegressionHypermodel(Hypermodel):
    """In standardised columns these are the Wishart families' hyperpriors, but that each entry of
    kappa0 is LogNormal(median 0.1, log sd 2). They are drawn given lines drawn for the purpose.
    """

    def __init__(self, family: Regression, X: Floats) -> None:
        scales, y = column_scales(X), family.position
        units, self.family = scales.spread**2, family
        self.floor, self.ties = scales.floor[y] * units[y], scales.ties[y]
        priors = {
            "kappa0": Hyperprior(np.log(0.1 * np.r_[1, np.delete(units, y)]), 2.0),
            "nu0": Hyperprior(usual.LOG_EXCESS_NU0, 1.0),
            "sigma0": Hyperprior(usual.LOG_VARIANCE + np.log(units[y]), usual.LOG_VARIANCE_SD),
        }
        self.priors = {name: priors[name] for name in family.left_out}

    def hyperparameters(self, values: Values, algebra: Algebra = NUMPY) -> Values:
        found = {name: values[name] for name in self.priors}
        if "nu0" in found:
            found["nu0"] = usual.LEAST_NU0 + found["nu0"]
        if "sigma0" in found:
            lift = 1 + self.ties / found.get("nu0", self.family.nu0)
            found["sigma0"] = found["sigma0"] + lift * self.floor
        return found

    def given(self, X: Floats, labels: Ints) -> Step:
        products = np.array([own.T @ own for own in cluster_rows(self.family._rows(X), labels)])
        eye, sizes, stated = (
            np.eye(X.shape[1] + 1),
            np.bincount(labels),
            self.family.hyperparameters,
        )
        products *= _RIDGE**eye

        def step(values: Values, rng: np.random.Generator) -> Values:
            now, values = stated | self.hyperparameters(values), dict(values)
            prior = eye * np.append(now["kappa0"], now["nu0"] * now["sigma0"])
            factors = np.linalg.cholesky(products + prior)
            b, variances = _draw_lines(factors, now["nu0"] + 2 + sizes, rng)
            precisions, k = 1 / variances, len(sizes)
            squares, total, log_total = (
                precisions @ b**2,
                precisions.sum(),
                np.log(precisions).sum(),
            )

            def log_likelihood(name: str, tries: Floats) -> Any:
                if name == "kappa0":
                    return (k * np.log(tries) - tries * squares) / 2
                tried = stated | self.hyperparameters(values | {name: tries})
                shape, rate = tried["nu0"] / 2 + 1, tried["nu0"] * tried["sigma0"] / 2
                return (
                    k * (shape * np.log(rate) - gammaln(shape)) + shape * log_total - rate * total
                )

            for name, hyperprior in self.priors.items():
                values[name] = hyperprior.redraw(values[name], partial(log_likelihood, name), rng)
            return values

        return step


@compiled_methods
class RegressionKernel(NamedTuple):
    """A cluster keeps what a Wishart cluster of (x, y) does. With the response last, the last row
    of U is the fitted line and the last precision is 1 / s. The other columns give the leverage.
    """

    joint: wishart.WishartKernel

    def log_predictive(self, cluster: LaneArray, x: Floats, size: Lanes, step: Lanes) -> Lanes:
        offsets, column = skip(cluster, SCRATCH), skip(cluster, SCRATCH + 2 * len(x))
        leverage = error = broadcast(0.0)
        for j in range(len(x)):
            offsets[j] = residual = x[j] - column[MEAN]
            residual = plus_dot(residual, skip(column, U), offsets, j)
            leverage, error = leverage + error, residual * column[PRECISION] * residual
            column = skip(column, U + j)
        kappa0 = self.joint.kappa0[0]
        gain = step * (kappa0 + size) / (kappa0 + (size + step))
        growth = gain * error / (1.0 + gain * leverage)  # of s
        change = log1p(gain * leverage) + (self.joint.freedom[0] + size + step) * log1p(growth)
        result = (
            where(step > 0, cluster[JOIN_CONSTANT], cluster[STAY_CONSTANT]) - step * 0.5 * change
        )
        return where(gain * (leverage + error) > CANCELLATION - 1, result, math.nan)

    def update(self, cluster: LaneArray, x: Floats, size: Lanes, step: Lanes) -> None:
        self.joint.update(cluster, x, size, step)
        last_column = skip(cluster, SCRATCH + 2 * len(x))
        for j in range(len(x) - 1):
            last_column = skip(last_column, U + j)
        # Of the whole determinant, only s is left.
        covariates_share = (cluster[LOG_DET] + log(last_column[PRECISION])) * 0.5
        cluster[JOIN_CONSTANT] += covariates_share
        cluster[STAY_CONSTANT] += covariates_share
