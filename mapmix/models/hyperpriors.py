"""Priors on the hyperparameters that a user leaves out, and the step that draws them.

Every hyperprior is a Normal or a log-normal, placed by the table's own centres and spreads so that
the columns' units play no part. Most are drawn by slice sampling (Neal 2003), which has nothing to
tune: pick a height under the density, then try points from a window that shrinks towards the
current one until a point stands above that height.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from mapmix.arrays import Floats, Ints
from mapmix.compiled.jit import compiled, inner
from mapmix.models.algebra import NUMPY, Algebra

Values = dict[str, Any]
# A Markov step that leaves the values' posterior, given one partition, unchanged.
Step = Callable[[Values, np.random.Generator], Values]

WINDOW = 4.0  # on the log scale: a step can multiply a value by up to 50
TRIES = 20  # by then the window is a ten-thousandth as wide; if none succeeds, the value stays


@dataclass(frozen=True, eq=False)
class Hyperprior:
    """Independent entries: Normal(location, scale) or, if positive, the exponential of that."""

    location: Any
    scale: Any
    positive: bool = True

    @classmethod
    def around(cls, median: Any, log_deviation: float = 1.0) -> Hyperprior:
        return cls(np.log(median), log_deviation)

    @property
    def median(self) -> Any:
        return np.exp(self.location) if self.positive else self.location

    def log_density(self, value: Any) -> Any:
        """Of each entry, on the scale on which it is Normal, and up to a constant."""
        return (
            -((((np.log(value) if self.positive else value) - self.location) / self.scale) ** 2) / 2
        )

    def redraw(
        self, value: Any, log_likelihood: Callable[..., Any], rng: np.random.Generator
    ) -> Any:
        """A slice step for each entry of a positive value. The likelihood must treat them apart.

        It is called once, on an array of shape (try, *value's shape).
        """
        offsets = np.zeros((np.size(value), 1 + TRIES))
        _fill_windows(offsets, rng)
        tries = value * np.exp(offsets.T.reshape(-1, *np.shape(value)))
        heights = log_likelihood(tries) + self.log_density(tries)
        above = heights[1:] > heights[0] - rng.standard_exponential(np.shape(value))
        chosen = np.asarray((1 + above.argmax(axis=0)) * above.any(axis=0))
        return np.take_along_axis(tries, chosen[None], axis=0)[0]


@inner
def shrink_window(offsets: Floats, rng: np.random.Generator) -> None:
    """The points that a slice step would try in turn, as offsets from the current one."""
    low = -WINDOW * rng.random()
    high = low + WINDOW
    for attempt in range(len(offsets)):
        offsets[attempt] = offset = low + (high - low) * rng.random()
        low, high = (offset, high) if offset < 0 else (low, offset)


@compiled
def _fill_windows(offsets: Floats, rng: np.random.Generator) -> None:
    for entry in range(len(offsets)):
        shrink_window(offsets[entry, 1:], rng)


class Hypermodel(ABC):
    """A family's hyperpriors for one table. The left-out fields are functions of their values."""

    priors: dict[str, Hyperprior]

    def hyperparameters(self, values: Values, algebra: Algebra = NUMPY) -> Values:
        """The left-out fields, for arrays or PyMC's tensors. A diagonal matrix is a vector."""
        return values

    @abstractmethod
    def given(self, X: Floats, labels: Ints) -> Step: ...

    def step_by_column(self, log_likelihood: Callable[[Values], Floats]) -> Step:
        """A step for values with an entry for each column, or one for all, taken name by name.

        ``log_likelihood`` gives (try, cluster, column), with one of the values as (try, 1, column).
        """

        def tried(values: Values, name: str, tries: Floats) -> Any:
            terms = log_likelihood(values | {name: tries.reshape(len(tries), 1, -1)})
            return terms.sum(axis=1 if tries.ndim == 2 else (1, 2))

        def step(values: Values, rng: np.random.Generator) -> Values:
            for name, prior in self.priors.items():
                values = values | {
                    name: prior.redraw(values[name], partial(tried, values, name), rng)
                }
            return values

        return step

    def start(self) -> Values:
        return {name: prior.median for name, prior in self.priors.items()}

    def log_prior(self, values: Values) -> float:
        terms = (np.sum(prior.log_density(values[name])) for name, prior in self.priors.items())
        return float(sum(terms))

    def log_weight(self, values: Values, X: Floats, labels: Ints) -> float:
        """What to add to a log joint under these values, to compare it with one under others."""
        return self.log_prior(values)


class NothingLeftOut(Hypermodel):
    def __init__(self) -> None:
        self.priors = {}

    def given(self, X: Floats, labels: Ints) -> Step:
        return lambda values, rng: values
