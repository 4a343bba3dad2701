"""How tightly a prior holds the clusters' parameters to its centre, learned from a partition.

The marginal likelihood alone would make the prior of a single cluster a point mass. Every split
would then fit equally well, and the partition prior would pick among them. A log-normal penalty
around a weak prior rules that out.
"""

from collections.abc import Callable

import numpy as np

from mapmix.arrays import Floats

_LOG_FACTORS = np.linspace(-5, 5, 41)


def best_factors(log_marginal: Callable[[Floats], Floats]) -> tuple[Floats, float]:
    """The best multiple of the weak prior's concentration, and the log hyperprior there.

    ``log_marginal`` maps a vector of factors to scores of shape (factor,) or (factor, column).
    In the second case each column gets its own factor.
    """
    scores = log_marginal(np.exp(_LOG_FACTORS)).T - _LOG_FACTORS**2 / 2
    best = _LOG_FACTORS[np.argmax(scores, axis=-1)]
    return np.exp(best), -float(np.sum(best**2)) / 2
