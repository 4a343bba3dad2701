"""The size, mean and covariance of each cluster of an estimate, with credible intervals.

In each draw, a cluster of the estimate is the mixture of the draw's clusters that stand for it
(see ``membership``), with parameters drawn from their posterior. The intervals therefore cover the
doubt about which rows belong, as well as that about the parameters.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mapmix.analysis.partitions.uncertainty import (
    central_interval,
    check_level,
    draws_and_estimate,
    match_cells,
)
from mapmix.analysis.predictive.fitted import Fit, as_fit
from mapmix.analysis.predictive.recorded import ResampledClusters
from mapmix.arrays import Bools, Floats, Ints, Seed
from mapmix.data.levels import level_values
from mapmix.data.prepared import PreparedTable
from mapmix.data.table import Table
from mapmix.inference.mcmc.latent import Latent
from mapmix.models.component import Densities
from mapmix.models.families.gaussian.regression import Lines, Regression
from mapmix.seeds import generator

_MOST_DRAWS = 500
_MOST_ENTRIES = 30_000_000  # of the drawn covariances, which sets the draws for wide tables


@dataclass(frozen=True, eq=False)
class Interval:
    """A posterior mean, and the ends of a central credible interval."""

    mean: Floats
    lower: Floats
    upper: Floats

    @classmethod
    def of(cls, samples: Floats, level: float) -> Interval:
        return cls(samples.mean(axis=0), *central_interval(samples, level))


@dataclass(frozen=True, eq=False, repr=False)
class ClusterSummary:
    """Arrays that start with an axis of clusters, in the units of the data."""

    clusters: tuple[Any, ...]
    columns: tuple[str, ...]
    level: float
    n_rows: Ints  # in the estimate
    presence: Floats  # the share of draws in which some cluster stands for this one
    size: Interval  # (cluster,)
    mean: Interval  # (cluster, column); NaN for a column of categories
    covariance: Interval  # (cluster, column, column); likewise
    levels: tuple[tuple[str, Any], ...]  # (column, level), for the columns of categories
    share: Interval  # (cluster, level): its probability
    terms: tuple[str, ...] = ()  # of a regression: the intercept, each covariate, the residual sd
    coefficient: Interval | None = None  # (cluster, term)

    def coefficients(self) -> pd.DataFrame:
        """A regression's, by cluster and term."""
        if self.coefficient is None:
            raise ValueError("only a fit of mm.Regression has coefficients")
        return coefficient_frame(self.clusters, self.terms, self.coefficient)

    def to_frame(self) -> pd.DataFrame:
        """A line for each number, by cluster, quantity, column, and other column or level."""
        names, categorical = self.columns, {column for column, _ in self.levels}
        numeric = np.flatnonzero([name not in categorical for name in names])
        i, j = (numeric[each] for each in np.triu_indices(len(numeric)))
        keys = [("size", "", ""), *(("mean", names[a], "") for a in numeric)]
        keys += [("covariance", names[a], names[b]) for a, b in zip(i, j, strict=True)]
        keys += [("share", column, str(level)) for column, level in self.levels]
        keys += [("coefficient", term, "") for term in self.terms]
        index = [(cluster, *key) for cluster in self.clusters for key in keys]
        parts = {}
        for part in ("mean", "lower", "upper"):
            intervals = (self.size, self.mean, self.covariance, self.share)
            size, mean, cov, share = (getattr(interval, part) for interval in intervals)
            lines = [getattr(self.coefficient, part)] if self.terms else []
            numbers = [size, mean[:, numeric], cov[:, i, j], share, *lines]
            parts[part] = np.column_stack(numbers).ravel()
        levels = ["cluster", "quantity", "column", "other"]
        return pd.DataFrame(parts, pd.MultiIndex.from_tuples(index, names=levels))

    def _overview(self) -> pd.DataFrame:
        titles, clusters = ["rows", "presence", "size"], range(len(self.clusters))
        cells: list[Any] = [self.n_rows, [f"{share:.2f}" for share in self.presence]]
        cells.append([_text(self.size, k, form=".0f") for k in clusters])
        if self.coefficient is not None:
            titles += self.terms
            cells += [
                [_text(self.coefficient, k, j) for k in clusters] for j in range(len(self.terms))
            ]
        for j, name in enumerate(() if self.terms else self.columns):
            own = np.flatnonzero([column == name for column, _ in self.levels])
            titles.append(f"commonest {name}" if len(own) else f"mean of {name}")
            if len(own):
                tops = enumerate(own[self.share.mean[:, own].argmax(axis=1)])
                shown = [(self.levels[t][1], _text(self.share, k, t, form=".2f")) for k, t in tops]
                cells.append([f"{level}: {share}" for level, share in shown])
            else:
                cells.append([_text(self.mean, k, j) for k in clusters])
        index = pd.Index(self.clusters, name="cluster")
        return pd.DataFrame(zip(*cells, strict=True), index, titles)

    def __repr__(self) -> str:
        table = self._overview().to_string(line_width=100, max_cols=20)
        return f"Posterior means, with {100 * self.level:g}% credible intervals\n{table}"

    def _repr_html_(self) -> str:
        table = self._overview().to_html(max_cols=20, border=0)
        return f"<p>Posterior means, with {100 * self.level:g}% credible intervals</p>{table}"


def _text(interval: Interval, *entry: int, form: str = "") -> str:
    """One entry, by default to the digits that its width supports."""
    mean, low, high = (x[entry] for x in (interval.mean, interval.lower, interval.upper))
    digits = 1 - np.floor(np.log10(high - low)) if high > low else np.inf
    form = form or (f".{max(0, digits):.0f}f" if -8 < digits < 8 else ".6g")
    return f"{mean:{form}} ({low:{form}}, {high:{form}})"


def cluster_summary(
    posterior: Any,
    estimate: Any = None,
    *,
    level: float = 0.95,
    draws: int | None = None,
    seed: Seed = 0,
) -> ClusterSummary:
    """Describe the clusters of an estimate (by default the result's own, or else VI's).

    In a draw where nothing stands for a cluster, its size is 0 and its parameters are drawn given
    its rows in the estimate. ``draws`` defaults to 500, or fewer for a very large table.
    """
    check_level(level)
    fit, matched = as_fit(posterior), _Matched.of(posterior, estimate)
    names, labels, sizes = matched.names, matched.labels, matched.sizes
    (levels, probes), k, d = _level_rows(fit.posterior.data), len(names), len(fit.columns)
    most = int(np.clip(_MOST_ENTRIES // (k * (d * d + len(levels))), 40, _MOST_DRAWS))
    chosen = fit.spread(fit.affordable(draws, most))
    samples = [np.empty((len(chosen), k, *shape)) for shape in ((d,), (d, d), (len(levels),))]
    for position, clusters, weights, densities in matched.drawn(fit, chosen, generator(seed)):
        for sample, value in zip(samples, _moments(weights, densities, probes), strict=True):
            sample[position, clusters] = value
    coded = [j for j, own in enumerate(fit.posterior.data.levels) if own]  # codes have no moments
    samples[0][..., coded] = samples[1][..., coded] = samples[1][..., coded, :] = np.nan
    size, mean, covariance, share = (Interval.of(each, level) for each in (sizes, *samples))
    counts, presence = np.bincount(labels), (sizes > 0).mean(axis=0)
    heading = tuple(names.tolist()), fit.columns, level
    summary = ClusterSummary(*heading, counts, presence, size, mean, covariance, levels, share)
    if not isinstance(fit.posterior.model.component, Regression):
        return summary
    _, terms, coefficient = line_summary(posterior, estimate, level, draws, seed)
    return replace(summary, terms=terms, coefficient=coefficient)


def line_summary(
    posterior: Any, estimate: Any, level: float, draws: int | None, seed: Seed
) -> tuple[tuple[Any, ...], tuple[str, ...], Interval]:
    """A regression's clusters, its terms, and their coefficients."""
    fit, matched = as_fit(posterior), _Matched.of(posterior, estimate)
    chosen = fit.spread(fit.affordable(draws, _MOST_DRAWS))
    lines = np.empty((len(chosen), len(matched.names), len(fit.columns) + 1))
    for position, clusters, weights, drawn in matched.drawn(fit, chosen, generator(seed)):
        assert isinstance(drawn, Lines)
        # That of most rows, since a stray's line is wild.
        own = np.column_stack([drawn.coefficients, drawn.deviations])[weights.argmax(axis=0)]
        lines[position, clusters], at = own, drawn.position
    terms = "intercept", *fit.columns[:at], *fit.columns[at + 1 :], "residual sd"
    return tuple(matched.names.tolist()), terms, Interval.of(lines, level)


def coefficient_frame(
    clusters: tuple[Any, ...], terms: tuple[str, ...], coefficient: Interval
) -> pd.DataFrame:
    index = pd.MultiIndex.from_product([clusters, terms], names=["cluster", "term"])
    return pd.DataFrame({part: x.ravel() for part, x in vars(coefficient).items()}, index)


class _Matched(NamedTuple):
    """An estimate's clusters, and the rows that each draw's clusters give them."""

    names: Any
    labels: Ints
    cell_rows: Floats  # (cluster of any draw, cluster of the estimate)
    first_cell: Any  # (draw,)
    sizes: Floats  # (draw, cluster of the estimate)

    @classmethod
    def of(cls, posterior: Any, estimate: Any) -> _Matched:
        pooled, names, labels = draws_and_estimate(posterior, estimate)
        cell_rows = match_cells(pooled, labels) * pooled.cell_sizes[:, None]
        return cls(names, labels, cell_rows, pooled.first_cell, pooled.sum_by_draw(cell_rows))

    def drawn(
        self, fit: Fit, chosen: Ints, rng: np.random.Generator
    ) -> Iterator[tuple[int, Bools, Floats, Densities | ResampledClusters]]:
        """A place in ``chosen``, some of the clusters, and the mixtures that stand for them."""
        data = fit.posterior.data
        for position, draw in enumerate(chosen):
            rows = self.cell_rows[slice(*self.first_cell[draw : draw + 2])]
            state, present = fit.state(draw), self.sizes[draw] > 0
            weights = rows[:, present] / self.sizes[draw, present]
            yield position, present, weights, _clusters(data, state, fit.labels(draw), rng)
            if not present.all():
                weights = np.eye(len(present))[:, ~present]
                yield position, ~present, weights, _clusters(data, state, self.labels, rng)


def _level_rows(table: Table) -> tuple[tuple[tuple[str, Any], ...], Floats]:
    """Each level of each column of categories, and a row that has that cell alone."""
    names, rows = [], [np.empty((0, len(table.columns)))]
    for j, levels in enumerate(table.levels):
        names += [(table.columns[j], level) for level in levels]
        rows.append(np.full((len(levels), len(table.columns)), np.nan))
        rows[-1][:, j] = level_values(levels)
    return tuple(names), np.vstack(rows)


def _moments(
    weights: Floats, densities: Densities | ResampledClusters, probes: Floats
) -> tuple[Floats, ...]:
    """Each mixture's mean, covariance and density at the probes; ``weights`` has a column each."""
    means = weights.T @ densities.means
    offsets = densities.means - means[:, None]
    between = (weights.T[:, :, None] * offsets).mT @ offsets
    within = np.tensordot(weights.T, densities.covariances, axes=1)
    heights = np.exp(densities.log_density(probes)) if len(probes) else np.empty((0, len(weights)))
    return means, within + between, (heights @ weights).T


def _clusters(
    data: PreparedTable, state: Latent, labels: Ints, rng: np.random.Generator
) -> Densities | ResampledClusters:
    if data.rescaling is None:
        return state.model.component.draw_parameters(state.X, labels, int(labels.max()) + 1, rng)
    gaps = np.isnan(data.observed)
    rows = (
        np.where(gaps, data.rescaling.recorded(state.X), data.observed)
        if gaps.any()
        else data.observed
    )
    return ResampledClusters.of(rows, labels, rng)
