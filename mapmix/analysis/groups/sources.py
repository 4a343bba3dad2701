"""The little that grouping needs from a fit, whether it was sampled or found by EM."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp

from mapmix.analysis.groups.subjects import posterior_of_subjects
from mapmix.analysis.partitions.draws import evenly_spaced
from mapmix.analysis.predictive.fitted import as_fit
from mapmix.analysis.predictive.prediction import leave_one_out_terms
from mapmix.arrays import Floats, Ints
from mapmix.data.constraints import Constraints
from mapmix.inference.em.result import BlockMixtureFit
from mapmix.inference.mcmc.posterior import Posterior
from mapmix.inference.state.clusters import UNASSIGNED
from mapmix.inference.state.partition import Partition
from mapmix.models.algebra import cluster_rows
from mapmix.models.families.gaussian.gaussians import Gaussians
from mapmix.models.mixture import Mixture

# Draws in all: as many as keep each kind of work within its budget.
_FEWEST_DRAWS, _MOST_DRAWS = 24, 200
_LABELS_READ, _CLUSTER_PAIRS, _ROWS_WEIGHED = 5_000_000, 4_000_000, 5_000_000
_DENSITY_DRAWS = 16


class Sample(NamedTuple):
    """Some draws of the partition, and how well they explain each row."""

    labels: NDArray[Any]  # (draw, row)
    log_density: Floats  # (draw, row), for a few of those draws
    scored: Ints  # their positions


@dataclass(frozen=True, eq=False)
class SampledClusters:
    posterior: Posterior

    @cached_property
    def features(self) -> Floats:
        return self.posterior.model.component.features(self.posterior.data.values)

    @property
    def rows(self) -> Floats:
        """The modelled rows, with their missing cells empty again."""
        data = self.posterior.data
        return data.working(data.observed)

    def halves(self) -> list[Sample]:
        """The even and the odd chains; or the two halves of the only one."""
        n_chains, n_stored, n_rows = self.posterior.labels.shape
        draws = np.arange(n_chains * n_stored).reshape(n_chains, n_stored)
        halves = [draws[::2], draws[1::2]] if n_chains > 1 else np.array_split(draws[0], 2)
        affordable = min(_LABELS_READ // n_rows, _CLUSTER_PAIRS // self._most_clusters**2)
        count = int(np.clip(affordable, _FEWEST_DRAWS, _MOST_DRAWS)) // 2
        chosen = (half.ravel()[evenly_spaced(half.size, count)] for half in halves if half.size)
        return [self._sample(each) for each in chosen]

    def cluster_terms(self, rows: Floats) -> Iterator[tuple[Ints, Floats]]:
        """For some draws: the labels, and log p(row, cluster) for each of these rows."""
        fit = as_fit(self.posterior)
        affordable = _ROWS_WEIGHED // (fit.n_rows * self._most_clusters)
        count = int(np.clip(affordable, _FEWEST_DRAWS, _MOST_DRAWS))
        for draw in evenly_spaced(fit.n_draws, count):
            state, labels = fit.state(draw), fit.labels(draw)
            yield labels, _log_terms(state.X, state.model, labels, rows, int(draw))

    def piece_terms(self, pieces: Ints, rows: Floats) -> Floats:
        """log p(row | piece), up to a constant, with each piece taken as one cluster."""
        inside = pieces >= 0
        X, pieces = self.posterior.data.values[inside], pieces[inside]
        # The default prior allows any number of clusters, and weighs each by its size.
        model = Mixture(self.posterior.model.component)
        return _log_terms(X, model, pieces, rows, 0) - np.log(np.bincount(pieces))

    @property
    def _most_clusters(self) -> int:
        return int(self.posterior.n_clusters.max())

    def _sample(self, draws: Ints) -> Sample:
        fit, scored = as_fit(self.posterior), evenly_spaced(len(draws), _DENSITY_DRAWS // 2)
        densities = [leave_one_out_terms(each) for each in fit.partitions(draws[scored])]
        labels = self.posterior.labels[*divmod(draws, self.posterior.labels.shape[1])]
        return Sample(labels, np.array(densities), scored)


@dataclass(frozen=True, eq=False)
class SampledSubjects:
    """Where rows belong together, each fitted row stands for its subject's summary."""

    subjects: SampledClusters
    units: Constraints

    @property
    def features(self) -> Floats:
        return self.units.of_rows(self.subjects.features)

    @property
    def rows(self) -> Floats:
        return self.units.of_rows(self.subjects.rows)

    def cluster_terms(self, rows: Floats) -> Iterator[tuple[Ints, Floats]]:
        for labels, terms in self.subjects.cluster_terms(rows):
            yield self.units.of_rows(labels), terms

    def piece_terms(self, pieces: Ints, rows: Floats) -> Floats:
        return self.subjects.piece_terms(self.units.of_units(pieces), rows)


def _log_terms(X: Floats, model: Mixture, labels: Ints, rows: Floats, seed: int) -> Floats:
    """Cells that are missing can be integrated out only once parameters have been drawn."""
    sizes, complete = np.bincount(labels), ~np.isnan(rows).any(axis=1)
    if complete.all():
        seats = np.append(labels, np.full(len(rows), UNASSIGNED))
        return Partition(np.vstack([X, rows]), model, seats, len(X) + 1).log_weights(len(X))[:, :-1]
    terms = np.empty((len(rows), len(sizes)))
    if complete.any():
        terms[complete] = _log_terms(X, model, labels, rows[complete], seed)
    drawn = model.component.draw_parameters(X, labels, len(sizes), np.random.default_rng(seed))
    terms[~complete] = drawn.log_density(rows[~complete]) + np.log(sizes)
    return terms


@dataclass(frozen=True, eq=False)
class FittedClusters:
    """With the parameters held at EM's, a draw takes each row's label from its probabilities."""

    fit: BlockMixtureFit

    @property
    def rows(self) -> Floats:
        return self.fit.data.values

    @cached_property
    def _evaluated(self) -> tuple[Floats, Floats]:
        return self.fit.model.evaluate(self.rows)

    @cached_property
    def features(self) -> Floats:
        return np.where(np.isnan(self.rows), self._evaluated[0] @ self.fit.model.means, self.rows)

    def halves(self) -> list[Sample]:
        """There are no chains to compare, so one sample serves."""
        (shares, log_density), rng = self._evaluated, np.random.default_rng(0)
        count = int(np.clip(_LABELS_READ // len(shares), _FEWEST_DRAWS, _MOST_DRAWS))
        edges = shares.cumsum(axis=1)[:, :-1]
        labels = [(rng.random((len(edges), 1)) > edges).sum(axis=1) for _ in range(count)]
        return [Sample(np.array(labels), log_density[None], np.zeros(1, np.int64))]

    def cluster_terms(self, rows: Floats) -> Iterator[tuple[Ints, Floats]]:
        with np.errstate(divide="ignore"):
            terms = np.log(self.fit.model.evaluate(rows)[0])
        yield self._evaluated[0].argmax(axis=1), terms

    def piece_terms(self, pieces: Ints, rows: Floats) -> Floats:
        """Each piece is a Gaussian, steadied by as many typical rows as it has columns."""
        inside, model = pieces >= 0, self.fit.model
        typical, d = np.tensordot(model.weights, model.covariances, 1), model.means.shape[1]
        members = cluster_rows(self.features[inside], pieces[inside])
        means = np.array([own.mean(axis=0) for own in members])
        covariances = [
            ((own - mean).T @ (own - mean) + d * typical) / (len(own) + d)
            for own, mean in zip(members, means, strict=True)
        ]
        with np.errstate(over="ignore", invalid="ignore"):  # a row too far out to square
            return Gaussians(means, np.linalg.cholesky(covariances)).log_density(rows)


Source = SampledClusters | SampledSubjects | FittedClusters


def source_for(fit: Posterior | BlockMixtureFit, for_new_rows: bool = False) -> Source:
    if isinstance(fit, Posterior) and fit.data.ids is not None and not for_new_rows:
        return SampledSubjects(SampledClusters(posterior_of_subjects(fit)), fit.data.constraints)
    return SampledClusters(fit) if isinstance(fit, Posterior) else FittedClusters(fit)


def pooled(samples: list[Sample]) -> tuple[NDArray[Any], Floats, Ints]:
    """All the draws, each row's mean log density, and blocks from which to make pieces.

    The blocks are what two draws agree on: that which explains the rows best in each half.
    """
    densities = np.vstack([each.log_density for each in samples])
    scored = np.vstack([each.labels[each.scored] for each in samples])
    fits, middle = densities.mean(axis=1), len(scored) // 2
    first = scored[fits[: middle or 1].argmax()].astype(np.int64)
    second = scored[middle + fits[middle:].argmax()]
    blocks = first * (int(second.max()) + 1) + second
    labels = np.vstack([each.labels for each in samples])
    return labels, logsumexp(densities, axis=0, b=1 / len(densities)), blocks
