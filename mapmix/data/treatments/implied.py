"""Categories that another one implies, as a city does its country, or a title the sex.

The model takes categories to be independent within a cluster, so it would explain such a pair by
dividing every group among its levels.
"""

import numpy as np
import pandas as pd

from mapmix.arrays import Floats, Ints

_LEAST_SURPRISE = 20.0  # minus the log of the chance that unrelated columns agree so well
_MOST_COMPARED = 50  # columns; in a longer battery of items, no one pair decides the groups


def implied_categories(values: Floats, categories: list[int], n_columns: int) -> list[int]:
    """Of the ``categories``, those to set aside.

    None are, if they and the columns that imply them are over half of all ``n_columns``: their
    agreement is then what there is to find.
    """
    if not 1 < len(categories) <= _MOST_COMPARED:
        return []
    codes = {j: pd.factorize(values[:, j])[0] for j in categories}
    finest_first = sorted(categories, key=lambda j: (-codes[j].max(), (codes[j] < 0).sum(), j))
    sources: dict[int, int] = {}
    for place, column in enumerate(finest_first):
        for finer in finest_first[:place]:
            if finer not in sources and _implies(codes[finer], codes[column]):
                sources[column] = finer
                break
    return sorted(sources) if 2 * len({*sources, *sources.values()}) <= n_columns else []


def _implies(finer: Ints, coarser: Ints) -> bool:
    """Codes count from 0, and -1 is missing. The finer must be there wherever the coarser is."""
    finer, coarser = finer[coarser >= 0], coarser[coarser >= 0]
    implied = np.zeros(finer.max() + 2, dtype=np.int64)
    implied[finer] = coarser
    if finer.min() < 0 or (implied[finer] != coarser).any():
        return False
    # The first row of each of the finer levels is free, and the others must match it.
    log_shares = np.log(np.bincount(coarser)[coarser] / len(coarser))
    firsts = np.unique(finer, return_index=True)[1]
    return bool(log_shares[firsts].sum() - log_shares.sum() >= _LEAST_SURPRISE)
