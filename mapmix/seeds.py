"""Random numbers from any kind of seed. Seeds in the same state give the same draws.

NumPy's own ``spawn`` would break that: it counts its calls in the SeedSequence, outside the state
of the generator. So independent streams come from ``streams``.
"""

from copy import deepcopy

import numpy as np

from mapmix.arrays import Seed


def generator(seed: Seed) -> np.random.Generator:
    """A Generator or a RandomState moves on, so that its next use gives other draws."""
    if isinstance(seed, np.random.Generator):
        return seed
    if isinstance(seed, np.random.RandomState):
        return np.random.default_rng(seed.randint(2**31))
    try:
        return np.random.default_rng(deepcopy(seed))
    except TypeError, ValueError:
        raise ValueError(
            f"seed must be a whole number of at least 0, or a NumPy generator, not {seed!r}"
        ) from None


def streams(seed: Seed, count: int) -> list[np.random.Generator]:
    """So many independent generators, such as one for each chain."""
    if isinstance(seed, np.random.Generator):
        return np.random.default_rng(seed.integers(2**63, size=4)).spawn(count)
    return generator(seed).spawn(count)
