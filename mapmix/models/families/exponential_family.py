"""A family of one's own, from the ingredients of any conjugate exponential family.

    x     ~ h(x) exp(T(x)'eta(theta) - a'B(theta))
    theta ~ H(theta) exp(chi'eta(theta) - tau'B(theta) - A(chi, tau))

These are (2.13) and (2.16) of "A note on the geometry of the MAP partition". By (2.17), k rows have

    log f_k = sum of log h(x) + A(chi + sum of T(x), tau + k a) - A(chi, tau)
"""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from mapmix.arrays import Bools, Floats, Ints
from mapmix.compiled.callback import Callback, by_address, call_address, callback
from mapmix.compiled.jit import compiled_methods
from mapmix.compiled.lanes import WIDTH, LaneArray, Lanes, maximum, skip, where
from mapmix.data.table import Table
from mapmix.models import arguments
from mapmix.models.algebra import NUMPY, Algebra
from mapmix.models.component import CANCELLATION, Component, Encoding
from mapmix.models.families.independent_columns import IndependentColumns, sizes_and_sums
from mapmix.models.geometry import Quadratic


@dataclass(frozen=True, eq=False, repr=False)
class ExponentialFamily(Component):
    """Subclass this with ``statistic``, ``log_h`` and ``log_normaliser``, then ``check_family``.

    ``chi`` has one entry for each of T. ``tau`` is a number or a vector, to which each row adds the
    class's ``a``. Both must be given.

    >>> import math, mapmix as mm
    >>> class Geometric(mm.ExponentialFamily):  # with p ~ Beta(tau, chi)
    ...     def statistic(self, X):
    ...         return X
    ...     def log_h(self, X):
    ...         return 0
    ...     @staticmethod
    ...     def log_normaliser(chi, tau):
    ...         return math.lgamma(chi[0]) + math.lgamma(tau) - math.lgamma(chi[0] + tau)
    >>> round(math.exp(mm.Mixture(Geometric(chi=1, tau=1)).log_joint([0], [0])), 6)
    0.5
    """

    chi: Any
    tau: Any
    a: ClassVar[Any] = 1.0

    def __post_init__(self) -> None:
        for name in ("chi", "tau"):
            object.__setattr__(self, name, arguments.numbers(name, getattr(self, name)))
        if arguments.numbers("a", self.a).shape not in ((), self.tau.shape):
            raise ValueError(f"a must be a number or have tau's shape, {self.tau.shape}")

    @abstractmethod
    def statistic(self, X: Floats) -> Any:
        """T of each row, in NumPy: (row, column) -> (row, entry of T)."""

    @abstractmethod
    def log_h(self, X: Floats) -> Any:
        """log h of each row, in NumPy; or of each cell, to be summed; or one number for any row."""

    @staticmethod
    @abstractmethod
    def log_normaliser(chi: Floats, tau: Any) -> float:
        """A(chi, tau). Numba compiles it: use arithmetic, loops, ``math`` and basic NumPy."""

    def support(self, X: Floats) -> Any:
        """Whether each cell, or each row, is possible. By default all are."""
        return True

    def draw(self, chi: Floats, tau: Any, rng: np.random.Generator) -> Any:
        """Draw theta given (chi, tau), and return the cells' frozen ``scipy.stats`` distribution.

        Only simulation, credible bands, cluster summaries and missing cells need this.
        """
        raise ValueError(f"this needs the clusters' parameters: define {type(self).__name__}.draw")

    def outside_support(self, X: Floats) -> Bools:
        """(row, column). Cells that are missing are never outside."""
        with np.errstate(all="ignore"):
            inside = self._by_row("support", X, widths=(1, X.shape[1])) != 0
        missing = np.isnan(X)
        return np.asarray(~inside & ~(missing if inside.shape[1] > 1 else missing.any(1)[:, None]))

    def for_table(self, table: Table) -> Self:
        name, X = type(self).__name__, table.values
        table.refuse(self.outside_support(X), f"outside the support of {name}")
        complete, unusable = ~np.isnan(X).any(axis=1), np.zeros((len(X), 1), dtype=bool)
        if complete.any():
            with np.errstate(all="ignore"):
                terms = self.features(X[complete]).sum(axis=1) + self.log_base(X[complete])
            unusable[complete, 0] = ~np.isfinite(terms)
        table.refuse(unusable, f"T or log h of {name} is not finite in this row")
        if not np.isfinite(self.normaliser(self.parameters[None])[0]):
            raise ValueError(f"log_normaliser is not finite at the prior, {self!r}")
        return self

    def _by_row(self, method: str, X: Floats, widths: tuple[int, ...]) -> Floats:
        """What one of the user's methods returns, as a matrix with a row for each of X."""
        values = np.asarray(getattr(self, method)(X.copy()), dtype=float)
        matrix = np.full((len(X), 1), values) if values.ndim == 0 else values
        matrix = matrix[:, None] if matrix.ndim == 1 else matrix
        if matrix.shape not in [(len(X), width) for width in widths]:
            raise ValueError(
                f"{type(self).__name__}.{method} returned shape {values.shape} for X of shape "
                f"{X.shape}; with {self.chi.size} value(s) in chi it must be {len(X), widths[-1]}"
            )
        return matrix

    def features(self, X: Floats) -> Floats:
        if len(X) == 0:
            return np.empty((0, self.chi.size))
        return self._by_row("statistic", X, widths=(self.chi.size,))

    def feature_names(self, columns: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(f"T{j}({', '.join(columns)})" for j in range(self.chi.size))

    def log_base(self, X: Floats) -> Floats:
        return np.asarray(self._by_row("log_h", X, widths=(1, X.shape[1])).sum(axis=1))

    @property
    def parameters(self) -> Floats:
        """chi and then tau."""
        return np.append(self.chi, self.tau)

    def increments(self, X: Floats) -> Floats:
        """What each row adds to ``parameters``: T(x) and then a."""
        return np.hstack([self.features(X), np.broadcast_to(self.a, (len(X), self.tau.size))])

    @property
    def normaliser(self) -> Callback:
        """A, compiled, at each row of an array of ``parameters``."""
        name, function = f"{type(self).__name__}.log_normaliser", type(self).log_normaliser
        try:
            # Python first: compiled code would read past the end of chi without complaint.
            float(function(np.atleast_1d(self.chi).copy(), self.tau.copy()[()]))
        except (ArithmeticError, IndexError, TypeError, ValueError) as error:
            raise ValueError(f"{name}(chi, tau) fails at the prior, {self!r}: {error}") from error
        try:
            return callback(function, self.chi.size, self.tau.shape)
        except Exception as error:  # Numba has many kinds, with no common base.
            raise ValueError(
                f"Numba cannot compile {name}. Use only arithmetic, loops, math and basic NumPy: "
                "for instance math.lgamma in place of SciPy's gammaln or betaln"
            ) from error

    def formula(self, X: Any, labels: Any, algebra: Algebra, **prior: Any) -> Any:  # type: ignore[override]
        """PyMC cannot see into A. It gets the total, with no gradient, shared among clusters."""
        if algebra is NUMPY:
            return replace(self, **prior).log_marginals(X, labels)
        tensors = {name: value for name, value in prior.items() if hasattr(value, "owner")}

        def total(X: Floats, labels: Ints, *values: Floats) -> float:
            numeric = replace(self, **dict(zip(tensors, values, strict=True)))
            return float(numeric.log_marginals(X, labels).sum())

        shares = algebra.sizes(labels) / X.shape[0]
        return algebra.opaque(total, X, labels, *tensors.values()) * shares

    def log_marginals(self, X: Floats, labels: Ints) -> Floats:
        posteriors = self.parameters + NUMPY.sums(self.increments(X), labels)
        values = self.normaliser(np.vstack([self.parameters, posteriors]))
        return np.asarray(np.bincount(labels, self.log_base(X)) + values[1:] - values[0])

    def encode(self, X: Floats) -> Encoding:
        rows = np.ascontiguousarray(self.increments(X))
        scales = np.where(self.parameters == 0, np.median(abs(rows), axis=0), abs(self.parameters))
        kernel = NormaliserKernel(self.normaliser.code.address, scales)
        return Encoding(kernel, rows, kernel._empty(self.parameters), self.log_base(X))

    def log_h_in_kernel(self, X: Floats) -> Floats:
        return np.zeros(len(X))  # log_base is all of log h

    def expected_log_likelihood(self, rows: Floats) -> Quadratic:
        # E[eta] and -E[B] are the derivatives of A in chi and tau, here by central differences.
        increments, p = self.increments(rows), self.chi.size
        posterior = self.parameters + increments.sum(axis=0)
        steps = 1e-5 * np.abs(posterior)
        steps = np.diag(np.where(steps > 0, steps, 1e-6))
        change = self.normaliser(posterior + steps) - self.normaliser(posterior - steps)
        slopes = np.nan_to_num(change / (2 * np.diag(steps)))
        return Quadratic(np.zeros(p), float(np.sum(slopes[p:] * self.a)), slopes[:p])

    def draw_parameters(
        self, X: Floats, labels: Ints, n_clusters: int, rng: np.random.Generator
    ) -> Distributions:
        posteriors = self.parameters + sizes_and_sums(self.increments(X), labels, n_clusters)[1]
        chis, taus = np.split(posteriors, [self.chi.size], axis=1)
        taus = taus.reshape(n_clusters, *self.tau.shape)
        drawn = tuple(self.draw(chi, tau, rng) for chi, tau in zip(chis, taus, strict=True))
        return Distributions(drawn, X.shape[1])


@dataclass(frozen=True, eq=False)
class Distributions(IndependentColumns):
    frozen: tuple[Any, ...]  # SciPy's, one a cluster, with parameters that broadcast over columns
    n_columns: int

    @property
    def means(self) -> Floats:
        return np.array([np.broadcast_to(each.mean(), self.n_columns) for each in self.frozen])

    @property
    def variances(self) -> Floats:
        return np.array([np.broadcast_to(each.var(), self.n_columns) for each in self.frozen])

    def log_cells(self, X: Floats, cluster: int) -> Floats:
        own = self.frozen[cluster]
        return np.asarray(own.logpmf(X) if hasattr(own.dist, "pmf") else own.logpdf(X))

    def draw_rows(self, labels: Ints, rng: np.random.Generator) -> Floats:
        rows = np.empty((len(labels), self.n_columns))
        for cluster in np.unique(labels):
            members = labels == cluster
            shape = members.sum(), self.n_columns
            rows[members] = self.frozen[cluster].rvs(size=shape, random_state=rng)
        return rows


# The compiled predictive of any family, from its log normaliser A alone.
#
# A cluster keeps its posterior's parameters (chi, tau), and an encoded row is (T(x), a). Then
#
#     log p(x) - log h(x) = A((chi, tau) + row) - A(chi, tau)

# A cluster's fields. The parameters are followed by as many again, for a trial value of them.
NORMALISER, TRIAL_NORMALISER, PARAMETERS = range(3)


@compiled_methods
class NormaliserKernel(NamedTuple):
    address: int  # of A, in this process
    scales: Floats  # a typical size of each parameter, below which rounding does no harm

    def __reduce__(self) -> tuple[Any, ...]:
        return _located, (by_address[self.address], self.scales)

    def _empty(self, prior: Floats) -> Floats:
        normaliser = by_address[self.address](prior[None])
        return np.concatenate([normaliser, normaliser, prior, prior])

    def log_predictive(self, cluster: LaneArray, x: Floats, size: Lanes, step: Lanes) -> Lanes:
        trial, now = skip(cluster, PARAMETERS + len(x)), cluster[NORMALISER]
        for j in range(len(x)):
            trial[j] = moved = cluster[PARAMETERS + j] + step * x[j]
            left = maximum(maximum(moved, -moved), self.scales[j])
            now = where(left >= -step * (CANCELLATION * abs(x[j])), now, math.nan)
        cluster[TRIAL_NORMALISER] = where(now == now, math.nan, 0.0)
        call_address(self.address, trial, skip(cluster, TRIAL_NORMALISER), WIDTH)
        return step * (cluster[TRIAL_NORMALISER] - now)

    def update(self, cluster: LaneArray, x: Floats, size: Lanes, step: Lanes) -> None:
        for j in range(len(x)):
            cluster[PARAMETERS + j] += step * x[j]
        cluster[NORMALISER] = where(step == 0, cluster[NORMALISER], math.nan)
        call_address(self.address, skip(cluster, PARAMETERS), skip(cluster, NORMALISER), WIDTH)


def _located(normaliser: Callback, scales: Floats) -> NormaliserKernel:
    """An address means nothing in another process, so there A is compiled again."""
    return NormaliserKernel(normaliser.code.address, scales)
