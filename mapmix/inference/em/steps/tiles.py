"""A table laid out for the pass over its rows, and the working memory that the pass needs."""

import math
from functools import lru_cache

import numpy as np

from mapmix.arrays import Floats, Ints
from mapmix.compiled.lanes import WIDTH, aligned_zeros
from mapmix.data.repeats import equal_rows
from mapmix.inference.em.steps.expectation import expect
from mapmix.inference.em.steps.state import (
    TILE,
    BlockLayout,
    MixtureArrays,
    Moments,
    PackMemory,
    TiledRows,
    TileMemory,
    empty_moments,
)
from mapmix.models.covariance_structure import Structure


def _zeros(*shape: int) -> Floats:
    return aligned_zeros(math.prod(shape) // WIDTH).reshape(shape)


def tile_rows(
    values: Floats,
    weights: Floats,
    cell_variances: Floats | None = None,
) -> tuple[TiledRows, Ints]:
    """The tiles, in which rows that miss the same cells are adjacent, and each row's place."""
    n_rows, size = values.shape
    n_tiles = -(-n_rows // TILE)
    missing, pattern, order = np.isnan(values), np.full(n_tiles * TILE, -1), np.arange(n_rows)
    patterns, squares = missing[:0], np.zeros((size, size))
    if missing.any():
        incomplete = np.flatnonzero(missing.any(axis=1))
        alike, starts = equal_rows(missing[incomplete])
        patterns = missing[incomplete[alike[starts]]]
        pattern[incomplete[alike]] = starts.searchsorted(np.arange(len(alike)), "right") - 1
        order = np.argsort(pattern[:n_rows], kind="stable")
        values, weights, pattern[:n_rows] = values[order], weights[order], pattern[order]
    else:
        squares = (values.T * weights) @ values
    variances = values[:0] if cell_variances is None else cell_variances[order]
    squares += np.diag(weights[: len(variances)] @ variances)
    padded_weights = np.zeros((n_tiles * TILE, 2))
    padded_weights[:n_rows, 0], padded_weights[:n_rows, 1] = weights, 1.0
    rows = TiledRows(
        _in_tiles(values),
        _in_tiles(padded_weights),
        float(weights.sum()),
        pattern.reshape(n_tiles, TILE),
        np.ascontiguousarray(patterns),
        int(patterns.sum(axis=1).max(initial=0)),
        squares,
        _zeros(0, 1, TILE),
        _in_tiles(variances),
    )
    return rows, np.argsort(order, kind="stable")


def with_noise(rows: TiledRows, widths: Floats | None) -> TiledRows:
    """Noise is uniform in a box of these widths, along the cells that a row has."""
    if widths is None:
        return rows
    by_pattern = np.append(~rows.patterns @ -np.log(widths), -np.log(widths).sum())
    return rows._replace(log_noise=by_pattern[rows.pattern].reshape(-1, 1, TILE))


def _in_tiles(values: Floats) -> Floats:
    n_full, left_over = divmod(len(values), TILE)
    size = values.shape[1]
    tiles = _zeros(n_full + (left_over > 0), size, TILE)
    tiles[:n_full] = values[: n_full * TILE].reshape(n_full, TILE, size).transpose(0, 2, 1)
    tiles[n_full:, :, :left_over] = values[n_full * TILE :].T
    return tiles


def encode_models(models: list[str]) -> Ints:
    return np.array([["IEV".index(letter) for letter in model] for model in models])


@lru_cache(maxsize=256)
def layout_of(structure: Structure) -> BlockLayout:
    order: list[int] = []
    bounds, first = [0], []
    for block in structure:
        order += block.columns
        first += [j if block.is_diagonal else bounds[-1] for j in range(bounds[-1], len(order))]
        bounds.append(len(order))
    letters = encode_models([block.letters for block in structure])
    shared = not any("V" in block.model for block in structure)
    return BlockLayout(np.array(order), np.array(bounds), letters, np.array(first), shared)


def _pack_memory(rows: TiledRows, n_components: int, first: Ints) -> PackMemory:
    size, n_packs = len(first), -(-n_components // WIDTH) if len(rows.patterns) else 0
    return PackMemory(
        _zeros(n_packs, size, WIDTH),
        _zeros(n_packs, size, size, WIDTH),
        _zeros(n_packs, size, size, WIDTH),
        _zeros(TILE * n_packs, rows.most_missing, rows.most_missing, WIDTH),
        _zeros(2 * size, WIDTH),
        np.empty((TILE, size + 1), dtype=np.int64),
        np.empty((TILE, 2), dtype=np.int64),
        first.searchsorted(first, "right"),
    )


def scratch_for(rows: TiledRows, n_components: int, first: Ints, summed_from: Ints) -> TileMemory:
    size = len(summed_from)
    n_products = size * (size + 1) // 2 - int(summed_from.sum())
    return TileMemory(
        _zeros(n_components, size, TILE),
        _zeros(n_components + 1, TILE),
        _zeros(n_components, 2 + size + n_products, WIDTH),
        np.zeros((n_components, size, size)),
        np.empty((n_components, size + 1)),
        _pack_memory(rows, n_components, first),
        np.empty((n_components, size, size)),
    )


def full_moments(rows: TiledRows, layout: BlockLayout, mixture: MixtureArrays) -> Moments:
    """Moments with whole scatter matrices, in the table's order: a start for any structure."""
    moments = one_pass(rows, layout._replace(shared=False), 0 * layout.first, mixture)[0]
    return moments.take(np.argsort(layout.order))


def evaluate(rows: TiledRows, layout: BlockLayout, mixture: MixtureArrays) -> Floats:
    """For each place in the tiles, the K responsibilities and then the log density."""
    by_row = np.empty((len(rows.tiles), len(mixture.means) + 1, TILE))
    one_pass(rows, layout._replace(shared=False), np.arange(len(layout.first)), mixture, by_row)
    return by_row.transpose(0, 2, 1).reshape(-1, by_row.shape[1])


def one_pass(
    rows: TiledRows,
    layout: BlockLayout,
    summed_from: Ints,
    mixture: MixtureArrays,
    by_row: Floats | None = None,
) -> tuple[Moments, tuple[float, float]]:
    """``expect``, with memory of its own."""
    by_row = np.empty((0, 0, 0)) if by_row is None else by_row
    moments = empty_moments(*mixture.means.shape)
    scratch = scratch_for(rows, len(mixture.means), layout.first, summed_from)
    return moments, expect(rows, layout, summed_from, mixture, scratch, moments, by_row)
