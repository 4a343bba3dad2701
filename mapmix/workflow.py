"""The whole Bayesian analysis of a table in one call, shared by the estimator and the command."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mapmix.analysis.partitions.point_estimates import point_estimate
from mapmix.analysis.partitions.uncertainty import membership
from mapmix.analysis.predictive.prediction import cluster_probabilities, predictive_density
from mapmix.arrays import Bools, Floats, Ints, Seed
from mapmix.data.screening import ColumnScreen, screen_columns
from mapmix.data.table import CellError, Table, as_table
from mapmix.inference.em.result import NO_CLUSTER, labels_from
from mapmix.inference.map.search import find_map
from mapmix.inference.mcmc.posterior import Posterior
from mapmix.inference.mcmc.sampling import sample
from mapmix.inference.results import Estimate
from mapmix.models.arguments import positive
from mapmix.models.component import Component
from mapmix.models.mixture import Mixture, as_mixture
from mapmix.models.priors.partition_priors import MFM

# A CRP leaves a stray row alone in the MAP of about one clean table in 25; this prior seldom does.
PARSIMONIOUS = MFM(mean_m=2)
ESTIMATES = ("map", "best-visited", "vi", "binder")


@dataclass(frozen=True, eq=False, repr=False)
class Clustering:
    """The MAP partition of a table's rows, with the posterior that says how sure it is.

    Attributes
    ----------
    columns, screen
        The names of all the table's columns, and the positions of those kept and set aside.
    labels, estimate
        (row,): the partition, with -1 for a wholly empty row; and which estimate it is.
    probabilities
        (row, cluster): each row's posterior probability of each cluster; NaN for an empty row.
    posterior, best
        The draws and the MAP, over the kept columns and the rows that are not empty. Both are None
        if no column varies, when there is one cluster and nothing to sample.
    notes
        What a reader of the result should know, in plain words.
    """

    columns: tuple[str, ...]
    screen: ColumnScreen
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
    def used(self) -> Bools:
        """The rows that the posterior and the MAP are about."""
        return np.asarray(self.labels != NO_CLUSTER)

    def __repr__(self) -> str:
        sizes = np.bincount(self.labels[self.used])
        return "\n".join([f"Clustering(sizes={sizes.tolist()})", *self.notes])

    def predict_proba(self, X: Any, *, new_cluster: bool = False) -> Floats:
        """New rows' probabilities of each cluster, given that they belong to one of them.

        With ``new_cluster`` they need not, and a last column gives the probability of none.
        """
        rows, used = self._new_rows(X)
        shares = np.tile([1.0, 0.0], (len(rows), 1))
        if self.posterior is not None:
            shares = np.empty((0, self.n_clusters + 1))
            if used.any():
                shares = cluster_probabilities(self.posterior, rows, self.labels[self.used])
        if not new_cluster:
            shares = self._among_known(shares[:, :-1], rows)
        return among_all_rows(shares, used, np.nan)

    def predict(self, X: Any) -> Ints:
        """Each new row's most probable cluster; -1 for a wholly empty row."""
        return labels_from(self.predict_proba(X))

    def score_samples(self, X: Any) -> Floats:
        """The log posterior predictive density of each row's observed cells in the kept columns."""
        rows, used = self._new_rows(X)
        if self.posterior is None or not used.any():
            return np.zeros(len(used))
        return among_all_rows(
            predictive_density(self.posterior, rows, level=None).log_density, used, 0.0
        )

    def _new_rows(self, X: Any) -> tuple[Floats, Bools]:
        names = tuple(map(str, getattr(X, "columns", self.columns)))
        if names != self.columns and sorted(names) == sorted(self.columns):
            order = [names.index(name) for name in self.columns]
            X = X.select(order) if isinstance(X, Table) else X[[X.columns[j] for j in order]]
        table = as_table(X, self.posterior and self.posterior.model, allow_missing=True)
        if len(table.columns) != len(self.columns):
            raise ValueError(f"X has {len(table.columns)} columns; the fit has {len(self.columns)}")
        kept = replace(table, columns=self.columns).select(self.screen.kept)
        if self.posterior is not None:
            self.posterior.model.for_table(kept)  # Here an error still has the user's row numbers.
        used = _rows_with_values(table, self.screen)
        return kept.values[used], used

    def _among_known(self, shares: Floats, rows: Floats) -> Floats:
        """A row so remote that every share underflows goes to the cluster that fits it best."""
        remote = shares.sum(axis=1) == 0
        if remote.any() and self.posterior is not None:
            X, component = self.posterior.data.values, self.posterior.model.component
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
    table = as_table(X, model, allow_missing=True)
    if estimate not in ESTIMATES:
        raise ValueError(f"estimate must be one of {', '.join(ESTIMATES)}, not {estimate!r}")
    certify = None if certify is None else positive("certify", certify)
    if np.isnan(table.values).all():
        raise ValueError("every cell is missing, so there is nothing to cluster")
    screen = screen_for(table, model.component)
    kept, used = table.select(screen.kept), _rows_with_values(table, screen)
    post: Posterior | None = None
    best: Estimate | None = None
    proof: list[str] = []
    labels, probabilities = np.zeros(used.sum(), np.int64), np.ones((used.sum(), 1))
    if screen.kept:
        rows = replace(kept, values=kept.values[used])
        rng = np.random.default_rng(seed)
        run: dict[str, Any] = {"draws": draws, "tune": tune, "chains": chains, "n_jobs": n_jobs}
        try:
            post = sample(rows, model, seed=rng, progress=progress, **run)
        except CellError as error:
            row = np.flatnonzero(used)[error.row]
            raise CellError(row, error.column, error.value, error.reason) from None
        if post.labels.size == 0:
            raise KeyboardInterrupt
        best = find_map(post.data, post.model, start=post, seed=rng)
        if certify is not None:
            best, proof = _certified(best, post.data, certify, rng)
        found = {"map": best, "best-visited": post.best_visited}
        labels = (found.get(estimate) or point_estimate(post, estimate)).labels
        probabilities = membership(post, labels)
    return Clustering(
        columns=table.columns,
        screen=screen,
        labels=among_all_rows(labels, used, NO_CLUSTER),
        estimate=estimate,
        probabilities=among_all_rows(probabilities, used, np.nan),
        posterior=post,
        best=best,
        notes=(*screen.notes(table.columns), *_notes(kept, used, post), *proof),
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


def screen_for(table: Table, component: Component) -> ColumnScreen:
    """A given vector or matrix fixes the columns, and only a learned covariance can collapse."""
    given = [value for value in component.hyperparameters.values() if value is not None]
    if "sigma0" in component.left_out and all(
        np.isscalar(value) or getattr(value, "ndim", 1) == 0 for value in given
    ):
        return screen_columns(table.values)
    return ColumnScreen(tuple(range(len(table.columns))))


def _rows_with_values(table: Table, screen: ColumnScreen) -> Bools:
    values = table.values[:, list(screen.kept)] if screen.kept else table.values
    return np.asarray(~np.isnan(values).all(axis=1))


def among_all_rows(values: Any, used: Bools, blank: float) -> NDArray[Any]:
    """The used rows' values, put back among all the rows."""
    full = np.full((len(used), *values.shape[1:]), blank, values.dtype)
    full[used] = values
    return full


def _notes(kept: Table, used: Bools, post: Posterior | None) -> tuple[str, ...]:
    notes = []
    if post is None:
        notes.append("No column varies, so all rows form one cluster.")
    elif post.interrupted:
        notes.append("Sampling was interrupted; the probabilities rest on the draws made so far.")
    if missing := int(np.isnan(kept.values[used]).sum()):
        notes.append(
            f"Missing cells ({missing:,}) were taken to be missing at random and drawn within the "
            "chains. The MAP and its separability refer to the table with those cells filled in."
        )
    if not used.all():
        notes.append(f"Rows with no value to cluster on ({(~used).sum():,}) have no cluster.")
    return tuple(notes)
