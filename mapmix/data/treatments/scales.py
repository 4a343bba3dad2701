"""From a column's recorded values x to working values z, on which a cluster is Gaussian.

A tied value stands for a range of z, and a number s between 0 and 1 picks a point in it. Each scale
gives z and a log weight w such that, if f is a density of z,

    the density or probability of x  =  the mean over s of  f(z) exp(w).

For a value that stands for itself, w is the log Jacobian. NaN stays NaN.
"""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri, ndtri_exp

from mapmix.arrays import Floats, Ints
from mapmix.data.intervals import triangular


def _log_normal(z: Floats) -> Floats:
    return np.asarray(-(z**2 + np.log(2 * np.pi)) / 2)


def _nearest(values: Floats, x: Floats) -> Ints:
    return np.searchsorted((values[:-1] + values[1:]) / 2, x)


@dataclass(frozen=True, eq=False)
class CurvedScale:
    """x itself; asinh(x / bend) for an amount; that less asinh((top - x) / bend) for a share.

    Well above the bend these are the logarithm and the logit, but they are finite for every x.
    In a coarse column x is first moved within its interval, whose half ``widths`` go by ``values``.
    """

    bend: float | None = None
    top: float | None = None
    values: Floats = field(default_factory=lambda: np.empty(0))
    widths: Floats = field(default_factory=lambda: np.empty(0))

    @property
    def has_ranges(self) -> bool:
        return len(self.values) > 0

    def working(self, x: Floats, s: Floats | float) -> tuple[Floats, Floats]:
        if self.has_ranges:
            x = x + np.interp(x, self.values, self.widths) * triangular(s)
        if self.bend is None:
            return x, 0 * x
        z, slope = np.arcsinh(x / self.bend), 1 / np.hypot(x, self.bend)
        if self.top is not None:
            z -= np.arcsinh((self.top - x) / self.bend)
            slope += 1 / np.hypot(self.top - x, self.bend)
        return z, np.log(slope)

    def recorded(self, z: Floats) -> Floats:
        x = z
        if self.bend is not None:
            z = np.clip(z, -300, 300)
            if self.top is not None:  # sinh a + sinh b = 2 sinh((a + b) / 2) cosh((a - b) / 2)
                z = z / 2 + np.arcsinh(self.top / (2 * self.bend * np.cosh(z / 2)))
            x = np.clip(self.bend * np.sinh(z), 0, self.top)
        if self.has_ranges:
            return np.where(np.isnan(x), x, self.values[_nearest(self.values, x)])
        return x

    def __str__(self) -> str:
        curve = "" if self.bend is None else "log scale" if self.top is None else "logit scale"
        return ", ".join(filter(None, [curve, "intervals" * self.has_ranges]))


@dataclass(frozen=True, eq=False)
class RankedScale:
    """Normal scores: each value stands for its share of a standard Normal, in order."""

    values: Floats
    shares: Floats
    has_ranges = True

    def working(self, x: Floats, s: Floats | float) -> tuple[Floats, Floats]:
        level = _nearest(self.values, x)
        z = ndtri(self.shares.cumsum()[level] - (1 - s) * self.shares[level]) + 0 * x
        return z, np.log(self.shares[level]) - _log_normal(z)

    def recorded(self, z: Floats) -> Floats:
        return np.asarray(self.values[self.shares.cumsum()[:-1].searchsorted(ndtr(z))] + 0 * z)

    def __str__(self) -> str:
        return "normal scores"


@dataclass(frozen=True, eq=False)
class PiledScale:
    """A pile at either limit stands for its share of a standard Normal's tail, as in a Tobit model.

    The other values fill the rest: if y is one of them on the ``between`` scale, standardised,

        Phi(z) = lower share + (1 - both shares) Phi(y).

    So a pile and one hump make exactly one Gaussian, and two humps remain two.
    """

    limits: tuple[float, float]  # infinite where there is no pile
    shares: tuple[float, float]
    between: CurvedScale
    centre: float
    spread: float
    has_ranges = True

    def working(self, x: Floats, s: Floats | float) -> tuple[Floats, Floats]:
        y, weight = self.between.working(x, s)
        y, log_rest = (y - self.centre) / self.spread, np.log1p(-sum(self.shares))
        with np.errstate(divide="ignore", invalid="ignore"):
            low, high = np.log(self.shares)
            below = np.logaddexp(low, log_rest + log_ndtr(y))
            above = np.logaddexp(high, log_rest + log_ndtr(-y))
            piles = [x <= self.limits[0], x >= self.limits[1]]
            inside = np.where(below < above, ndtri_exp(below), -ndtri_exp(above))
            z = np.select(piles, [ndtri_exp(low + np.log(s)), -ndtri_exp(high + np.log(s))], inside)
        weight = weight + log_rest + _log_normal(y) - np.log(self.spread)
        return z, np.select(piles, [low, high], weight) - _log_normal(z)

    def recorded(self, z: Floats) -> Floats:
        rest = 1 - sum(self.shares)
        below, above = (ndtr(z) - self.shares[0]) / rest, (ndtr(-z) - self.shares[1]) / rest
        y = np.sign(below - above) * -ndtri(np.clip(np.minimum(below, above), 1e-300, 1))
        x = np.clip(self.between.recorded(self.centre + self.spread * y), *self.limits)
        return np.select([below < 0, above < 0], self.limits, x)

    def __str__(self) -> str:
        piles = " and ".join(f"{limit:g}" for limit in self.limits if np.isfinite(limit))
        return ", ".join(filter(None, [f"at {piles}", str(self.between)]))


Scale = CurvedScale | RankedScale | PiledScale
