"""The whole Bayesian analysis of a table in one call, shared by the estimator and the command."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mapmix.analysis.groups.running import sample_groups, with_draws
from mapmix.analysis.partitions.point_estimates import point_estimate
from mapmix.analysis.partitions.uncertainty import membership
from mapmix.arrays import Seed
from mapmix.clustering import Clustering, check_one_group, doubts
from mapmix.data.beside import check_order, refuse_source_columns, source_columns
from mapmix.data.labels import NO_CLUSTER, as_labels
from mapmix.data.prepared import PreparedTable
from mapmix.data.reduction import ReducedTable
from mapmix.data.resampling import prepare_weighted
from mapmix.data.subjects import find_subjects, identifiers_in
from mapmix.data.table import Table
from mapmix.data.treatments.choosing import Kinds
from mapmix.inference.map.search import find_map
from mapmix.inference.mcmc.posterior import Posterior
from mapmix.inference.mcmc.sampling import sample
from mapmix.inference.progress import progress_bar
from mapmix.inference.results import Estimate
from mapmix.many_rows.result import ManyRows
from mapmix.many_rows.sampled import cluster_subset, long_table, with_row_numbers_ignored
from mapmix.models.arguments import positive, whole_number
from mapmix.models.automatic import table_and_chosen_model, with_identifiers_ignored, with_ignored
from mapmix.models.component import Component
from mapmix.models.mixture import Mixture, as_mixture, table_and_model
from mapmix.models.priors.partition_priors import MFM, PartitionPrior
from mapmix.seeds import generator

# A CRP leaves a stray row alone in the MAP of about one clean table in 25; this prior seldom does.
PARSIMONIOUS = MFM(mean_m=2)
ESTIMATES = ("groups", "map", "best-visited", "vi", "binder")


def cluster(
    X: Any,
    model: Mixture | Component | PartitionPrior | None = None,
    *,
    kinds: Kinds = None,
    n_clusters: int | None = None,
    weights: Any = None,
    counts: Any = None,
    known: Any = None,
    together: Any = None,
    subset: int | bool | None = None,
    estimate: str = "groups",
    certify: float | None = None,
    draws: int | None = None,
    tune: int | None = None,
    chains: int = 4,
    n_jobs: int = -1,
    seed: Seed = None,
    progress: bool = True,
) -> Clustering | ManyRows:
    """Sample the posterior, join its clusters into groups, and search for the MAP beside them.

    There are as many groups as is most probable, or exactly ``n_clusters``. ``estimate`` may label
    the rows by clusters instead: those of the "map", "best-visited", "vi" or "binder" partition.

    ``known`` is a class for some rows, with None, NaN or -1 for the rest. Each class is one group,
    numbered as the class is if classes are 0, 1, 2, ...; further groups may still be found.
    ``together`` is an id for each row, and rows with one id share a cluster. With no family named,
    an identifier column serves as that if its rows repeat a number, as visits do a patient's age.

    ``weights`` are relative, as a survey's are: only their ratios matter. ``counts`` are numbers of
    copies, as in a histogram. With no family named, a wide table is clustered on its principal
    components.

    For a Dask array or frame, or above 100,000 rows, the posterior is sampled on a ``subset`` of
    about 10,000 rows that keeps rare groups, and every row is then labelled where it lies. Give
    another size, or False to sample on every row. The result is a ``ManyRows``.

    If ``model`` names no family, each column is treated as its kind requires. ``kinds`` overrides
    that, as in ``{"age": "measurement", "region": "category", "notes": "ignore"}``; the others are
    "amount", "pile", "count", "proportion", "ordinal" and "yes/no". Unless ``model`` is a whole
    Mixture or a partition prior, that prior is ``MFM(mean_m=2)``.
    Wholly empty rows are left out. Where a covariance is to be learned, so are constant and
    linearly dependent columns. ``certify`` is the seconds to spend on proving the MAP, if the table
    is within reach of ``mm.certify_map``. The other arguments are those of ``mm.sample``.

    >>> import mapmix as mm
    >>> mm.cluster(mm.datasets.load("faithful"), draws=100, seed=1).labels[:6]
    array([0, 1, 0, 1, 0, 1])
    """
    if estimate not in ESTIMATES:
        raise ValueError(f"estimate must be one of {', '.join(ESTIMATES)}, not {estimate!r}")
    certify = None if certify is None else positive("certify", certify)
    by_row = {"weights": weights, "counts": counts, "known": known, "together": together}
    if long := long_table(X, subset, by_row, n_jobs):
        chunks, size = long
        if model is None or isinstance(model, PartitionPrior):
            kinds = with_row_numbers_ignored(chunks, size, kinds)
        prepare = partial(_table_and_model, model=model, kinds=kinds)
        settings: dict[str, Any] = {"kinds": kinds, "n_clusters": n_clusters, "estimate": estimate}
        settings |= {"certify": certify, "draws": draws, "tune": tune, "chains": chains}
        fit = partial(
            cluster, model=model, subset=False, n_jobs=n_jobs, progress=progress, **settings
        )
        return cluster_subset(chunks, size, prepare, fit, generator(seed), n_jobs, progress)
    check_order(X, weights=weights, counts=counts, known=known, together=together)
    if model is None or isinstance(model, PartitionPrior):
        sources = source_columns(X, weights=weights, counts=counts, known=known, together=together)
        kinds = with_ignored(X, kinds, sources)
        if weights is not None or counts is not None:
            kinds = with_identifiers_ignored(X, kinds)
    else:
        refuse_source_columns(X, known=known, together=together)
    prepare = partial(_table_and_model, model=model, kinds=kinds)
    table, model = prepare_weighted(prepare, X, weights, counts, known)
    # A subset has only some of each subject's rows, and the rest are labelled one by one.
    is_unguided = all(each is None for each in (subset, *by_row.values()))
    subjects = find_subjects(identifiers_in(X, table), lambda: table) if is_unguided else None
    table = table.constrained(known, subjects.ids if subjects else together)
    is_noise = isinstance(table, ReducedTable) and not table.projection.n_signals
    if is_noise and model.partition_prior is PARSIMONIOUS and known is None and not n_clusters:
        model = replace(model, partition_prior=MFM(m_weights=(1.0,)))  # Any clumps are chance's.
    if n_clusters is not None:
        _check_count(n_clusters, estimate, table)
    if not table.screen.kept:
        check_one_group(n_clusters or 1)
        if len(table.classes) > 1:
            raise ValueError("no column varies, so the known classes cannot be told apart")
        as_one = table.to_all_rows(np.zeros(len(table.values), np.int64), NO_CLUSTER)
        sure = table.to_all_rows(np.ones((len(table.values), 1)))
        return Clustering(model, table, as_one, estimate, sure, None, None, _notes(table, None))
    run: dict[str, Any] = {"seed": seed, "n_jobs": n_jobs, "progress": progress}
    if estimate == "groups":
        post, groups = sample_groups(table, model, n_clusters, draws, tune, chains, **run)
    else:
        post = with_draws(sample(table, model, draws=draws, tune=tune, chains=chains, **run))
        groups = None
    table, rng = post.data, generator(seed)
    proof: list[str] = []
    with progress_bar("Searching for the MAP", show=progress):
        best: Estimate = find_map(table, start=post, seed=rng)
    if certify is not None:
        best, proof = _certified(best, table, certify, rng)
    found = {"groups": groups, "map": best, "best-visited": post.best_visited}
    labels = table.to_used_rows(found.get(estimate) or point_estimate(post, estimate))
    if estimate in ("vi", "binder") and table.constraints:  # neither need be one of the draws
        labels = as_labels(table.constraints.enforced(labels))
    return Clustering(
        model=post.model,
        data=table,
        labels=groups.labels if groups else table.to_all_rows(labels, NO_CLUSTER),
        estimate=estimate,
        probabilities=groups.probabilities if groups else membership(post, labels),
        posterior=post,
        best=best,
        notes=(
            *_notes(table, post),
            *([subjects.note("give that column the kind 'ignore'")] if subjects else []),
            *proof,
            *doubts(post, groups),
        ),
        groups=groups,
    )


def _table_and_model(
    X: Any, model: Mixture | Component | PartitionPrior | None, kinds: Kinds
) -> tuple[PreparedTable, Mixture]:
    if model is None or isinstance(model, PartitionPrior):
        return table_and_chosen_model(X, model or PARSIMONIOUS, kinds)
    if kinds is not None:
        raise ValueError("kinds is for when no family is named; a family says what its columns are")
    if not isinstance(model, Mixture):
        model = replace(as_mixture(model), partition_prior=PARSIMONIOUS)
    return table_and_model(X, model, keep_empty_rows=False)


def _check_count(n_clusters: int, estimate: str, table: PreparedTable) -> None:
    n_rows, n_classes = len(table.values), len(table.classes)
    if estimate != "groups":
        raise ValueError(f"n_clusters sets the number of groups, so estimate cannot be {estimate}")
    if whole_number("n_clusters", n_clusters) > n_rows:
        raise ValueError(f"n_clusters is {n_clusters:,}, but there are only {n_rows:,} rows")
    if n_clusters < n_classes:
        raise ValueError(f"n_clusters is {n_clusters}, but {n_classes} classes are known")


def _certified(
    best: Estimate, table: Table, seconds: float, rng: np.random.Generator
) -> tuple[Estimate, list[str]]:
    """The better of the search's partition and the proof's, and what was proved."""
    from mapmix.inference.map.exact.certify import certify_map

    try:
        proof = certify_map(table, best.model, seconds, seed=rng)
    except ValueError as beyond_reach:
        return best, [f"The MAP was not proved: {beyond_reach}"]
    gap = proof.upper_bound - max(best.log_joint, proof.log_joint)
    verdict = f"The MAP is proved, by {proof.method}: no partition scores higher under this prior."
    if gap > proof.tolerance:
        bound = f", but no partition scores more than {gap:.3g} higher" if gap < np.inf else ""
        verdict = f"The MAP was not proved in {seconds:g} seconds{bound}."
    return proof if proof.log_joint > best.log_joint - proof.tolerance else best, [verdict]


def _notes(table: PreparedTable, post: Posterior | None) -> tuple[str, ...]:
    notes, used = list(table.notes), table.used
    if table.resample:
        notes.append(table.resample.note)
    if post is None:
        notes.append("No column varies, so all rows form one cluster.")
    elif post.interrupted:
        notes.append("Sampling was interrupted; the probabilities rest on the draws made so far.")
    if post is not None:
        notes += post.remarks
    if table.known is not None:
        notes.append(
            f"Rows of known class ({(table.known >= 0).sum():,}) keep it, and guide the rest."
        )
    if table.ids is not None:
        notes.append(f"Rows with one id share a cluster; there are {table.ids.max() + 1:,} ids.")
    if missing := int(np.isnan(table.observed).sum()):
        notes.append(
            f"Missing cells ({missing:,}) were taken to be missing at random and drawn within the "
            "chains. The MAP and its separability refer to the table with those cells filled in."
        )
    if not used.all():
        notes.append(f"Rows with no value to cluster on ({(~used).sum():,}) have no cluster.")
    return tuple(notes)
