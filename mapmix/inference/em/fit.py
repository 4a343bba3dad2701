"""From a user's table to a fitted block-diagonal mixture."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from mapmix.arrays import Seed
from mapmix.data.table import as_labels, as_table
from mapmix.inference.em import settings
from mapmix.inference.em.problem import EMProblem
from mapmix.inference.em.reporting import report, report_identical_rows
from mapmix.inference.em.result import BlockMixtureFit
from mapmix.inference.em.scaling import ScaledTable, scale_table
from mapmix.inference.em.search.components import search, search_from
from mapmix.inference.em.search.rounds import Explorer
from mapmix.inference.em.search.starts import moments_from_labels, prepare_starts, roughly_completed
from mapmix.inference.em.steps.state import Moments


def fit_block_mixture(
    X: Any,
    n_components: int | Iterable[int] | None = None,
    *,
    blocks: str | Sequence[Sequence[int | str]] = "search",
    covariance: str | Sequence[str] | None = None,
    standardize: bool = True,
    equal_weights: bool = False,
    criterion: str = "bic",
    sample_weight: Any = None,
    init: Any = None,
    n_init: int = 0,
    tol: float = 1e-8,
    max_iter: int = 1000,
    n_jobs: int | None = None,
    seed: Seed = None,
) -> BlockMixtureFit:
    """Fit Gaussian mixtures with block-diagonal covariances by EM, and choose among them.

    The settings are those of ``BlockGaussianMixture``.

    >>> from mapmix import datasets
    >>> fit_block_mixture(datasets.load("faithful"), blocks="single")
    <3 clusters, BIC -2314.3: EEE(eruptions, waiting)>
    """
    if criterion not in ("bic", "icl"):
        raise ValueError(f'criterion must be "bic" or "icl", not {criterion!r}')
    stopping, counts = (
        settings.read_stopping(tol, max_iter),
        settings.read_n_components(n_components),
    )
    n_init = settings.read_count("n_init", n_init, 0)
    table = as_table(X, allow_missing=True)
    settings.check_size(max(counts or [1]), len(table.columns))
    weights = settings.read_weights(sample_weight, len(table.values))
    data = scale_table(table, weights, bool(standardize), merge_copies=init is None)
    space = settings.read_model_space(blocks, covariance, table.columns, data.screen.kept)
    n_distinct = max(1, len(data.values))
    if counts and counts[0] > n_distinct:
        raise ValueError(
            f"n_components={counts[0]} exceeds the number of distinct rows, {n_distinct}"
        )
    if not data.screen.kept:
        return report_identical_rows(data, bool(equal_weights), criterion)
    problem = EMProblem(
        data.values, data.weights, data.floor, bool(equal_weights), criterion, data.copies
    )
    if init is not None:
        outcome = search_from(problem, _given_start(init, data, counts), space, stopping, n_jobs)
    else:
        counts = counts and [k for k in counts if k <= n_distinct]
        starts = prepare_starts(problem, bool(standardize), max(counts or [1]))
        seeds = np.random.default_rng(seed).integers(2**63, size=n_init).tolist()
        outcome = search(Explorer(problem, starts, space, stopping, tuple(seeds)), counts, n_jobs)
    return report(data, problem, space, outcome, keep_order=init is not None)


def _given_start(init: Any, data: ScaledTable, counts: list[int] | None) -> Moments:
    labels = as_labels(init, len(data.table.values))
    given = np.asarray(getattr(init, "labels", init))
    labels = np.unique(
        (given if given.dtype.kind in "iuf" else labels)[data.used], return_inverse=True
    )[1]
    n_groups = int(labels.max()) + 1
    if counts and n_groups not in counts:
        raise ValueError(f"init has {n_groups} groups, which n_components does not allow")
    settings.check_size(n_groups, data.values.shape[1])
    return moments_from_labels(roughly_completed(data.values), data.weights, labels)
