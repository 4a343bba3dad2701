"""Hyperparameters of the Normal priors, by moments."""

from dataclasses import replace
from typing import Any

import numpy as np

from mapmix.arrays import Floats, Ints
from mapmix.models.algebra import NUMPY
from mapmix.models.component import Learned


class NormalLearner:
    def __init__(self, prior: Any, X: Floats) -> None:
        self.prior, self.X = prior, X

    def __call__(self, labels: Ints) -> Learned:
        X, spread = self.X, np.where(self.X.var(axis=0) > 0, self.X.var(axis=0), 1.0)
        means = NUMPY.sums(X, labels) / NUMPY.sizes(labels)[:, None]
        within = ((X - means[labels]) ** 2).mean(axis=0) / 2 + spread / 100
        values: Any = {"mu0": X.mean(axis=0), "sigma0": np.diag(within), "psi0": np.diag(spread)}
        values |= {"beta0": 3.0, "nu0": 3.0, "kappa0": 0.1}
        return Learned(replace(self.prior, **{k: values[k] for k in self.prior.left_out}), 0.0)
