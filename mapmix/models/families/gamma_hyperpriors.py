"""Hyperpriors for the families whose clusters have a Gamma(shape, rate) parameter in each column.

    shape ~ LogNormal(median 1, log sd 1)
    mean  ~ LogNormal(median: the whole table's value of the parameter, log sd 1)
    rate  = shape / mean + a floor against tied rows

If only the rate is given, the shape is rate x mean. Both are drawn with the clusters' parameters
integrated out.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from mapmix.arrays import Floats, Ints
from mapmix.models.algebra import NUMPY, Algebra
from mapmix.models.families.independent_columns import sizes_and_sums
from mapmix.models.hyperpriors import Hypermodel, Hyperprior, Step, Values


class GammaHypermodel(Hypermodel):
    """``log_integral(sizes, sums, algebra, shape, rate)`` is log f_k by cluster and column."""

    def __init__(
        self,
        family: Any,
        log_integral: Callable[..., Any],
        typical: Floats,
        least_rate: Any = 0.0,
        one_shape: bool = False,
    ) -> None:
        self.family, self.log_integral, self.least_rate = family, log_integral, least_rate
        self.priors, self.ones = {"mean": Hyperprior.around(typical)}, np.ones(len(typical))
        if len(family.left_out) == 2:
            self.priors["shape"] = Hyperprior.around(1.0 if one_shape else self.ones)

    def hyperparameters(self, values: Values, algebra: Algebra = NUMPY) -> Values:
        if self.family.rate is not None:
            return {"shape": values["mean"] * self.family.rate}
        shape = values.get("shape", self.family.shape) * self.ones
        found = {"shape": shape, "rate": shape / values["mean"] + self.least_rate}
        return {name: found[name] for name in self.family.left_out}

    def given(self, X: Floats, labels: Ints) -> Step:
        sizes, sums = sizes_and_sums(X, labels)

        def log_likelihood(values: Values) -> Any:
            fields = self.family.hyperparameters | self.hyperparameters(values)
            return self.log_integral(sizes, sums, NUMPY, **fields)

        return self.step_by_column(log_likelihood)
