"""From a user's table to a fitted block-diagonal mixture."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mapmix.arrays import Ints, Seed
from mapmix.data.chunks import Chunks, is_chunked
from mapmix.data.labels import as_labels, cluster_names
from mapmix.data.prepared import PreparedTable, prepare_table
from mapmix.data.reading import as_table
from mapmix.data.reduction import reduce_if_wide
from mapmix.data.table import ALWAYS_WIDE
from mapmix.data.weights import Weighting, read_weighting
from mapmix.inference.em import settings
from mapmix.inference.em.chunked import (
    ChunkedProblem,
    gather_pool,
    modelled_cells,
    scaled_as_a_whole,
    summed,
)
from mapmix.inference.em.pool import POOL_ROWS, Pool, pool_of
from mapmix.inference.em.problem import EMProblem
from mapmix.inference.em.reporting import report, report_identical_rows
from mapmix.inference.em.result import BlockMixtureFit
from mapmix.inference.em.scaling import ScaledRows, ScaledTable, Scaling, scale_table
from mapmix.inference.em.search.components import ModelSearch, search_from
from mapmix.inference.em.search.noise import Searched, search_with_noise_if_better
from mapmix.inference.em.search.rounds import Fitter
from mapmix.inference.em.search.starts import moments_from_labels, prepare_starts, roughly_completed
from mapmix.inference.em.search.workers import Workers
from mapmix.inference.em.selection import CRITERIA, SelectionRule
from mapmix.inference.em.steps.state import Moments
from mapmix.models.arguments import whole_number
from mapmix.seeds import generator


def fit_block_mixture(
    X: Any,
    n_components: int | Iterable[int] | None = None,
    *,
    blocks: str | Sequence[Sequence[int | str]] = "search",
    covariance: str | Sequence[str] | None = None,
    standardize: bool = True,
    equal_weights: bool = False,
    criterion: str = "bic",
    noise: bool | None = None,
    weights: Any = None,
    counts: Any = None,
    sample_weight: Any = None,
    init: Any = None,
    n_init: int = 0,
    tol: float = 1e-8,
    max_iter: int = 1000,
    n_jobs: int | None = None,
    seed: Seed = None,
    progress: bool = False,
) -> BlockMixtureFit:
    """Fit Gaussian mixtures with block-diagonal covariances by EM, and choose among them.

    The settings are those of ``BlockGaussianMixture``. ``progress`` shows a bar for a long search.
    ``weights`` are relative, as a survey's are, and ``counts`` are numbers of copies.
    ``sample_weight`` is read as whichever of the two it looks like.

    X may be a Dask array or frame, over whose partitions each E-step is summed. The result is then
    a ``ManyRows``.

    >>> from mapmix import datasets
    >>> fit_block_mixture(datasets.load("faithful"), blocks="single")
    <3 clusters, BIC -2314.3: EEE(eruptions, waiting)>
    """
    if criterion not in CRITERIA:
        raise ValueError(f"criterion must be one of {', '.join(CRITERIA)}, not {criterion!r}")
    stopping = settings.read_stopping(tol, max_iter)
    asked, n_init = settings.read_n_components(n_components), whole_number("n_init", n_init, 0)
    noise, workers = settings.read_noise(noise, init), Workers(n_jobs)

    chunks = Chunks.of(X) if is_chunked(X) else None
    if chunks and any(each is not None for each in (weights, counts, sample_weight)):
        raise ValueError("weights and counts need the table in memory")

    def fit() -> BlockMixtureFit:
        if chunks:  # The columns are judged by the pool, which has their extremes.
            given, pool = gather_pool(chunks)
            weighting = Weighting(pool.counts)
        else:
            given, pool = as_table(X, allow_missing=True), None
            weighting = read_weighting(given.values, weights, counts, sample_weight)
        is_free = isinstance(blocks, str) and covariance is None
        is_slow = len(given.columns) > ALWAYS_WIDE  # Up to there, its diagonal models serve.
        if is_free and is_slow and (wide := reduce_if_wide(given, weights=weighting.values)):
            found = fit_to(wide.of_scores, wide, weighting, pool)
            return replace(found, data=wide, notes=(*wide.notes, *found.notes))
        table = prepare_table(given, weights=weighting.values)
        return fit_to(table, table, weighting, pool)

    def fit_to(
        table: PreparedTable, as_given: PreparedTable, weighting: Weighting, pool: Pool | None
    ) -> BlockMixtureFit:
        settings.check_size(max(asked or [1]), len(table.given.columns))
        rule = SelectionRule(criterion)
        data = scale_table(table, bool(standardize), init is None, weighting, rule)
        kept = table.screen.kept
        if chunks and pool and kept:
            data = scaled_as_a_whole(data, pool, chunks, as_given)
        space = settings.read_model_space(blocks, covariance, table.given.columns, kept)
        possible = settings.possible_counts(asked, len(data.values) if kept else 1)
        problem = EMProblem(
            data.values,
            data.weights,
            data.floor,
            bool(equal_weights),
            rule,
            workers.cancelled,
            cell_variances=data.cell_variances,
        )
        if not kept:
            return report_identical_rows(data, problem)
        if chunks and pool and not pool.is_whole:
            problem = ChunkedProblem.of(problem, data, chunks, as_given)
        elif init is None and len(data.values) > POOL_ROWS:
            problem = replace(problem, pool=_pool_in_memory(data))
        seeds = tuple(generator(seed).integers(2**63, size=n_init).tolist())

        def search(problem: EMProblem) -> Searched:
            if init is not None:
                start = _given_start(init, data, chunks, as_given, asked, bool(noise))
                return Searched(problem, *search_from(problem, start, space, stopping, workers))
            starts = prepare_starts(problem, bool(standardize), max(possible or [1]))
            fitter = Fitter(problem, starts, space, stopping, seeds)
            return Searched(problem, *ModelSearch(fitter, workers).run(possible))

        widths = np.ptp(data.box, axis=0)
        if noise is None:
            found = search_with_noise_if_better(search, problem, widths)
        else:
            found = search(replace(problem, noise_widths=widths if noise else None))
        return report(data, space, *found, keep_order=init is not None)

    return workers.run(fit, progress)


def _pool_in_memory(data: ScaledTable) -> ScaledRows:
    cells, weights = data.table.given.values[data.table.used], data.table.weights
    pool = pool_of(cells, np.ones(len(cells)) if weights is None else weights)
    cells = pool.cells.take(data.table.positions, axis=1)
    return data.scaling.sample(cells, pool.weights, data.weights.sum())


def _given_start(
    init: Any,
    data: ScaledTable,
    chunks: Chunks | None,
    table: PreparedTable,
    counts: list[int] | None,
    noise: bool,
) -> Moments:
    used = np.ones(chunks.n_rows, dtype=bool) if chunks else data.table.used
    labels = as_labels(init, len(used))
    if (given := cluster_names(init)).dtype.kind in "iuf":
        labels = given
    if (unknown := used & (labels < 0)).sum() > (data.n_empty if chunks else 0) and not noise:
        raise ValueError(
            f"init is {labels[unknown][0]} in row {unknown.argmax()}, but every row needs a "
            "cluster to start in. If only some rows' classes are known, use mm.cluster(X, known=)"
        )
    labels = labels[used]
    if (labels < 0).all():
        raise ValueError("init leaves every row to the noise")
    labels = np.where(labels < 0, -1, np.unique(labels[labels >= 0]).searchsorted(labels))
    n_clusters = int(labels.max()) + 1
    if counts and n_clusters not in counts:
        raise ValueError(f"init has {n_clusters} clusters, which n_components does not allow")
    settings.check_size(n_clusters, data.values.shape[1])
    if chunks:
        small = labels.astype(np.min_scalar_type(-n_clusters))
        return summed(chunks.map(_start, table, data.scaling, 1 / data.copies, small, n_clusters))
    filled = roughly_completed(data.values)
    return moments_from_labels(filled, data.weights, labels, data.cell_variances)


@np.errstate(invalid="ignore")  # A batch need not have every cluster.
def _start(
    rows: Any,
    first: int,
    table: PreparedTable,
    scaling: Scaling,
    weight: float,
    labels: Ints,
    n_clusters: int,
) -> Moments:
    cells, used = modelled_cells(rows, table)
    values, weights = scaling.values(cells), np.full(len(used), weight)
    filled, variances = roughly_completed(values), scaling.cell_variances(values)
    return moments_from_labels(filled, weights, labels[first + used], variances, n_clusters)
