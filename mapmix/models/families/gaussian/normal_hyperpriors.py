"""Hyperpriors for Normal and NormalInverseGamma. In standardised columns,

    mu0       ~ Normal(0, 1)
    psi0_jj   ~ LogNormal(median 1, log sd 1)                psi0 is diagonal
    beta0 - 1 ~ LogNormal(median 3, log sd 1) + a floor that rises with the number of equal rows
    sigma0    = (R'R)^-1, with R lower-triangular:
        1 / R_jj^2  ~ LogNormal(median 1/4, log sd 2) + floor_j     variance given earlier columns
        R_ji        = slope_scale x Normal(0, 1)
        slope_scale ~ LogNormal(median 1 / sqrt(d), log sd 2)

A small slope_scale shrinks sigma0 towards a diagonal, by as much as the rows ask. A step draws each
cluster's mean and scale lambda, then the hyperparameters given those, and forgets them.
"""

from functools import partial
from typing import Any

import numpy as np
from scipy import linalg, special

from mapmix.arrays import Floats, Ints
from mapmix.data.repeats import equal_rows
from mapmix.data.scales import column_scales
from mapmix.models.algebra import NUMPY, Algebra
from mapmix.models.hyperpriors import Hypermodel, Hyperprior, Step, Values

_TYPICAL_VARIANCE = 0.25


class NormalHypermodel(Hypermodel):
    def __init__(self, family: Any, X: Floats) -> None:
        self.family, self.scales, d = family, column_scales(X), X.shape[1]
        priors = {
            "mu0": Hyperprior(self.scales.centre, self.scales.spread, positive=False),
            "psi0": Hyperprior.around(self.scales.spread**2),
            "beta0": Hyperprior.around(3.0),
            "sigma0": Hyperprior.around(np.full(d, _TYPICAL_VARIANCE), 2.0),
        }
        self.priors = {name: prior for name, prior in priors.items() if name in family.left_out}
        self.below = np.tri(d, k=-1, dtype=bool)
        if "sigma0" in self.priors and d > 1:
            self.priors["slopes"] = Hyperprior(np.zeros(self.below.sum()), 1.0, positive=False)
            self.priors["slope_scale"] = Hyperprior.around(d**-0.5, 2.0)
        # A cluster of m equal rows has lambda near beta0 / (m d / 2): it must stay above the floor.
        most_equal = np.diff(equal_rows(X)[1], append=len(X)).max()
        coarseness = np.exp(np.log(self.scales.floor / _TYPICAL_VARIANCE).mean())
        self.least_beta0 = 1 + most_equal * d / 2 * min(coarseness, 1.0)

    def hyperparameters(self, values: Values, algebra: Algebra = NUMPY) -> Values:
        found = {name: values[name] for name in self.family.left_out}
        if "beta0" in found:
            found["beta0"] = self.least_beta0 + found["beta0"]
        if "sigma0" in found:
            root = algebra.inverse(self._root(values)) * self.scales.spread[:, None]
            found["sigma0"] = root @ root.T
        return found

    def _root(self, values: Values) -> Any:
        root = np.eye(len(self.below)) * (values["sigma0"] + self.scales.floor) ** -0.5
        if "slopes" not in values:
            return root
        places = np.maximum(np.cumsum(self.below) - 1, 0).reshape(self.below.shape)
        return root + values["slope_scale"] * values["slopes"][places] * self.below

    def given(self, X: Floats, labels: Ints) -> Step:
        return partial(self._step, X, labels)

    def log_weight(self, values: Values, X: Floats, labels: Ints) -> float:
        """The slopes are so many that a draw of them flatters its own rows: integrate them out."""
        if "slopes" not in values:
            return self.log_prior(values)
        rng = np.random.default_rng(0)
        means, lambdas = self._at(values).draw_means_and_scales(X, labels, labels.max() + 1, rng)
        ridge, root = values["slope_scale"] ** -2.0, self._root(values)
        factor = _ridged_factor(self._scatter(X, labels, means, lambdas), ridge)
        misfit = (np.tril(root @ factor, -1) ** 2).sum() / 2
        volume = np.arange(len(root))[::-1] @ np.log(np.diag(factor) / np.sqrt(ridge))
        return float(self.log_prior(values) + misfit - volume)

    def _scatter(self, X: Floats, labels: Ints, means: Floats, lambdas: Floats) -> Floats:
        residuals = (X - means[labels]) / self.scales.spread / np.sqrt(lambdas)[labels, None]
        return np.asarray(residuals.T @ residuals)

    def _at(self, values: Values) -> Any:
        return self.family.with_values(self.hyperparameters(values))

    def _step(self, X: Floats, labels: Ints, values: Values, rng: np.random.Generator) -> Values:
        if "sigma0" in values and self.family.scale_varies:
            values = self._rescaled(X, labels, values, rng)
        family, new = self._at(values), dict(values)
        means, lambdas = family.draw_means_and_scales(X, labels, labels.max() + 1, rng)
        if "mu0" in new:
            new["mu0"] = self._draw_mu0(family.psi0, means, lambdas, rng)
        if "psi0" in new:
            squares = (means - new.get("mu0", family.mu0)).T ** 2 @ (1 / lambdas)
            likelihood = partial(_variance_likelihood, len(means), squares)
            new["psi0"] = self.priors["psi0"].redraw(new["psi0"], likelihood, rng)
        if "beta0" in new:
            likelihood = partial(self._beta0_likelihood, lambdas)
            new["beta0"] = self.priors["beta0"].redraw(new["beta0"], likelihood, rng)
        if "sigma0" in new:
            new |= self._draw_sigma0(self._scatter(X, labels, means, lambdas), len(X), new, rng)
        return new

    def _rescaled(
        self, X: Floats, labels: Ints, values: Values, rng: np.random.Generator
    ) -> Values:
        """A Metropolis step on the size of both covariances, which drawn lambdas would pin."""
        factor = np.exp(rng.normal() / np.sqrt(labels.max() + 1) * rng.random())
        powers = {"sigma0": 1, "psi0": 1, "slope_scale": -0.5}
        new = {name: value * factor ** powers.get(name, 0) for name, value in values.items()}
        before, after = (
            self._at(each).log_marginals(X, labels).sum() + self.log_prior(each)
            for each in (values, new)
        )
        return new if after > before - rng.standard_exponential() else values

    def _draw_mu0(
        self, psi0: Floats, means: Floats, lambdas: Floats, rng: np.random.Generator
    ) -> Floats:
        spread = self.scales.spread
        pull = np.linalg.inv(psi0 / np.outer(spread, spread))
        precision = np.eye(len(spread)) + pull * (1 / lambdas).sum()
        noise = np.linalg.cholesky(precision) @ rng.standard_normal(len(spread))
        total = pull @ ((1 / lambdas) @ self.scales.standardise(means))
        return np.asarray(self.scales.centre + spread * np.linalg.solve(precision, total + noise))

    def _beta0_likelihood(self, lambdas: Floats, excess: Floats) -> Floats:
        """Each lambda is InverseGamma(beta0 + 1, beta0)."""
        beta0 = self.least_beta0 + excess
        normaliser = (beta0 + 1) * np.log(beta0) - special.gammaln(beta0 + 1)
        return np.asarray(len(lambdas) * normaliser - beta0 * (np.log(lambdas) + 1 / lambdas).sum())

    def _draw_sigma0(
        self, scatter: Floats, n_rows: int, values: Values, rng: np.random.Generator
    ) -> Values:
        """Each row of R is a ridge regression of a column on the earlier ones, and one Cholesky
        factor L of scatter + ridge solves them all. The slopes are integrated out, then drawn.
        """
        ridge, d = values.get("slope_scale", np.inf) ** -2.0, len(scatter)
        factor = _ridged_factor(scatter, ridge)
        squares = np.maximum(np.diag(factor) ** 2 - ridge, 0)
        free = self.priors["sigma0"].redraw(
            values["sigma0"],
            lambda tries: _variance_likelihood(n_rows, squares, tries + self.scales.floor),
            rng,
        )
        if d == 1:
            return {"sigma0": free}
        diagonal = np.diag((free + self.scales.floor) ** -0.5)
        rows = diagonal * np.diag(factor) + self.below * rng.standard_normal((d, d))
        lower = self.below * linalg.solve_triangular(factor, rows.T, trans="T", lower=True).T
        # Draw slope_scale holding R, then holding the slopes: where one is slow, the other is not.
        prior, total = self.priors["slope_scale"], (lower**2).sum()
        scale = prior.redraw(
            values["slope_scale"],
            lambda s: _variance_likelihood(self.below.sum(), total, s**2),
            rng,
        )
        slopes = lower / scale
        linear, quadratic = (np.sum(slopes @ scatter * each) for each in (diagonal, slopes))
        scale = prior.redraw(scale, lambda s: -s * linear - s**2 * quadratic / 2, rng)
        return {"sigma0": free, "slopes": slopes[self.below], "slope_scale": scale}


def _ridged_factor(scatter: Floats, ridge: float) -> Floats:
    """The small extra keeps it positive definite beside a gross outlier."""
    return np.linalg.cholesky(scatter + np.diag(ridge + 1e-12 * np.diag(scatter) + 1e-300))


def _variance_likelihood(count: Any, squares: Any, variance: Any) -> Any:
    """Of so many Normal values with mean 0 and this sum of squares."""
    return -(count * np.log(variance) + squares / variance) / 2
