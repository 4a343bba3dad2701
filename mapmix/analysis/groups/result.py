"""The groups of a fit: their labels, their probabilities, and the probability of their number."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mapmix.analysis.groups.agreement import Agreement, compare_halves
from mapmix.analysis.groups.classes import (
    Guide,
    classes_of_clusters,
    guided_groups,
    n_groups_posterior,
)
from mapmix.analysis.groups.cutting import Cut, cut_tree
from mapmix.analysis.groups.geometry import standard_points
from mapmix.analysis.groups.pieces import cross_table, fewest_rows
from mapmix.analysis.groups.placing import group_probabilities
from mapmix.analysis.groups.sources import SampledSubjects, Source, source_for
from mapmix.analysis.groups.tree import GroupTree, grow_tree
from mapmix.analysis.predictive.fitted import as_fit
from mapmix.arrays import Bools, Floats, Ints
from mapmix.data.labels import NO_CLUSTER
from mapmix.data.prepared import PreparedTable
from mapmix.data.resampling import take_rows
from mapmix.inference.em.result import BlockMixtureFit, labels_from
from mapmix.inference.mcmc.posterior import HoldsPosterior, Posterior
from mapmix.inference.results import result_of
from mapmix.models.arguments import whole_number

_TOSS_UP = 0.7  # a row's probability of its likeliest group
_LEAST_KEPT = 0.25  # of a branch's rows; if it is likeliest for fewer, it is no group of its own


@dataclass(frozen=True, eq=False, repr=False)
class Groups(HoldsPosterior):
    """Groups of one or more clusters each, numbered from the largest.

    Attributes
    ----------
    labels, probabilities
        (row,): its likeliest group, or -1 if it is empty; and (row, group), or NaN.
    fit, tree
        The posterior or the EM fit, and the tree that was cut.
    asked
        Whether the number of groups was asked for. If not, it is the most probable one.
    agreement
        Between the trees in ``halves``, each from half of the chains. None for an EM fit.
    pieces, piece_groups, blending
        Each modelled row's piece, each piece's group, and how much of a group's probability each
        group gets, given that some draws do not part them.
    guide
        If classes are known, how they make groups of the tree's branches.
    """

    labels: Ints
    probabilities: Floats
    fit: Posterior | BlockMixtureFit
    tree: GroupTree
    asked: bool
    agreement: Agreement | None
    halves: tuple[GroupTree, ...]
    pieces: Ints
    piece_groups: Ints
    blending: Floats
    guide: Guide | None = None

    @property
    def model(self) -> Any:
        return self.fit.model

    @property
    def data(self) -> PreparedTable:
        return self.fit.data

    @property
    def posterior(self) -> Posterior | None:
        return self.fit if isinstance(self.fit, Posterior) else None

    @property
    def n_clusters(self) -> int:
        """The number of groups."""
        return int(self.probabilities.shape[1])

    @property
    def n_clusters_posterior(self) -> pd.Series:
        """The probability of each number of groups, whatever number was asked for."""
        return (
            n_groups_posterior(self.tree, self.data) if self.guide else self.tree.n_groups_posterior
        )

    @property
    def outliers(self) -> Bools:
        """(row,): strays and background noise. Each has the label of its nearest group."""
        return self.data.to_all_rows(self.tree.outliers, False)

    @property
    def headline(self) -> str:
        """The number of groups, and the probabilities of the likeliest numbers."""
        chances = self.n_clusters_posterior.nlargest(4).sort_index()
        odds = ", ".join(f"{k} ({chance:.0%})" for k, chance in chances.items() if chance >= 0.005)
        how = "as asked" if self.asked else "the most probable number"
        return f"Groups: {self.n_clusters}, {how}. Probabilities: {odds}"

    @property
    def doubt(self) -> str | None:
        """Plain words if the chains were seen to disagree on the groups."""
        return None if self.agreement is None or self.agreement.passes else str(self.agreement)

    def __repr__(self) -> str:
        sizes = np.bincount(self.labels[self.labels != NO_CLUSTER]).tolist()
        lines = [
            f"Groups(sizes={sizes}, outliers={self.outliers.sum()})",
            self.headline,
            self.doubt,
        ]
        return "\n  ".join(filter(None, lines))

    def cut(self, n_clusters: int) -> Groups:
        """The same tree, cut into exactly this many groups."""
        source = source_for(self.fit)
        points = standard_points(source.features)[0]
        return _groups(self.fit, source, points, self.tree, self.halves, n_clusters)

    def predict_proba(self, X: Any) -> Floats:
        """New rows' probabilities of each group; NaN for a wholly empty row."""
        rows = as_fit(self).new_rows(X) if self.posterior else self.data.match(X).values
        source = source_for(self.fit, for_new_rows=True)
        if self.guide is None:
            return _placed(source, self.pieces, self.piece_groups, rows) @ self.blending
        shares = self.guide.by_halves(source, self.pieces, rows, self.asked).mean(axis=0)
        return np.where(np.isnan(rows).all(axis=1, keepdims=True), np.nan, shares)

    def predict(self, X: Any) -> Ints:
        """Each new row's likeliest group; -1 for a wholly empty row."""
        return labels_from(self.predict_proba(X))


class HoldsGroups(HoldsPosterior):
    """A result whose ``groups`` are None unless they label its rows."""

    if TYPE_CHECKING:

        @property
        def groups(self) -> Groups | None: ...


def groups_behind(source: Any) -> Groups | None:
    """The groups that a result or an estimator reports, if it reports groups."""
    result = result_of(source)
    result = result.groups if isinstance(result, HoldsGroups) else result
    return result if isinstance(result, Groups) else None


def find_groups(fit: Any, n_clusters: int | None = None) -> Groups:
    """Join the clusters of a fit into groups: the most probable number, or exactly ``n_clusters``.

    ``fit`` is a result of ``mm.sample``, ``mm.cluster`` or ``mm.fit_block_mixture``, or a fitted
    estimator. The same fit always gives the same groups.

    >>> import mapmix as mm
    >>> find_groups(mm.sample(mm.datasets.load("faithful"), draws=100, seed=1)).n_clusters
    2
    """
    fit = result_of(fit)
    fit = fit.fit if isinstance(fit, Groups) else fit
    if not isinstance(fit, BlockMixtureFit):
        fit = as_fit(fit).posterior
    elif np.isnan(fit.data.observed).all():
        raise ValueError("this fit was saved without its rows, so fit again to find its groups")
    source = source_for(fit)
    tree, *halves = _trees(fit)
    points = standard_points(source.features)[0]
    return _groups(fit, source, points, tree, tuple(halves), n_clusters)


def _may_cross(fit: Posterior | BlockMixtureFit) -> bool:
    return isinstance(fit, Posterior) and fit.model.component.is_conditional


def _trees(fit: Posterior | BlockMixtureFit) -> list[GroupTree]:
    """That of all the draws, and then that of each half of them."""
    if isinstance(source := source_for(fit), SampledSubjects):
        spread = source.units.of_rows
        return [
            replace(tree, pieces=spread(tree.pieces), outliers=spread(tree.outliers))
            for tree in _trees(source.subjects.posterior)
        ]
    samples, (points, floor) = source.halves(), standard_points(source.features)
    complete = ~np.isnan(fit.data.observed).any(axis=1)
    parts = [samples, *([each] for each in samples if len(samples) > 1)]
    return [grow_tree(each, points, floor, complete, _may_cross(fit)) for each in parts]


def _groups(
    fit: Posterior | BlockMixtureFit,
    source: Source,
    points: Floats,
    tree: GroupTree,
    halves: tuple[GroupTree, ...],
    n_clusters: int | None,
) -> Groups:
    asked = n_clusters is not None
    count = tree.likeliest_count if n_clusters is None else whole_number("n_clusters", n_clusters)
    if fit.data.known is not None:
        guide, pieces, shares, agreement = guided_groups(
            source, fit.data, tree, points, count if asked else None
        )
        if isinstance(source, SampledSubjects):  # New rows meet the clusters of rows.
            guide = replace(guide, owners=classes_of_clusters(source_for(fit, True), fit.data))
        owners = cross_table(pieces + 1, labels_from(shares))[1:].argmax(axis=1)
        shares, unblended = fit.data.to_all_rows(shares), np.eye(shares.shape[1])
        details = fit, tree, asked, agreement, halves, pieces, owners, unblended, guide
        return _with_rows_left_out(Groups(labels_from(shares), shares, *details))
    cut, shares = _real_groups(source, tree, points, count, asked)
    count, blending = shares.shape[1], np.eye(shares.shape[1])
    if not asked:
        # A draw that has several groups as one shares their rows equally among them.
        together = tree.together(cut.nodes)
        blending = (together / together.sum(axis=2, keepdims=True)).mean(axis=0)
    holds = labels_from(shares @ blending)[:, None] == np.arange(count)
    if not asked and not (wins := holds.any(axis=0)).all():  # What is no row's group is no group.
        return _groups(fit, source, points, tree.without(cut.nodes[wins.argmin()]), halves, None)
    order = np.lexsort((holds.argmax(axis=0), -holds.sum(axis=0)))  # equal sizes by first row
    blending = blending[np.ix_(order, order)]
    probabilities = fit.data.to_all_rows(shares[:, order] @ blending)
    # Where lines cross, a row's group is a toss-up however long the chains run.
    top = np.nan_to_num(shares.max(axis=1))
    counted = top >= (min(_TOSS_UP, float(np.median(top))) if _may_cross(fit) else 0)
    groups = Groups(
        labels=labels_from(probabilities),
        probabilities=probabilities,
        fit=fit,
        tree=tree,
        asked=asked,
        agreement=compare_halves(halves, points, count, asked, counted) if halves else None,
        halves=halves,
        pieces=cut.pieces,
        piece_groups=np.argsort(order)[cut.groups],
        blending=blending,
    )
    return _with_rows_left_out(groups)


def _with_rows_left_out(groups: Groups) -> Groups:
    """Rows too light to be resampled are placed as new ones are, unless their class is known."""
    data, probabilities = groups.data, groups.probabilities.copy()
    left_out = data.used & ~np.isin(range(len(data.used)), data.rows)
    if data.resample and data.resample.is_known is not None:
        left_out &= ~data.resample.is_known
    if not len(rows := np.flatnonzero(left_out)):
        return groups
    probabilities[rows] = groups.predict_proba(take_rows(data.given, rows))
    return replace(groups, labels=labels_from(probabilities), probabilities=probabilities)


def _real_groups(
    source: Source, tree: GroupTree, points: Floats, count: int, asked: bool
) -> tuple[Cut, Floats]:
    """If the number was asked for, a split that leaves one side hardly a row is passed over.

    Half of a piece must be large enough for a group, unless the number cannot be reached so.
    """
    for fewest in sorted({fewest_rows(len(points)), 0}, reverse=True):
        whole: set[int] = set()
        while len((cut := cut_tree(tree, points, count, whole)).nodes) == count:
            shares = _placed(source, cut.pieces, cut.groups, source.rows)
            won, own = (
                np.bincount(each + 1, minlength=count + 1)[1:]
                for each in (labels_from(shares), cut.labels)
            )
            kept = won / np.maximum(_LEAST_KEPT * own, fewest * cut.is_half)
            if not asked or count == 1 or kept.min() >= 1:
                return cut, shares
            whole.add(cut.parents[int(kept.argmin())])
    raise ValueError(
        f"n_clusters is {count}, but the rows cannot be told apart into so many groups"
    )


def _placed(source: Source, pieces: Ints, groups: Ints, rows: Floats) -> Floats:
    shares, filled = np.full((len(rows), groups.max() + 1), np.nan), ~np.isnan(rows).all(axis=1)
    shares[filled] = group_probabilities(source, pieces, groups, rows[filled])
    return shares
