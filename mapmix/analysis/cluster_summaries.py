"""The size, mean and covariance of each cluster of an estimate, with credible intervals.

In each draw, a cluster of the estimate is the mixture of the draw's clusters that stand for it
(see ``membership``), with parameters drawn from their posterior. The intervals therefore cover the
doubt about which rows belong, as well as that about the parameters.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mapmix.analysis.draws import as_draws
from mapmix.analysis.fitted import Fit, as_fit
from mapmix.analysis.uncertainty import central_interval, check_level, chosen_estimate, match_cells
from mapmix.arrays import Bools, Floats, Ints, Seed
from mapmix.models.component import Densities

_MOST_ENTRIES = 30_000_000  # of the drawn covariances, which sets the draws for wide tables


@dataclass(frozen=True, eq=False)
class Interval:
    """A posterior mean, and the ends of a central credible interval."""

    mean: Floats
    lower: Floats
    upper: Floats

    @classmethod
    def of(cls, samples: Floats, level: float) -> "Interval":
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
    mean: Interval  # (cluster, column)
    covariance: Interval  # (cluster, column, column)

    def to_frame(self) -> pd.DataFrame:
        """A line for each number, indexed by cluster, quantity, column and other column."""
        d, names = len(self.columns), self.columns
        i, j = np.triu_indices(d)
        keys = [("size", "", ""), *(("mean", name, "") for name in names)]
        keys += [("covariance", names[a], names[b]) for a, b in zip(i, j, strict=True)]
        index = [(cluster, *key) for cluster in self.clusters for key in keys]
        parts = {}
        for part in ("mean", "lower", "upper"):
            size, mean, cov = (getattr(x, part) for x in (self.size, self.mean, self.covariance))
            parts[part] = np.column_stack([size, mean, cov[:, i, j]]).ravel()
        levels = ["cluster", "quantity", "column", "other"]
        return pd.DataFrame(parts, pd.MultiIndex.from_tuples(index, names=levels))

    def _overview(self) -> pd.DataFrame:
        cells = [self.n_rows, [f"{share:.2f}" for share in self.presence], _texts(self.size, ())]
        cells += [_texts(self.mean, (j,)) for j in range(len(self.columns))]
        titles = ["rows", "presence", "size", *(f"mean of {name}" for name in self.columns)]
        index = pd.Index(self.clusters, name="cluster")
        return pd.DataFrame(zip(*cells, strict=True), index, titles)

    def __repr__(self) -> str:
        table = self._overview().to_string(line_width=100, max_cols=20)
        return f"Posterior means, with {100 * self.level:g}% credible intervals\n{table}"

    def _repr_html_(self) -> str:
        table = self._overview().to_html(max_cols=20, border=0)
        return f"<p>Posterior means, with {100 * self.level:g}% credible intervals</p>{table}"


def _texts(interval: Interval, entry: tuple[int, ...]) -> list[str]:
    """Each cluster's interval, to the digits that its width supports."""
    texts = []
    for cluster in range(len(interval.mean)):
        mean, low, high = (
            x[cluster, *entry] for x in (interval.mean, interval.lower, interval.upper)
        )
        digits = max(0, 1 - int(np.floor(np.log10(high - low)))) if 0 < high - low < np.inf else 0
        form = ".0f" if entry == () else f".{digits}f" if digits < 8 else ".6g"
        texts.append(f"{mean:{form}} ({low:{form}}, {high:{form}})")
    return texts


def cluster_summary(
    posterior: Any,
    estimate: Any = None,
    *,
    level: float = 0.95,
    draws: int | None = None,
    seed: Seed = 0,
) -> ClusterSummary:
    """Describe the clusters of an estimate (by default VI's) under a result of ``mm.sample``.

    In a draw where nothing stands for a cluster, its size is 0 and its parameters are drawn given
    its rows in the estimate. ``draws`` defaults to 500, or fewer for a very large table.
    """
    check_level(level)
    fit, pooled, rng = as_fit(posterior), as_draws(posterior), np.random.default_rng(seed)
    names, labels = chosen_estimate(pooled, estimate)
    cell_rows = match_cells(pooled, labels) * pooled.cell_sizes[:, None]
    sizes = pooled.sum_by_draw(cell_rows)
    k, d = len(names), len(fit.columns)
    chosen = fit.spread(fit.affordable(draws, int(np.clip(_MOST_ENTRIES // (k * d * d), 40, 500))))
    means, covariances = np.empty((len(chosen), k, d)), np.empty((len(chosen), k, d, d))
    for mean, covariance, draw in zip(means, covariances, chosen, strict=True):
        rows = cell_rows[pooled.first_cell[draw] : pooled.first_cell[draw + 1]]
        densities = fit.model.component.draw_parameters(fit.X, fit.partition(draw), len(rows), rng)
        present = sizes[draw] > 0
        shares = rows[:, present] / sizes[draw, present]
        mean[present], covariance[present] = _mixture_moments(shares, densities)
        if not present.all():
            own = _given_own_rows(fit, labels, ~present, rng)
            mean[~present], covariance[~present] = own.means, own.covariances
    intervals = (Interval.of(samples, level) for samples in (sizes, means, covariances))
    counts, presence = np.bincount(labels), (sizes > 0).mean(axis=0)
    return ClusterSummary(tuple(names.tolist()), fit.columns, level, counts, presence, *intervals)


def _mixture_moments(shares: Floats, densities: Densities) -> tuple[Floats, Floats]:
    """The mean and covariance of each mixture, whose weights are a column of ``shares``."""
    means = shares.T @ densities.means
    offsets = densities.means - means[:, None]
    between = (shares.T[:, :, None] * offsets).mT @ offsets
    return means, np.tensordot(shares.T, densities.covariances, axes=1) + between


def _given_own_rows(fit: Fit, labels: Ints, wanted: Bools, rng: np.random.Generator) -> Densities:
    rows, numbers = wanted[labels], np.cumsum(wanted) - 1
    component = fit.model.component
    return component.draw_parameters(fit.X[rows], numbers[labels[rows]], int(wanted.sum()), rng)
