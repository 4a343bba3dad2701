"""EM on a table in chunks. Each E-step runs where the rows lie, and only its sums come back.

Counts and log likelihoods add. Scatter matrices about the chunks' own means m_c add up as

    S = sum over chunks of  S_c + n_c (m_c - m)(m_c - m)'

All else, the M-step and the search included, is what runs in memory.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mapmix.arrays import Floats, Ints
from mapmix.data.chunks import Chunks
from mapmix.data.prepared import PreparedTable
from mapmix.data.reading import as_table
from mapmix.data.table import Table
from mapmix.inference.em.pool import Pool, merged, pool_of
from mapmix.inference.em.problem import EMProblem
from mapmix.inference.em.scaling import ScaledTable, Scaling
from mapmix.inference.em.steps.iterate import Stopping, maximise_alone, verdict
from mapmix.inference.em.steps.state import BlockLayout, Floor, MixtureArrays, Moments, TiledRows
from mapmix.inference.em.steps.tiles import full_moments, one_pass, tile_rows, with_noise


def gather_pool(chunks: Chunks) -> tuple[Table, Pool]:
    columns = as_table(chunks.head(1), allow_missing=True).columns
    pool: Pool = chunks.reduce(_pool, merged)
    if not len(pool.cells):
        raise ValueError("every cell is missing (NaN), so there is nothing to cluster")
    return Table(pool.cells, columns), pool


def _pool(rows: Any, first: int) -> Pool:
    cells = as_table(rows, allow_missing=True).values
    cells = cells[~np.isnan(cells).all(axis=1)]
    return pool_of(cells, np.ones(len(cells)))


def modelled_cells(rows: Any, table: PreparedTable) -> tuple[Floats, Ints]:
    """Those of the rows that are not empty, and their places."""
    cells = table.match(rows).values
    used = np.flatnonzero(~np.isnan(cells).all(axis=1))
    return cells[used], used


def scaled_as_a_whole(
    data: ScaledTable, pool: Pool, chunks: Chunks, table: PreparedTable
) -> ScaledTable:
    """From the pool's scaling to that of all the rows. The pool's rows then stand for them."""
    by_batch = chunks.map(_sums, table, data.scaling)
    n_rows, n_missing, seen, sums, squares = (sum(each) for each in zip(*by_batch, strict=True))
    data = replace(data, n_missing=n_missing, n_empty=chunks.n_rows - n_rows)
    if pool.is_whole:
        return data
    ratio = np.sqrt(squares / seen - (sums / seen) ** 2) if data.standardize else 1.0
    data = replace(
        data,
        scaling=data.scaling.stretched(ratio),
        floor=data.floor._replace(variances=data.floor.variances / ratio**2),
        seen=np.asarray(seen / data.copies),
    )
    cells, used = modelled_cells(table.given, table)
    rows = data.scaling.sample(cells, pool.weights[used], n_rows / data.copies)
    return replace(data, **rows._asdict())


def _sums(rows: Any, first: int, table: PreparedTable, scaling: Scaling) -> tuple[Any, ...]:
    cells, used = modelled_cells(rows, table)
    n_missing = int(np.isnan(as_table(rows, allow_missing=True).values[used]).sum())
    seen, values = (~np.isnan(cells)).sum(axis=0), np.nan_to_num(scaling.values(cells))
    return len(used), n_missing, seen, values.sum(axis=0), (values**2).sum(axis=0)


@dataclass(frozen=True, eq=False, kw_only=True)
class ChunkedProblem(EMProblem):
    """Its ``values`` and ``weights`` are the pool's. ``tiles`` has every row."""

    tiles: Chunks

    @classmethod
    def of(
        cls, problem: EMProblem, data: ScaledTable, chunks: Chunks, table: PreparedTable
    ) -> EMProblem:
        tiles = chunks.mapped(_tiled, table, data.scaling, 1 / data.copies, join=list, keep=True)
        settings = {name: getattr(problem, name) for name in problem.__dataclass_fields__}
        return cls(**settings, tiles=tiles)

    @property
    def n_rows(self) -> int:
        return self.tiles.n_rows

    def _full_moments(self, layout: BlockLayout, mixture: MixtureArrays) -> Moments:
        return summed(self.tiles.map(_full_moments, self.noise_widths, layout, mixture))

    def _alternate(
        self,
        layout: BlockLayout,
        floor: Floor,
        warm: bool,
        until: Stopping,
        moments: Moments,
        mixture: MixtureArrays,
    ) -> tuple[float, float, int, bool]:
        log_likelihood, work = -math.inf, np.empty_like(moments.scatter)
        with_noise = self.total_weight * (self.noise_widths is not None)
        for done in range(1, until.max_iter + 1):
            settings = layout, floor, self.equal_weights, with_noise, warm or done > 1
            if not maximise_alone(*settings, moments, mixture, work):
                return math.nan, math.nan, done, False
            sums, scores = zip(
                *self.tiles.map(_expect, self.noise_widths, layout, mixture), strict=True
            )
            for own, new in zip(moments, summed(sums), strict=True):
                own[:] = new
            before, (log_likelihood, log_certainty) = (
                log_likelihood,
                np.sum(scores, axis=0).tolist(),
            )
            converged, hopeless = verdict(until, before, log_likelihood, self.total_weight)
            if converged or hopeless or self.cancelled[0]:
                break
        return log_likelihood, log_certainty, done, converged


def _tiled(
    rows: Any, first: int, table: PreparedTable, scaling: Scaling, weight: float
) -> TiledRows:
    values = scaling.values(modelled_cells(rows, table)[0])
    return tile_rows(values, np.full(len(values), weight), scaling.cell_variances(values))[0]


def _expect(
    rows: TiledRows, first: int, widths: Floats | None, layout: BlockLayout, mixture: MixtureArrays
) -> tuple[Moments, tuple[float, float]]:
    return one_pass(with_noise(rows, widths), layout, layout.first, mixture)


def _full_moments(
    rows: TiledRows, first: int, widths: Floats | None, layout: BlockLayout, mixture: MixtureArrays
) -> Moments:
    return full_moments(with_noise(rows, widths), layout, mixture)


def summed(by_chunk: Any) -> Moments:
    counts, support, means, scatter = map(np.array, zip(*by_chunk, strict=True))
    means[counts == 0], scatter[counts == 0] = 0.0, 0.0
    with np.errstate(invalid="ignore"):  # a component that has vanished
        mean = np.einsum("ck,ckj->kj", counts, means) / counts.sum(axis=0)[:, None]
    between = np.einsum("ck,cki,ckj->kij", counts, means - mean, means - mean, optimize=True)
    return Moments(counts.sum(axis=0), support.sum(axis=0), mean, scatter.sum(axis=0) + between)
