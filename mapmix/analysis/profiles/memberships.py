"""Draws of every row's group, through which the doubt about membership reaches a profile."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.special import softmax

from mapmix.analysis.groups.result import groups_behind
from mapmix.analysis.predictive.fitted import Fit, as_fit
from mapmix.analysis.profiles.variables import MOST_LEVELS, Variable
from mapmix.arrays import Bools, Floats, Ints
from mapmix.data.labels import NO_CLUSTER
from mapmix.data.prepared import PreparedTable
from mapmix.inference.em.result import BlockMixtureFit
from mapmix.inference.mcmc.posterior import HoldsPosterior

_BURN_IN = 20  # sweeps; each removes most of what is left of the attenuation
_SETTLING = 4  # sweeps, on passing to the next draw
_DRAWS_HEEDED, _CELLS_HELD = 40, 10_000_000
_LEAST_CHANCE = 1e-12
_ROWS_A_BIN = 10  # in an average group


def probabilities_of(result: Any) -> Floats:
    """(row, group) for the fitted rows; NaN for one that was left out."""
    if isinstance(result, HoldsPosterior):
        return result.probabilities
    if not isinstance(result, BlockMixtureFit):
        raise ValueError(
            "this needs each row's probabilities, so pass a result of mm.cluster, mm.find_groups "
            f"or mm.fit_block_mixture, or a fitted estimator, not {type(result).__name__}"
        )
    if np.isnan(result.data.observed).all():
        raise ValueError("this fit was saved without its rows, so fit again to describe them")
    return result.predict_proba(result.data.given)


def row_weights(data: PreparedTable) -> Floats:
    """(given row,): how much each counts. Survey weights have a mean of 1."""
    return np.ones(len(data.used)) if data.row_weights is None else data.row_weights


@dataclass(frozen=True, eq=False)
class Memberships:
    """The ``rows`` that have a group, and their probabilities if the groups are distinct."""

    rows: Ints
    labels: Ints
    certainty: Floats  # each one's probability of its own group, as reported
    probabilities: Floats
    weights: Floats
    data: PreparedTable
    fit: Fit | None

    @classmethod
    def of(cls, result: Any) -> Self:
        probabilities, weights = probabilities_of(result), row_weights(result.data)
        rows = np.flatnonzero((result.labels != NO_CLUSTER) & (weights > 0))
        probabilities, labels = probabilities[rows], result.labels[rows]
        certainty = probabilities[np.arange(len(rows)), labels]
        if groups := groups_behind(result):  # Undo the sharing by draws that have them as one.
            probabilities = np.clip(probabilities @ np.linalg.pinv(groups.blending), 0, 1)
        fit = as_fit(result) if isinstance(result, HoldsPosterior) and result.posterior else None
        return cls(rows, labels, certainty, probabilities, weights[rows], result.data, fit)

    @property
    def n_groups(self) -> int:
        return int(self.probabilities.shape[1])

    def among(self, kept: Bools) -> Self:
        by_row = ("rows", "labels", "certainty", "probabilities", "weights")
        return replace(self, **{name: getattr(self, name)[kept] for name in by_row})

    def draws(self, count: int, rng: np.random.Generator) -> Iterator[Ints]:
        """Rows move between groups together, as they do in the posterior's own draws.

        A drawn cluster goes to the group that has most of its rows. If it also holds most of some
        other group, its rows are dealt between those by their probabilities. EM has no draws, so
        each row is dealt on its own.
        """
        if self.fit is None:
            yield from (_dealt(self.probabilities, rng) for _ in range(count))
            return
        for draw in self.fit.spread(count):
            clusters, allowed = self._groups_of_clusters(draw)
            yield _dealt(allowed[clusters] * (self.probabilities + _LEAST_CHANCE), rng)

    def _groups_of_clusters(self, draw: int) -> tuple[Ints, Bools]:
        """Each row's cluster, counted from 1; and the groups that each cluster's rows may join."""
        assert self.fit is not None
        labels = self.fit.labels(draw)
        clusters = 1 + self.data.to_all_rows(labels, NO_CLUSTER)[self.rows]
        shared = np.zeros((labels.max() + 2, self.n_groups))
        np.add.at(shared, (clusters, self.labels), 1)
        allowed = (shared == shared.max(axis=1, keepdims=True)) | (shared == shared.max(axis=0))
        allowed[0] = True  # rows that the chains did not see
        return clusters, allowed

    @cached_property
    def _probabilities_by_draw(self) -> list[Floats]:
        """(row, group) under each of a few draws, which differ on where the groups' edges lie."""
        if self.fit is None or self.data.constraints:
            return [self.probabilities]
        count = int(np.clip(_CELLS_HELD // self.probabilities.size, 1, _DRAWS_HEEDED))
        found, draws, chances = [], self.fit.spread(count), self.probabilities + _LEAST_CHANCE
        for draw, partition in zip(draws, self.fit.partitions(draws), strict=True):
            shares = softmax(partition.log_weights()[:, :-1], axis=1)
            shares = self.data.to_all_rows(shares)[self.rows]
            allowed = self._groups_of_clusters(draw)[1][1:]
            own = chances * (shares / (chances @ allowed.T) @ allowed)
            found.append(np.where(np.isnan(own), chances, own + _LEAST_CHANCE))
        return found

    def draws_given(self, other: Variable, count: int, rng: np.random.Generator) -> Iterator[Ints]:
        """Draws that heed a column which the fit did not see.

        Draws blind to it would mix the groups' values, and understate their differences. So it gets
        a histogram q in each group, and a Gibbs sampler alternates between q and

            P(group | row, its value) = P(group | row) q[group, value], up to a constant

        It passes through several draws' P(group | row), since one would fix the groups' edges.
        """
        seen, bins = other.codes >= 0, other.codes
        if not other.is_category:
            n_bins = np.clip(seen.sum() // (_ROWS_A_BIN * self.n_groups), 2, MOST_LEVELS)
            middles = (other.counts.cumsum() - other.counts / 2) / seen.sum()
            bins = (n_bins * middles).astype(np.int64)[other.codes]
        labels, weights = self.labels, self.weights[seen] / self.weights[seen].mean()
        by_draw, width = self._probabilities_by_draw, self.n_groups
        cells, n_bins = bins[seen] * width, bins.max() + 1
        runs = np.array_split(np.arange(count), min(len(by_draw), count))
        for turn, (probabilities, run) in enumerate(zip(by_draw, runs, strict=False)):
            for sweep in range(-(_SETTLING if turn else _BURN_IN), len(run)):
                counts = np.bincount(cells + labels[seen], weights, n_bins * width)
                # One row's worth of prior, since more would draw the groups' histograms together.
                q = rng.gamma(counts.reshape(n_bins, width) + 1 / n_bins) + _LEAST_CHANCE
                likelihood = np.where(seen[:, None], (q / q.sum(axis=0))[bins], 1.0)
                labels = _dealt(probabilities * likelihood, rng)
                if sweep >= 0:
                    yield labels

    def bootstrap_weights(self, rng: np.random.Generator) -> Floats:
        """Rubin's Bayesian bootstrap. Rows that must share a cluster are resampled as one."""
        if self.data.ids is None and (self.weights % 1 == 0).all() and self.weights.max() > 1:
            return rng.gamma(self.weights)  # counts, whose copies are resampled one by one
        if self.data.ids is None:
            return self.weights * rng.exponential(size=len(self.rows))
        units = np.unique(self.data.ids, return_inverse=True)[1]
        shared = rng.exponential(size=units.max() + 1)[units]
        return np.asarray(self.weights * self.data.to_all_rows(shared, 1.0)[self.rows])


def _dealt(weights: Floats, rng: np.random.Generator) -> Ints:
    """A column for each row, in proportion to its weights."""
    edges = weights.cumsum(axis=1)
    return np.asarray((edges[:, :-1] < rng.random((len(edges), 1)) * edges[:, -1:]).sum(axis=1))
