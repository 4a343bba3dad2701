"""The rows of a long table from which EM's starts are made, whatever their order or their chunks.

This is priority sampling (Duffield, Lund & Thorup 2007). Each distinct row has a uniform number u,
here a hash of its cells, and the key u / count. Those with the least keys are kept. If t is the
next key, each stands for max(count, 1 / t) rows. The pool of two pools is that of all their rows.
"""

from typing import NamedTuple

import numpy as np

from mapmix.arrays import Floats, Ints

POOL_ROWS = 10_000
EXTREME_ROWS = 10  # always sampled, since one of them can spoil every fit that ignores it


class Pool(NamedTuple):
    cells: Floats  # (row, column), in increasing order of key
    counts: Floats
    keys: Floats

    @property
    def is_whole(self) -> bool:
        return len(self.cells) <= POOL_ROWS

    @property
    def weights(self) -> Floats:
        """The extreme rows, which come after the sampled ones, stand only for themselves."""
        if self.is_whole:
            return self.counts
        is_sampled = np.arange(len(self.keys)) < POOL_ROWS
        return np.asarray(np.maximum(self.counts, is_sampled / self.keys[POOL_ROWS]))


def pool_of(cells: Floats, counts: Floats) -> Pool:
    import pandas as pd

    hashes = pd.util.hash_pandas_object(pd.DataFrame(cells), index=False).to_numpy()
    hashes, firsts, places = np.unique(hashes, return_index=True, return_inverse=True)
    counts = np.bincount(places, counts)
    keys = (hashes + 1.0) / 2.0**64 / counts
    order = np.argsort(keys, kind="stable")
    ends = (_least(sign * column[firsts[order]]) for column in cells.T for sign in (1, -1))
    kept = order[np.unique(np.concatenate([np.arange(len(order))[: POOL_ROWS + 1], *ends]))]
    return Pool(cells[firsts[kept]], counts[kept], keys[kept])


def merged(pools: list[Pool]) -> Pool:
    cells, counts, _ = map(np.concatenate, zip(*pools, strict=True))
    return pool_of(cells, counts)


def _least(column: Floats) -> Ints:
    """Ties go to the earlier rows."""
    if len(column) <= EXTREME_ROWS:
        return np.arange(len(column))
    limit = np.nan_to_num(np.partition(column, EXTREME_ROWS)[EXTREME_ROWS], nan=np.inf)
    near = np.flatnonzero(column <= limit)
    return near[np.argsort(column[near], kind="stable")[:EXTREME_ROWS]]
