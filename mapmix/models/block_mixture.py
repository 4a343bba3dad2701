"""A finite Gaussian mixture with known parameters, as EM fits it.

p(x) = (1 - share) sum over k of weight_k Normal(x | mean_k, covariance_k) + share / volume

where the last term, if there is one, is noise: outliers spread evenly over a box.
"""

from dataclasses import dataclass

import numpy as np

from mapmix.arrays import Floats
from mapmix.models.covariance_structure import Structure
from mapmix.models.families.gaussian.gaussians import Gaussians


@dataclass(frozen=True, eq=False)
class Noise:
    """Its density goes on beyond the box, so that a new row further out still is an outlier."""

    share: float
    box: Floats  # (2, column): the lower and upper limits

    def log_term(self, X: Floats) -> Floats:
        """log(share / volume), for the sides of the box along each row's observed cells."""
        return np.asarray(np.log(self.share) - ~np.isnan(X) @ np.log(np.ptp(self.box, axis=0)))


@dataclass(frozen=True, eq=False)
class BlockMixture:
    """Its columns are the modelled ones. If none varies, it has none, and no ``structure``."""

    weights: Floats  # (component,)
    means: Floats  # (component, column)
    covariances: Floats  # (component, column, column)
    structure: Structure
    noise: Noise | None = None

    def evaluate(self, X: Floats) -> tuple[Floats, Floats]:
        """Each row's membership probabilities, given that it is not noise, and its log density."""
        shares, log_density = self._without_noise(X)
        if self.noise is not None:
            log_density += np.log1p(-self.noise.share)
            log_density = np.logaddexp(log_density, self.noise.log_term(X))
        return shares, log_density

    def noise_probability(self, X: Floats) -> Floats:
        if self.noise is None:
            return np.zeros(len(X))
        return np.exp(self.noise.log_term(X) - self.evaluate(X)[1])

    def _without_noise(self, X: Floats) -> tuple[Floats, Floats]:
        """An empty row has NaN probabilities."""
        terms = np.tile(np.log(self.weights)[:, None], len(X)).T
        if self.structure:
            components = Gaussians(self.means, np.linalg.cholesky(self.covariances))
            with np.errstate(over="ignore", invalid="ignore"):  # a row too far out to square
                terms += np.fmax(components.log_density(X), -1e300)
        peaks = terms.max(axis=1, keepdims=True)
        terms -= peaks
        shares = np.exp(terms, out=terms)
        totals, empty = shares.sum(axis=1, keepdims=True), np.isnan(X).all(axis=1, keepdims=True)
        shares /= np.where(empty, np.nan, totals)
        return shares, np.where(empty, 0.0, peaks + np.log(totals))[:, 0]
