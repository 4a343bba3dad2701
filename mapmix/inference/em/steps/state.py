"""The arrays that EM's compiled loops pass around. K is components, d columns."""

from typing import NamedTuple

import numpy as np

from mapmix.arrays import Bools, Floats, Ints

TILE = 64  # rows handled at once
IDENTITY, EQUAL, VARIABLE = range(3)  # the letters of a model


class TiledRows(NamedTuple):
    """The table in tiles stored by column, padded with rows of no weight."""

    tiles: Floats  # (tile, d, TILE), NaN where missing
    weights: Floats  # (tile, 2, TILE): each row's weight, then 1 unless it is padding
    total_weight: float
    pattern: Ints  # (tile, TILE): an index of ``patterns``, or -1 for a complete row
    patterns: Bools  # (pattern, d): which cells are missing
    most_missing: int  # in any row
    squares: Floats  # (d, d): the weighted sum of x x', if no cell is missing
    log_noise: Floats  # (tile, 1, TILE): each row's log density as noise; empty if there is none
    cell_variances: Floats  # as ``tiles``, for cells that stand for intervals; empty if none does


class Floor(NamedTuple):
    """The least variance that each column's rounding allows."""

    variances: Floats  # (d,)
    coarse: Bools  # (d,): whether a real cluster can sit on the floor, or only a collapsed one


class BlockLayout(NamedTuple):
    """A covariance structure. All arrays but ``TiledRows`` list columns block after block."""

    order: Ints  # (d,): the table's column at each position
    bounds: Ints  # (block + 1,): the positions at which blocks start and stop
    letters: Ints  # (block, 3)
    first: Ints  # (d,): the first position with which each may covary
    shared: bool  # whether all components have one covariance


class Moments(NamedTuple):
    """All that an M-step needs: sums over rows, weighted by responsibility."""

    counts: Floats  # (K,)
    support: Floats  # (K,): the counts if each distinct row had weight 1
    means: Floats  # (K, d)
    scatter: Floats  # (K, d, d), about the means

    def take(self, columns: Ints) -> Moments:
        """A copy with the columns in the given order."""
        scatter = self.scatter.take(columns, axis=1).take(columns, axis=2)
        return Moments(
            self.counts.copy(), self.support.copy(), self.means.take(columns, axis=1), scatter
        )


class MixtureArrays(NamedTuple):
    """The mixture's parameters, and where the iterative M-steps left off."""

    log_weights: Floats  # (K,); what the weights lack of 1 is the noise's
    means: Floats  # (K, d)
    covariances: Floats  # (K, d, d)
    whiteners: Floats  # (K, d, d): lower triangular, with W covariance W' = I
    log_determinants: Floats  # (K,)
    axes: Floats  # (K, d, d): an axis in each row
    variances: Floats  # (K, d): along the axes


class PackMemory(NamedTuple):
    """Working memory for missing cells, up to m a row. A pack's lanes are eight components."""

    means: Floats  # (pack, d, lane)
    precisions: Floats  # (pack, d, d, lane)
    scatter: Floats  # (pack, d, d, lane): the sums of conditional covariances
    conditional: Floats  # (TILE x pack, m, m, lane): minus those of each run of one pattern
    vectors: Floats  # (2 d, lane)
    missing: Ints  # (TILE, d + 1): the positions that a run misses, by its first row
    runs: Ints  # (TILE, 2): how many those are, and where the run stops
    stops: Ints  # (d,): past the last position with which each may covary


class TileMemory(NamedTuple):
    """Working memory for a pass over the rows. None of it grows with their number."""

    centred: Floats  # (K, d, TILE): a tile minus each mean
    scores: Floats  # (K + 1, TILE): log densities, then responsibilities; the mixture's last
    sums: Floats  # (K, entry, lane): support, count, each column's sum, then their products
    precisions: Floats  # (K, d, d), for intervals and pooled covariances
    slopes: Floats  # (K, d + 1), for pooled covariances
    packs: PackMemory
    work: Floats  # (K, d, d), for the M-step


def empty_mixture(n_components: int, n_columns: int) -> MixtureArrays:
    covariances, whiteners, axes = np.zeros((3, n_components, n_columns, n_columns))
    means, variances = np.zeros((2, n_components, n_columns))
    log_weights, log_determinants = np.zeros((2, n_components))
    return MixtureArrays(
        log_weights, means, covariances, whiteners, log_determinants, axes, variances
    )


def empty_moments(n_components: int, n_columns: int) -> Moments:
    shape = (n_components, n_columns, n_columns)
    return Moments(np.zeros(shape[0]), np.zeros(shape[0]), np.zeros(shape[:2]), np.zeros(shape))
