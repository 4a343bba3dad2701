"""Priors on partitions, all of one form. For n rows in K clusters,

    p(partition) = V_n(K) * product over clusters of Gamma(size - s) / Gamma(1 - s)

so a row joins a cluster with weight (size - s), and opens one with weight V_n(K + 1) / V_n(K).
Each prior is a Pitman-Yor process with discount s, or an average of them over alpha.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from mapmix.arrays import Floats, Ints, Seed
from mapmix.data.labels import as_labels
from mapmix.models import arguments
from mapmix.models.algebra import NUMPY
from mapmix.models.priors import urn
from mapmix.seeds import generator


@dataclass(frozen=True)
class PartitionPrior(ABC):
    @property
    @abstractmethod
    def s(self) -> float:
        """The discount in the form above."""

    @abstractmethod
    def log_v(self, n_rows: int, n_clusters: Ints) -> Floats:
        """log V_n(K) for each K from 1 up; -inf where the prior forbids that many clusters."""

    @abstractmethod
    def draw_alpha(self, rng: np.random.Generator) -> float:
        """The alpha of a Pitman-Yor process that, on average, is this prior."""

    def log_cohesion(self, sizes: Ints) -> Floats:
        """log Gamma(size - s) / Gamma(1 - s)."""
        return np.asarray(NUMPY.log_rising(1 - self.s, sizes - 1))

    def log_probability(self, labels: Any) -> float:
        """log p(partition); the clusters' names do not matter."""
        sizes = np.bincount(as_labels(labels))
        log_v = self.log_v(int(sizes.sum()), np.array([len(sizes)]))[0]
        return float(log_v + self.log_cohesion(sizes).sum())

    def simulate(self, n_rows: int, seed: Seed = None) -> Ints:
        """A partition from the prior, with clusters numbered in order of first appearance."""
        rng = generator(seed)
        uniforms = rng.random(arguments.whole_number("n_rows", n_rows))
        return urn.seat(self.draw_alpha(rng), self.s, uniforms)

    def n_clusters_pmf(self, n_rows: int) -> Floats:
        """The prior on K: entry k is P(K = k). The array stops once the rest is negligible.

        >>> CRP(alpha=1).n_clusters_pmf(3).round(3)
        array([0.   , 0.333, 0.5  , 0.167])
        """
        n_rows, most = arguments.whole_number("n_rows", n_rows), 32
        while True:
            most = min(2 * most, n_rows)
            # P(K = k) = V_n(k) * the sum of the products over all partitions into k clusters.
            ratios = urn.cohesion_sum_ratios(n_rows, self.s, most)
            log_sums = self.log_cohesion(np.array(n_rows)) + np.cumsum(np.log(ratios))
            pmf = np.exp(self.log_v(n_rows, np.arange(1, most + 1)) + log_sums)
            if most == n_rows or (pmf.sum() > 1 - 1e-6 and pmf[-1] < 1e-12):
                return np.concatenate([[0.0], pmf])

    def expected_n_clusters(self, n_rows: int) -> float:
        pmf = self.n_clusters_pmf(n_rows)
        return float(pmf @ np.arange(len(pmf)))


def _pitman_yor_log_v(alpha: Any, s: float, n_rows: int, n_clusters: Ints) -> Floats:
    """V_n(K) = (alpha + s)(alpha + 2 s) ... (alpha + (K - 1) s) / (alpha + 1)^(n - 1), rising."""
    if s == 0:
        openings = (n_clusters - 1) * np.log(alpha)
    else:
        factors = alpha + s * np.arange(1, n_clusters.max())
        with np.errstate(divide="ignore"):
            openings = np.append(0, np.cumsum(np.log(np.maximum(factors, 0))))[n_clusters - 1]
    return np.asarray(openings - NUMPY.log_rising(alpha + 1, n_rows - 1))


@dataclass(frozen=True)
class Gamma:
    """A Gamma prior on the alpha of a CRP, with mean shape / rate."""

    shape: float
    rate: float

    def __post_init__(self) -> None:
        arguments.check_fields(self, shape=arguments.positive, rate=arguments.positive)


@dataclass(frozen=True)
class CRP(PartitionPrior):
    """The Chinese restaurant process. K grows like alpha log n.

    ``alpha`` is a positive number, or a ``Gamma`` prior that is integrated out.
    """

    alpha: float | Gamma = 1.0

    def __post_init__(self) -> None:
        if not isinstance(self.alpha, Gamma):
            object.__setattr__(self, "alpha", arguments.positive("alpha", self.alpha))

    @property
    def s(self) -> float:
        return 0.0

    def log_v(self, n_rows: int, n_clusters: Ints) -> Floats:
        if isinstance(self.alpha, Gamma):
            batches = np.array_split(n_clusters, 1 + len(n_clusters) // 1000)  # to bound memory
            return np.concatenate([_averaged_over_alpha(self.alpha, n_rows, k) for k in batches])
        return _pitman_yor_log_v(self.alpha, 0, n_rows, n_clusters)

    def draw_alpha(self, rng: np.random.Generator) -> float:
        if isinstance(self.alpha, Gamma):
            return rng.gamma(self.alpha.shape) / self.alpha.rate
        return self.alpha


def _averaged_over_alpha(prior: Gamma, n_rows: int, n_clusters: Ints) -> Floats:
    """The trapezoid rule in u, where log alpha = mode + width sinh(u)."""
    power = prior.shape + n_clusters[:, None] - 1
    # The integrand is log-concave in log alpha, so bisection on its slope finds the mode.
    low, high = np.full(power.shape, -60.0), np.full(power.shape, 60.0)
    for _ in range(40):
        mode = (low + high) / 2
        alpha = np.exp(mode)
        pull = prior.rate + special.digamma(alpha + n_rows) - special.digamma(alpha + 1)
        rising = power > alpha * pull
        low, high = np.where(rising, mode, low), np.where(rising, high, mode)
    u, spacing = np.linspace(-12, 12, 1201, retstep=True)
    width = 1 / np.sqrt(power + 1)
    log_alpha = np.minimum(mode + width * np.sinh(u), 200)
    alpha = np.exp(log_alpha)
    integrand = power * log_alpha - prior.rate * alpha - NUMPY.log_rising(alpha + 1, n_rows - 1)
    log_integral = special.logsumexp(integrand + np.log(width * np.cosh(u) * spacing), axis=1)
    return np.asarray(
        log_integral + prior.shape * np.log(prior.rate) - special.gammaln(prior.shape)
    )


@dataclass(frozen=True)
class PitmanYor(PartitionPrior):
    """K grows like n ** discount, with many small clusters. A discount of 0 is the CRP."""

    alpha: float = 1.0
    discount: float = 0.25

    def __post_init__(self) -> None:
        object.__setattr__(self, "alpha", arguments.number("alpha", self.alpha))
        object.__setattr__(self, "discount", arguments.number("discount", self.discount))
        if not 0 <= self.discount < 1:
            raise ValueError(f"discount must be at least 0 and below 1, not {self.discount}")
        if self.alpha <= -self.discount:
            raise ValueError(f"alpha must be greater than -discount, not {self.alpha}")

    @property
    def s(self) -> float:
        return self.discount

    def log_v(self, n_rows: int, n_clusters: Ints) -> Floats:
        return _pitman_yor_log_v(self.alpha, self.discount, n_rows, n_clusters)

    def draw_alpha(self, rng: np.random.Generator) -> float:
        return self.alpha


def _dirichlet_log_v(m: Any, gamma: float, n_rows: int, n_clusters: Any) -> Floats:
    """V_n(K) = gamma^K m! / (m - K)! / (m gamma)^(n), rising."""
    choices = NUMPY.log_rising(np.maximum(m - n_clusters, 0) + 1, n_clusters)
    log_v = n_clusters * np.log(gamma) + choices - NUMPY.log_rising(m * gamma, n_rows)
    return np.where(n_clusters <= m, log_v, -np.inf)


@dataclass(frozen=True)
class FiniteDirichlet(PartitionPrior):
    """``m`` components with Dirichlet(gamma, ..., gamma) weights. Some may stay empty."""

    m: int
    gamma: float = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "m", arguments.whole_number("m", self.m))
        object.__setattr__(self, "gamma", arguments.positive("gamma", self.gamma))

    @property
    def s(self) -> float:
        return -self.gamma

    def log_v(self, n_rows: int, n_clusters: Ints) -> Floats:
        return _dirichlet_log_v(self.m, self.gamma, n_rows, n_clusters)

    def draw_alpha(self, rng: np.random.Generator) -> float:
        return self.m * self.gamma


@dataclass(frozen=True)
class MFM(PartitionPrior):
    """A mixture of finite mixtures (Miller & Harrison 2018): FiniteDirichlet with m unknown.

    m is geometric on 1, 2, ... with mean ``mean_m``, unless ``m_weights`` gives the relative
    probabilities of m = 1, 2, .... Unlike the CRP, it does not expect K to grow with n.
    """

    gamma: float = 1.0
    mean_m: float = 10.0
    m_weights: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "gamma", arguments.positive("gamma", self.gamma))
        object.__setattr__(self, "mean_m", arguments.number("mean_m", self.mean_m))
        if not 1 < self.mean_m <= 1000:
            raise ValueError(f"mean_m must be above 1 and at most 1000, not {self.mean_m}")
        if self.m_weights is not None:
            weights = np.atleast_1d(arguments.numbers("m_weights", self.m_weights))
            if (weights < 0).any() or not weights.any():
                raise ValueError("m_weights must be non-negative, and not all zero")
            object.__setattr__(self, "m_weights", tuple(weights.tolist()))

    @property
    def s(self) -> float:
        return -self.gamma

    def log_v(self, n_rows: int, n_clusters: Ints) -> Floats:
        terms = (self.log_v_by_m(n_rows, int(k))[1] for k in n_clusters)
        return np.array([np.logaddexp.reduce(each) for each in terms])

    def log_v_by_m(self, n_rows: int, n_clusters: int) -> tuple[Ints, Floats]:
        """Every m that matters, and its term log p(m) V_n(K | m) of the sum that is V_n(K)."""
        if self.m_weights is not None:
            m, weights = np.arange(1, len(self.m_weights) + 1), np.array(self.m_weights)
            with np.errstate(divide="ignore"):
                log_pmf = np.log(weights / weights.sum())
            return m, log_pmf + _dirichlet_log_v(m, self.gamma, n_rows, n_clusters)
        n_terms = 32
        while True:
            m = n_clusters + np.arange(n_terms)
            log_pmf = (m - 1) * np.log1p(-1 / self.mean_m) - np.log(self.mean_m)
            terms = log_pmf + _dirichlet_log_v(m, self.gamma, n_rows, n_clusters)
            if terms[-1] < terms.max() - 45:
                return m, terms
            n_terms *= 4

    def draw_alpha(self, rng: np.random.Generator) -> float:
        if self.m_weights is None:
            return rng.geometric(1 / self.mean_m) * self.gamma
        weights = np.array(self.m_weights)
        return (1 + rng.choice(len(weights), p=weights / weights.sum())) * self.gamma
