"""From a user's table to a fitted block-diagonal mixture."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mapmix.arrays import Seed
from mapmix.data.labels import as_labels, cluster_names
from mapmix.data.prepared import PreparedTable, prepare_table
from mapmix.data.reading import as_table
from mapmix.data.reduction import ALWAYS_WIDE, reduce_if_wide
from mapmix.data.weights import Weighting, read_weighting
from mapmix.inference.em import settings
from mapmix.inference.em.problem import EMProblem
from mapmix.inference.em.reporting import report, report_identical_rows
from mapmix.inference.em.result import BlockMixtureFit
from mapmix.inference.em.scaling import ScaledTable, scale_table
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

    >>> from mapmix import datasets
    >>> fit_block_mixture(datasets.load("faithful"), blocks="single")
    <3 clusters, BIC -2314.3: EEE(eruptions, waiting)>
    """
    if criterion not in CRITERIA:
        raise ValueError(f"criterion must be one of {', '.join(CRITERIA)}, not {criterion!r}")
    stopping = settings.read_stopping(tol, max_iter)
    asked, n_init = settings.read_n_components(n_components), whole_number("n_init", n_init, 0)
    noise, workers = settings.read_noise(noise, init), Workers(n_jobs)

    def fit() -> BlockMixtureFit:
        given = as_table(X, allow_missing=True)
        weighting = read_weighting(given.values, weights, counts, sample_weight)
        is_free = isinstance(blocks, str) and covariance is None
        is_slow = len(given.columns) > ALWAYS_WIDE  # Up to there, its diagonal models serve.
        if is_free and is_slow and (wide := reduce_if_wide(given, weights=weighting.values)):
            found = fit_to(wide.of_scores, weighting)
            return replace(found, data=wide, notes=(*wide.notes, *found.notes))
        return fit_to(prepare_table(given, weights=weighting.values), weighting)

    def fit_to(table: PreparedTable, weighting: Weighting) -> BlockMixtureFit:
        settings.check_size(max(asked or [1]), len(table.given.columns))
        rule = SelectionRule(criterion)
        data = scale_table(table, bool(standardize), init is None, weighting, rule)
        kept = table.screen.kept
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
        seeds = tuple(generator(seed).integers(2**63, size=n_init).tolist())

        def search(problem: EMProblem) -> Searched:
            if init is not None:
                start = _given_start(init, data, asked, bool(noise))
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


def _given_start(init: Any, data: ScaledTable, counts: list[int] | None, noise: bool) -> Moments:
    labels = as_labels(init, len(data.table.used))
    if (given := cluster_names(init)).dtype.kind in "iuf":
        labels = given
    if (unknown := data.table.used & (labels < 0)).any() and not noise:
        raise ValueError(
            f"init is {labels[unknown][0]} in row {unknown.argmax()}, but every row needs a "
            "cluster to start in. If only some rows' classes are known, use mm.cluster(X, known=)"
        )
    labels = labels[data.table.used]
    if (labels < 0).all():
        raise ValueError("init leaves every row to the noise")
    labels = np.where(labels < 0, -1, np.unique(labels[labels >= 0]).searchsorted(labels))
    n_clusters = int(labels.max()) + 1
    if counts and n_clusters not in counts:
        raise ValueError(f"init has {n_clusters} clusters, which n_components does not allow")
    settings.check_size(n_clusters, data.values.shape[1])
    return moments_from_labels(
        roughly_completed(data.values), data.weights, labels, data.cell_variances
    )
