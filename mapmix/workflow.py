"""The whole Bayesian analysis of a table in one call, shared by the estimator and the command."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from mapmix.analysis.groups.result import Groups, HoldsGroups, find_groups
from mapmix.analysis.partitions.point_estimates import point_estimate
from mapmix.analysis.partitions.uncertainty import membership, n_clusters_posterior
from mapmix.analysis.predictive.prediction import cluster_probabilities, predictive_density
from mapmix.analysis.separability.results import Separability
from mapmix.analysis.separability.separation import separability
from mapmix.arrays import Bools, Floats, Ints, Seed
from mapmix.data.beside import check_order, refuse_source_columns, source_columns
from mapmix.data.labels import NO_CLUSTER, as_labels
from mapmix.data.prepared import PreparedTable
from mapmix.data.reduction import ReducedTable
from mapmix.data.resampling import prepare_weighted
from mapmix.data.screening import ColumnScreen
from mapmix.data.table import Table
from mapmix.data.treatments.choosing import Kinds
from mapmix.inference.em.result import labels_from
from mapmix.inference.map.search import find_map
from mapmix.inference.mcmc.posterior import Posterior
from mapmix.inference.mcmc.sampling import ChainsDisagreeWarning, sample, sample_more
from mapmix.inference.progress import progress_bar
from mapmix.inference.results import Estimate
from mapmix.models.arguments import positive, whole_number
from mapmix.models.automatic import table_and_chosen_model, with_identifiers_ignored, with_ignored
from mapmix.models.component import Component
from mapmix.models.mixture import Mixture, as_mixture, table_and_model
from mapmix.models.priors.partition_priors import MFM, PartitionPrior
from mapmix.report.described import Described
from mapmix.seeds import generator

# A CRP leaves a stray row alone in the MAP of about one clean table in 25; this prior seldom does.
PARSIMONIOUS = MFM(mean_m=2)
ESTIMATES = ("groups", "map", "best-visited", "vi", "binder")
# Chains that disagree on the groups run as long again, unless that would be slow.
_MOST_DOUBLINGS = 2
_MOST_FURTHER_WORK = 1e10  # sweeps x cells x clusters: about ten seconds of one core


@dataclass(frozen=True, eq=False, repr=False)
class Clustering(Described, HoldsGroups):
    """The groups of a table's rows and how sure they are, with the model's own clusters beside.

    A cluster is one member of the model's family, such as one Gaussian. A group is what a person
    would circle: one cluster or several. Any ``estimate`` but "groups" labels rows by clusters.

    Attributes
    ----------
    model, data
        The model, with nothing left out, and the prepared table.
    labels, estimate
        (row,): its likeliest group, with -1 for a wholly empty row; and which estimate it is.
    probabilities
        (row, group): each row's posterior probability of each group; NaN for an empty row.
    posterior, best
        The draws, which are of the rows in ``used``, and the MAP: the most probable partition
        into clusters. Both are None if no column varies, when there is nothing to sample.
    groups
        The tree of groups and the rest of ``mm.find_groups``'s result, if rows are labelled by it.
    notes
        What a reader of the result should know, in plain words.
    """

    model: Mixture
    data: PreparedTable
    labels: Ints
    estimate: str
    probabilities: Floats
    posterior: Posterior | None
    best: Estimate | None
    notes: tuple[str, ...]
    groups: Groups | None = None

    @property
    def n_clusters(self) -> int:
        return int(self.probabilities.shape[1])

    @property
    def n_clusters_posterior(self) -> pd.Series:
        """The probability of each number of groups, or of clusters if those label the rows."""
        if self.groups is not None:
            return self.groups.n_clusters_posterior
        return n_clusters_posterior(self.posterior or [[0]])

    @property
    def outliers(self) -> Bools:
        """(row,): strays and background noise, which have the label of their nearest group."""
        return np.zeros(len(self.labels), bool) if self.groups is None else self.groups.outliers

    @property
    def best_visited(self) -> Estimate | None:
        """The most probable partition into clusters that the chains met."""
        return self.posterior.best_visited if self.posterior else None

    @cached_property
    def separability(self) -> Separability | None:
        """The boundaries between the MAP's clusters. The theorem says nothing of groups.

        Nor does it hold where classes are known or rows belong together, and this is then None.
        """
        return (
            separability(self.data, self.best) if self.best and not self.data.constraints else None
        )

    @property
    def classes(self) -> tuple[Any, ...]:
        """For each group, the known class that it holds, or None."""
        held = self.data.constraints.class_counts(self.data.to_used_rows(self), self.n_clusters)
        return tuple(self.data.classes[own.argmax()] if own.any() else None for own in held)

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of all the table's columns."""
        return self.data.given.columns

    @property
    def kinds(self) -> dict[str, str]:
        """What each column was taken for, or why it was not used. Empty if a family was named."""
        return self.data.treatments.kinds if self.data.treatments else {}

    @property
    def screen(self) -> ColumnScreen:
        """The positions of the columns kept and set aside."""
        return self.data.screen

    @property
    def used(self) -> Bools:
        """The rows that are not empty."""
        return self.data.used

    def __repr__(self) -> str:
        sizes = np.bincount(self.labels[self.used])
        lines = []
        if self.groups is not None:
            lines += [self.groups.headline, f"Outliers: {self.outliers.sum():,}"]
        if self.data.classes:
            lines.append(f"Known classes, by group: {list(self.classes)}")
        for name, each in (("MAP", self.best), ("Best visited", self.best_visited)):
            if each is not None:
                lines.append(
                    f"{name}: {each.n_clusters} cluster(s), log joint {each.log_joint:.2f}"
                )
        return "\n  ".join([f"Clustering(sizes={sizes.tolist()})", *lines, *self.notes])

    def cut(self, n_clusters: int) -> "Clustering":
        """This result with exactly so many groups, from the same draws."""
        if self.posterior is None:
            _check_one_group(n_clusters)
            return self
        groups = self.groups.cut(n_clusters) if self.groups else find_groups(self, n_clusters)
        notes = [note for note in self.notes if note not in _doubts(self.posterior, self.groups)]
        return replace(
            self,
            labels=groups.labels,
            estimate="groups",
            probabilities=groups.probabilities,
            notes=(*notes, *_doubts(self.posterior, groups)),
            groups=groups,
        )

    def predict_proba(self, X: Any, *, new_cluster: bool = False) -> Floats:
        """New rows' probabilities of each group, given that they belong to one of them.

        With ``new_cluster`` they need not, and a last column gives the probability of none.
        """
        if self.groups is not None:
            shares = self.groups.predict_proba(X)
            if not new_cluster:
                return shares
            new = np.where(np.isnan(shares[:, :1]), np.nan, cluster_probabilities(self, X)[:, -1:])
            return np.hstack([shares * (1 - new), new])
        rows = self.data.match(X)
        shares = np.tile([1.0, 0.0], (len(rows.values), 1))
        if self.posterior is not None:
            shares = cluster_probabilities(self.posterior, rows, self)
        if not new_cluster:
            shares = self._among_known(shares[:, :-1], self.data.working(rows.values))
        return np.where(np.isnan(rows.values).all(axis=1, keepdims=True), np.nan, shares)

    def predict(self, X: Any) -> Ints:
        """Each new row's most probable group; -1 for a wholly empty row."""
        return labels_from(self.predict_proba(X))

    def score_samples(self, X: Any) -> Floats:
        """The log posterior predictive density of each row's observed cells in the kept columns."""
        rows = self.data.match(X)
        if self.posterior is None:
            return np.zeros(len(rows.values))
        log_density = predictive_density(self.posterior, rows, level=None).log_density
        return np.where(np.isnan(rows.values).all(axis=1), 0.0, log_density)

    def _among_known(self, shares: Floats, rows: Floats) -> Floats:
        """A row so remote that every share underflows goes to the cluster that fits it best."""
        remote = shares.sum(axis=1) == 0
        if remote.any():
            X, component = self.data.values, self.model.component
            points = component.features(np.where(np.isnan(rows), X.mean(axis=0), rows)[remote])
            members = (X[self.data.to_used_rows(self) == k] for k in range(self.n_clusters))
            fits = [component.expected_log_likelihood(own)(points) for own in members]
            shares[remote, np.argmax(fits, axis=0)] = 1
        return np.asarray(shares / shares.sum(axis=1, keepdims=True))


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
    estimate: str = "groups",
    certify: float | None = None,
    draws: int | None = None,
    tune: int | None = None,
    chains: int = 4,
    n_jobs: int = -1,
    seed: Seed = None,
    progress: bool = True,
) -> Clustering:
    """Sample the posterior, join its clusters into groups, and search for the MAP beside them.

    There are as many groups as is most probable, or exactly ``n_clusters``. ``estimate`` may label
    the rows by clusters instead: those of the "map", "best-visited", "vi" or "binder" partition.

    ``known`` is a class for some rows, with None, NaN or -1 for the rest. Each class is one group,
    numbered as the class is if classes are 0, 1, 2, ...; further groups may still be found.
    ``together`` is an id for each row, and rows with one id share a cluster.

    ``weights`` are relative, as a survey's are: only their ratios matter. ``counts`` are numbers of
    copies, as in a histogram. With no family named, a wide table is clustered on its principal
    components.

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
    check_order(X, weights=weights, counts=counts, known=known, together=together)
    if model is None or isinstance(model, PartitionPrior):
        sources = source_columns(X, weights=weights, counts=counts, known=known, together=together)
        kinds = with_ignored(X, kinds, sources)
        if weights is not None or counts is not None:
            kinds = with_identifiers_ignored(X, kinds)
    else:
        refuse_source_columns(X, known=known, together=together)
    prepare = partial(_table_and_model, model=model, kinds=kinds)
    table, model = prepare_weighted(prepare, X, weights, counts)
    table = table.constrained(known, together)
    is_noise = isinstance(table, ReducedTable) and not table.projection.n_signals
    if is_noise and model.partition_prior is PARSIMONIOUS and known is None and not n_clusters:
        model = replace(model, partition_prior=MFM(m_weights=(1.0,)))  # Any clumps are chance's.
    if n_clusters is not None:
        _check_count(n_clusters, estimate, table)
    if not table.screen.kept:
        _check_one_group(n_clusters or 1)
        if len(table.classes) > 1:
            raise ValueError("no column varies, so the known classes cannot be told apart")
        as_one = table.to_all_rows(np.zeros(len(table.values), np.int64), NO_CLUSTER)
        sure = table.to_all_rows(np.ones((len(table.values), 1)))
        return Clustering(model, table, as_one, estimate, sure, None, None, _notes(table, None))
    run: dict[str, Any] = {"seed": seed, "n_jobs": n_jobs, "progress": progress}
    length: dict[str, Any] = {"draws": draws, "tune": tune, "chains": chains}
    if estimate == "groups":
        # The clusters of most real tables never settle, and the groups do not need them to.
        with warnings.catch_warnings(action="ignore", category=ChainsDisagreeWarning):
            post = _drawn(sample(table, model, budget=0, **length, **run))
            post, groups = _until_agreed(post, n_clusters, _MOST_DOUBLINGS * (draws is None), run)
    else:
        post, groups = _drawn(sample(table, model, **length, **run)), None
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
        notes=(*_notes(table, post), *proof, *_doubts(post, groups)),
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


def _check_one_group(n_clusters: int) -> None:
    if whole_number("n_clusters", n_clusters) > 1:
        raise ValueError(f"n_clusters is {n_clusters}, but no column varies")


def _drawn(post: Posterior) -> Posterior:
    if post.labels.size == 0:
        raise KeyboardInterrupt
    return post


def _until_agreed(
    post: Posterior, n_clusters: int | None, doublings: int, run: dict[str, Any]
) -> tuple[Posterior, Groups]:
    with progress_bar("Finding the groups", show=run["progress"]):
        groups = find_groups(post, n_clusters)
    work = post.n_clusters.sum() * post.stride * post.data.values.size
    if groups.doubt and doublings and work <= _MOST_FURTHER_WORK and not post.interrupted:
        return _until_agreed(sample_more(post, **run), n_clusters, doublings - 1, run)
    return post, groups


def _doubts(post: Posterior, groups: Groups | None) -> tuple[str, ...]:
    """Whether the chains agree on what is reported."""
    doubt = groups.doubt if groups else post.doubt
    return (doubt,) if doubt else ()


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
