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
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import combinations_with_replacement
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import digamma

from mapmix.arrays import Floats, Ints
from mapmix.compiled.elementary import log, log1p, plus_dot
from mapmix.compiled.jit import compiled, compiled_methods
from mapmix.compiled.lanes import LaneArray, Lanes, broadcast, skip, where
from mapmix.data.design import prepare_design
from mapmix.data.positions import position_of
from mapmix.data.prepared import PreparedTable
from mapmix.data.reading import Cells, as_table
from mapmix.data.scales import column_scales
from mapmix.data.table import Table, default_names
from mapmix.models import arguments
from mapmix.models.algebra import NUMPY, Algebra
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
from mapmix.models.families.gaussian.wishart_hyperpriors import floored, scratch_for
from mapmix.models.geometry import LINEAR, Curvature, Quadratic
from mapmix.models.hyperpriors import TRIES, Hypermodel, Hyperprior, Step, Values, shrink_window

_LOG_KAPPA_SD = 2.0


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

    def _position_among(self, columns: tuple[str, ...]) -> int:
        """In a bare array, a response that has a name is where it last was."""
        is_lost = columns == default_names(len(columns)) and self.response not in columns
        if is_lost and self.position is not None:
            return int(self.position)
        return position_of(self.response, columns, "response")

    def prepared(self, X: Any, **options: Any) -> tuple[PreparedTable, Self]:
        if isinstance(X, PreparedTable):
            return super().prepared(X, **options)
        position = self._position_among(names := Cells.of(X).columns)
        widths = [len(each) for each in (self.beta0, self.kappa0) if np.ndim(each)]
        widths += [len(self.centre) + 1] if np.ndim(self.centre) else []
        width = max(widths, default=None if self.fits_variances else 0)
        table = prepare_design(X, position, width, options["keep_empty_rows"])
        as_table(table, allow_missing=options.get("allow_missing", True))
        return table, self if table.columns == names else replace(self, response=names[position])

    def for_table(self, table: Table) -> Self:
        d, position = len(table.columns), self._position_among(table.columns)
        if d < 2:
            raise ValueError("a regression needs at least one column besides the response")
        seen = ~np.isnan(table.values)
        means = np.where(seen, table.values, 0).sum(axis=0) / np.maximum(seen.sum(axis=0), 1)
        beta0 = np.eye(d)[0] * means[position] if self.beta0 is None else self.beta0
        centre = np.delete(means, position) * (self.kappa0 is None)
        centre = centre if self.centre is None else self.centre
        if np.ndim(centre) and len(centre) != d - 1:
            raise ValueError(f"centre is for {len(centre)} covariate(s), but X has {d - 1}")
        full = replace(self, beta0=beta0, centre=centre + np.zeros(d - 1), position=position)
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
        """(row, z and then r), as ``_design`` has them."""
        rows = np.empty((len(X), X.shape[1] + 1))
        _fill_rows(rows, np.ascontiguousarray(X), self.position, self.beta0, self.centre)
        return rows

    def encode(self, X: Floats) -> Encoding:
        scale = self.nu0 * self.sigma0
        rows = self._rows(X)[:, 1:] / np.sqrt(np.append(self.kappa0[1:], scale))
        constants = wishart.constants_by_size(self.kappa0[0], self.nu0, 1, len(X))
        edges, freedom = np.array([0, X.shape[1]]), np.array([self.nu0 + 2])
        joint = wishart.WishartKernel(edges, self.kappa0[:1].copy(), freedom, constants)
        log_base = np.full(len(X), -math.log(math.pi * scale) / 2)
        return Encoding(RegressionKernel(joint), rows, joint._empty(), log_base)

    def hypermodel(self, X: Floats) -> Hypermodel:
        return RegressionHypermodel(self, X)

    def curvatures(self) -> tuple[Curvature, ...]:
        pairs = tuple(combinations_with_replacement(range(len(self.beta0)), 2))
        return LINEAR, Curvature("quadratic", products=pairs)

    def _factors(self, X: Floats, labels: Ints, n_clusters: int) -> Floats:
        """For each cluster, the Cholesky factor of [[L, Z'r], [r'Z, nu0 sigma0 + r'r]]."""
        prior = np.diag(np.sqrt(np.append(self.kappa0, self.nu0 * self.sigma0)))
        factors = np.tile(prior, (n_clusters, 1, 1))
        _add_rows(factors, self._rows(X), labels.astype(np.int64, copy=False))
        return factors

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
    ) -> Lines:
        factors, b = self._factors(X, labels, n_clusters), np.empty((n_clusters, len(self.beta0)))
        freedoms = self.nu0 + 2.0 + np.bincount(labels, minlength=n_clusters)
        deviations = factors[:, -1, -1] / np.sqrt(rng.chisquare(freedoms))
        _draw_lines(b, factors, deviations, rng)
        b[:, 0] -= b[:, 1:] @ self.centre
        covariates = partial(self._draw_covariates, X, rng.integers(2**63))
        return Lines(self.beta0 + b, deviations, covariates, self.position)

    def _draw_covariates(self, X: Floats, seed: Any) -> Gaussians:
        covariates = np.delete(X, self.position, axis=1)
        # Without rows, only the prior on the slopes tells of the covariates' units.
        centre = covariates.mean(axis=0) if len(X) else self.centre
        spread = covariates.var(axis=0) if len(X) else 0 * centre
        spread = np.where(spread > 0, spread, self.kappa0[1:] / self.kappa0[0])
        vague = wishart.NormalInverseWishart(centre, 1.0, 1.0, np.diag(spread))
        together = np.zeros(len(X), np.int64)
        return vague.draw_parameters(covariates, together, 1, np.random.default_rng(seed))


def _design(X: Any, algebra: Algebra, **prior: Any) -> tuple[Any, Any]:
    """Z and r."""
    position, beta0, places = prior["position"], prior["beta0"], algebra.arange(X.shape[1])
    # The response's column comes first, and gives way to the intercept's.
    order, is_slope = places - (places <= position) + (position + 1) * (places < 1), places > 0
    covariates = X[:, order] * is_slope
    design = (covariates - prior["centre"][places - 1]) * is_slope + (places < 1)
    return design, X[:, position] - beta0[0] - covariates @ beta0


@dataclass(frozen=True, eq=False)
class Lines:
    """Regressions with known parameters. Densities are of the response, given the covariates."""

    coefficients: Floats  # (cluster, the intercept and then each slope)
    deviations: Floats  # (cluster,)
    draw_covariates: Callable[[], Gaussians]
    position: int

    @cached_property
    def covariates(self) -> Gaussians:
        """One for all clusters. Most uses have no need of it."""
        return self.draw_covariates()

    @cached_property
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
    kappa0 is LogNormal(median 0.1, log sd 2). It is drawn given lines drawn for the purpose.

    As a function of nu0 and sigma0, f_k is that of one Wishart column whose mean is mu0 and whose
    scatter is s - nu0 sigma0. So those families' step draws them.
    """

    def __init__(self, family: Regression, X: Floats) -> None:
        scales, y = column_scales(X), family.position
        units, self.family = scales.spread**2, family
        self.log_kappa0, self.unit = np.log(0.1 * np.r_[1, np.delete(units, y)]), units[y]
        priors = {
            "kappa0": Hyperprior(self.log_kappa0, _LOG_KAPPA_SD),
            "nu0": Hyperprior(usual.LOG_EXCESS_NU0, 1.0),
            "sigma0": Hyperprior(usual.LOG_VARIANCE + np.log(self.unit), usual.LOG_VARIANCE_SD),
        }
        self.priors = {name: priors[name] for name in family.left_out}
        is_free = np.array([False, False, family.nu0 is None, family.sigma0 is None])
        stated = np.full((1, 1), (family.sigma0 or 0.0) / self.unit)
        floor = scales.floor[[y]] * (family.sigma0 is None)
        self.fixed = usual.Fixed(is_free, stated, floor, scales.ties[[y]], 1.0)

    def hyperparameters(self, values: Values, algebra: Algebra = NUMPY) -> Values:
        drawn, floor = {name: values[name] for name in self.priors}, self.fixed.floor[0] * self.unit
        return floored(drawn, self.family.nu0, floor, self.fixed.ties[0])

    def given(self, X: Floats, labels: Ints) -> Step:
        family, sizes, size = self.family, NUMPY.sizes(labels), X.shape[1] + 1
        k, roots = len(sizes), np.zeros((len(sizes), size, size))
        _add_rows(roots, family._rows(X), labels.astype(np.int64, copy=False))
        summary = usual.Summary(np.arange(2), sizes, np.zeros((k, 1)), np.empty((k, 1, 1)))
        scratch = scratch_for(summary)

        def step(values: Values, rng: np.random.Generator) -> Values:
            now = vars(family) | self.hyperparameters(values)
            kappa0, nu0 = np.array(now["kappa0"]), float(now["nu0"])
            if family.kappa0 is None:
                freedoms, scale = nu0 + 2 + sizes, nu0 * now["sigma0"]
                _redraw_kappa0(kappa0, self.log_kappa0, roots, freedoms, scale, rng)
            summary.scatters[:, 0, 0] = _with_prior(roots, kappa0)[:, -1, -1] ** 2 / self.unit
            mu0, variance = np.zeros(1), np.array([values.get("sigma0", 0.0) / self.unit])
            nu0 = usual.redraw(summary, self.fixed, scratch, mu0, 1.0, nu0, variance, rng)[1]
            sigma0 = variance[0] * self.unit
            new = {"kappa0": kappa0, "nu0": nu0 - usual.LEAST_NU0, "sigma0": sigma0}
            return values | {name: new[name] for name in self.priors}

        return step


@compiled
def _fill_rows(rows: Floats, X: Floats, position: int, beta0: Floats, centre: Floats) -> None:
    for i in range(len(X)):
        rows[i, 0], rows[i, -1] = 1.0, X[i, position] - beta0[0]
        for j in range(len(centre)):
            covariate = X[i, j + (j >= position)]
            rows[i, 1 + j] = covariate - centre[j]
            rows[i, -1] -= beta0[1 + j] * covariate


@compiled
def _add_rows(factors: Floats, rows: Floats, labels: Ints) -> None:
    """F F' gains r r', by rotations, since squaring a far outlier would round the rest away."""
    for i in range(len(rows)):
        factor, row = factors[labels[i]], rows[i]  # which is used up
        for j in range(len(row)):
            length = math.sqrt(factor[j, j] ** 2 + row[j] ** 2)
            if length > 0:
                cosine, sine = factor[j, j] / length, row[j] / length
                for m in range(j, len(row)):
                    own, new = factor[m, j], row[m]
                    factor[m, j], row[m] = cosine * own + sine * new, cosine * new - sine * own


@compiled
def _with_prior(roots: Floats, kappa0: Floats) -> Floats:
    """From the factors of [Z r]'[Z r] to those with diag(kappa0) added to Z'Z."""
    factors, d = roots.copy(), len(kappa0)
    rows, labels = np.zeros((len(roots) * d, d + 1)), np.empty(len(roots) * d, np.int64)
    for i in range(len(rows)):
        rows[i, i % d], labels[i] = math.sqrt(kappa0[i % d]), i // d
    _add_rows(factors, rows, labels)
    return factors


@compiled
def _draw_lines(b: Floats, factors: Floats, deviations: Floats, rng: np.random.Generator) -> None:
    """Each cluster's b ~ N(L^-1 Z'r, sigma^2 L^-1), by back substitution."""
    for k in range(len(b)):
        for j in range(b.shape[1] - 1, -1, -1):
            rest = factors[k, -1, j] + deviations[k] * rng.standard_normal()
            for m in range(j + 1, b.shape[1]):
                rest -= factors[k, m, j] * b[k, m]
            b[k, j] = rest / factors[k, j, j]


@compiled
def _redraw_kappa0(
    kappa0: Floats,
    locations: Floats,
    roots: Floats,
    freedoms: Floats,
    scale: float,
    rng: np.random.Generator,
) -> None:
    """Given the lines, an entry's likelihood is that of the precision of the K values b / sigma."""
    factors, deviations = _with_prior(roots, kappa0), np.empty(len(roots))
    for k in range(len(roots)):
        s = scale + factors[k, -1, -1] ** 2
        deviations[k] = math.sqrt(s / (2 * rng.standard_gamma(freedoms[k] / 2)))
    b, offsets = np.empty((len(roots), len(kappa0))), np.zeros(1 + TRIES)
    _draw_lines(b, factors, deviations, rng)
    for j in range(len(kappa0)):
        shrink_window(offsets[1:], rng)
        squares, height = 0.0, math.inf
        for k in range(len(roots)):
            squares += (b[k, j] / deviations[k]) ** 2
        for attempt in range(1 + TRIES):  # the current value sets the height
            new = math.log(kappa0[j]) + offsets[attempt]
            score = len(roots) * new - math.exp(new) * squares
            score = (score - ((new - locations[j]) / _LOG_KAPPA_SD) ** 2) / 2
            if attempt == 0:
                height = score + math.log1p(-rng.random())
            elif score > height:
                kappa0[j] = math.exp(new)
                break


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
