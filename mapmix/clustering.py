"""The result of ``mm.cluster``."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from mapmix.analysis.groups.result import Groups, HoldsGroups, find_groups
from mapmix.analysis.partitions.uncertainty import n_clusters_posterior
from mapmix.analysis.predictive.prediction import cluster_probabilities, predictive_density
from mapmix.analysis.separability.results import Separability
from mapmix.analysis.separability.separation import separability
from mapmix.arrays import Bools, Floats, Ints
from mapmix.data.chunks import chunk_by_chunk
from mapmix.data.prepared import PreparedTable
from mapmix.data.screening import ColumnScreen
from mapmix.inference.em.result import labels_from
from mapmix.inference.mcmc.posterior import Posterior
from mapmix.inference.results import Estimate
from mapmix.models.arguments import whole_number
from mapmix.models.mixture import Mixture
from mapmix.report.described import Described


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

    def cut(self, n_clusters: int) -> Clustering:
        """This result with exactly so many groups, from the same draws."""
        if self.posterior is None:
            check_one_group(n_clusters)
            return self
        groups = self.groups.cut(n_clusters) if self.groups else find_groups(self, n_clusters)
        notes = [note for note in self.notes if note not in doubts(self.posterior, self.groups)]
        return replace(
            self,
            labels=groups.labels,
            estimate="groups",
            probabilities=groups.probabilities,
            notes=(*notes, *doubts(self.posterior, groups)),
            groups=groups,
        )

    @chunk_by_chunk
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

    @chunk_by_chunk
    def predict(self, X: Any) -> Ints:
        """Each new row's most probable group; -1 for a wholly empty row."""
        return labels_from(self.predict_proba(X))

    @chunk_by_chunk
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


def check_one_group(n_clusters: int) -> None:
    if whole_number("n_clusters", n_clusters) > 1:
        raise ValueError(f"n_clusters is {n_clusters}, but no column varies")


def doubts(post: Posterior, groups: Groups | None) -> tuple[str, ...]:
    """Whether the chains agree on what is reported."""
    doubt = groups.doubt if groups else post.doubt
    return (doubt,) if doubt else ()
