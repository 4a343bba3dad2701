"""A finite Gaussian mixture with known parameters, as EM fits it.

p(x) = sum over k of weight_k Normal(x | mean_k, covariance_k)
"""

from dataclasses import dataclass

import numpy as np

from mapmix.arrays import Floats
from mapmix.models.covariance_structure import Structure
from mapmix.models.families.gaussian.gaussians import Gaussians


@dataclass(frozen=True, eq=False)
class BlockMixture:
    """Its columns are the modelled ones. If none varies, it has none, and no ``structure``."""

    weights: Floats  # (component,)
    means: Floats  # (component, column)
    covariances: Floats  # (component, column, column)
    structure: Structure

    def evaluate(self, X: Floats) -> tuple[Floats, Floats]:
        """Each row's membership probabilities, NaN if it is empty, and its log density."""
        terms = np.tile(np.log(self.weights), (len(X), 1))
        if self.structure:
            components = Gaussians(self.means, np.linalg.cholesky(self.covariances))
            with np.errstate(over="ignore", invalid="ignore"):  # a row too far out to square
                terms += np.fmax(components.log_density(X), -1e300)
        peaks = terms.max(axis=1, keepdims=True)
        shares = np.exp(terms - peaks)
        totals, empty = shares.sum(axis=1, keepdims=True), np.isnan(X).all(axis=1, keepdims=True)
        shares /= np.where(empty, np.nan, totals)
        return shares, np.where(empty, 0.0, peaks + np.log(totals))[:, 0]
