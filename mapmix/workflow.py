"""The whole Bayesian analysis of a table in one call, shared by the estimator and the command."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mapmix.analysis.partitions.point_estimates import point_estimate
from mapmix.analysis.partitions.uncertainty import membership
from mapmix.analysis.predictive.prediction import cluster_probabilities, predictive_density
from mapmix.arrays import Bools, Floats, Ints, Seed
from mapmix.data.labels import NO_CLUSTER
from mapmix.data.prepared import PreparedTable
from mapmix.data.screening import ColumnScreen
from mapmix.data.table import Table
from mapmix.inference.em.result import labels_from
from mapmix.inference.map.search import find_map
from mapmix.inference.mcmc.posterior import HoldsPosterior, Posterior
from mapmix.inference.mcmc.sampling import sample
from mapmix.inference.results import Estimate
from mapmix.models.arguments import positive
from mapmix.models.component import Component
from mapmix.models.mixture import Mixture, as_mixture, table_and_model
from mapmix.models.priors.partition_priors import MFM
from mapmix.seeds import generator

# A CRP leaves a stray row alone in the MAP of about one clean table in 25; this prior seldom does.
PARSIMONIOUS = MFM(mean_m=2)
ESTIMATES = ("map", "best-visited", "vi", "binder")


@dataclass(frozen=True, eq=False, repr=False)
class Clustering(HoldsPosterior):
    """The MAP partition of a table's rows, with the posterior that says how sure it is.

    Attributes
    ----------
    model, data
        The model, with nothing left out, and the prepared table.
    labels, estimate
        (row,): the partition, with -1 for a wholly empty row; and which estimate it is.
    probabilities
        (row, cluster): each row's posterior probability of each cluster; NaN for an empty row.
    posterior, best
        The draws, which are of the rows in ``used``, and the MAP. Both are None if no column
        varies, when there is one cluster and nothing to sample.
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

    @property
    def n_clusters(self) -> int:
        return int(self.probabilities.shape[1])

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of all the table's columns."""
        return self.data.given.columns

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
        return "\n".join([f"Clustering(sizes={sizes.tolist()})", *self.notes])

    def predict_proba(self, X: Any, *, new_cluster: bool = False) -> Floats:
        """New rows' probabilities of each cluster, given that they belong to one of them.

        With ``new_cluster`` they need not, and a last column gives the probability of none.
        """
        rows = self.data.match(X)
        shares = np.tile([1.0, 0.0], (len(rows.values), 1))
        if self.posterior is not None:
            shares = cluster_probabilities(self.posterior, rows, self)
        if not new_cluster:
            shares = self._among_known(shares[:, :-1], rows.values)
        return np.where(np.isnan(rows.values).all(axis=1, keepdims=True), np.nan, shares)

    def predict(self, X: Any) -> Ints:
        """Each new row's most probable cluster; -1 for a wholly empty row."""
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
            members = (X[self.labels[self.used] == k] for k in range(self.n_clusters))
            fits = [component.expected_log_likelihood(own)(points) for own in members]
            shares[remote, np.argmax(fits, axis=0)] = 1
        return np.asarray(shares / shares.sum(axis=1, keepdims=True))


def cluster(
    X: Any,
    model: Mixture | Component | None = None,
    *,
    estimate: str = "map",
    certify: float | None = None,
    draws: int | None = None,
    tune: int | None = None,
    chains: int = 4,
    n_jobs: int = -1,
    seed: Seed = None,
    progress: bool = True,
) -> Clustering:
    """Sample the posterior, search for the MAP from it, and weigh each row's membership.

    Unless ``model`` is a whole Mixture, the partition prior is ``MFM(mean_m=2)``.
    Wholly empty rows are left out. Where a covariance is to be learned, so are constant and
    linearly dependent columns. ``estimate`` may label the rows by "best-visited", "vi" or "binder"
    in place of the MAP. ``certify`` is the seconds to spend on proving the MAP, if the table is
    within reach of ``mm.certify_map``. The other arguments are those of ``mm.sample``.

    >>> import mapmix as mm
    >>> mm.cluster(mm.datasets.load("faithful"), draws=100, seed=1).labels[:6]
    array([0, 1, 0, 1, 0, 1])
    """
    if not isinstance(model, Mixture):
        model = replace(as_mixture(model), partition_prior=PARSIMONIOUS)
    if estimate not in ESTIMATES:
        raise ValueError(f"estimate must be one of {', '.join(ESTIMATES)}, not {estimate!r}")
    certify = None if certify is None else positive("certify", certify)
    table, model = table_and_model(X, model, keep_empty_rows=False)
    if not table.screen.kept:
        together = table.to_all_rows(np.zeros(len(table.values), np.int64), NO_CLUSTER)
        sure = table.to_all_rows(np.ones((len(table.values), 1)))
        return Clustering(model, table, together, estimate, sure, None, None, _notes(table, None))
    run: dict[str, Any] = {"draws": draws, "tune": tune, "chains": chains, "n_jobs": n_jobs}
    post, rng = sample(table, model, seed=seed, progress=progress, **run), generator(seed)
    if post.labels.size == 0:
        raise KeyboardInterrupt
    table = post.data
    proof: list[str] = []
    best: Estimate = find_map(table, start=post, seed=rng)
    if certify is not None:
        best, proof = _certified(best, table, certify, rng)
    found = {"map": best, "best-visited": post.best_visited}
    labels = table.to_used_rows(found.get(estimate) or point_estimate(post, estimate))
    return Clustering(
        model=post.model,
        data=table,
        labels=table.to_all_rows(labels, NO_CLUSTER),
        estimate=estimate,
        probabilities=membership(post, labels),
        posterior=post,
        best=best,
        notes=(*_notes(table, post), *proof),
    )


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
    if post is None:
        notes.append("No column varies, so all rows form one cluster.")
    elif post.interrupted:
        notes.append("Sampling was interrupted; the probabilities rest on the draws made so far.")
    if missing := int(np.isnan(table.observed).sum()):
        notes.append(
            f"Missing cells ({missing:,}) were taken to be missing at random and drawn within the "
            "chains. The MAP and its separability refer to the table with those cells filled in."
        )
    if not used.all():
        notes.append(f"Rows with no value to cluster on ({(~used).sum():,}) have no cluster.")
    return tuple(notes)
