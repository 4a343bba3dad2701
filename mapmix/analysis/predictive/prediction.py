"""The posterior predictive: densities and clusters of new rows, and of each row left out.

Given a partition, with the weights and the clusters' parameters integrated out,

    p(x | rows, partition) = sum of algorithm 3's weights for x / sum of their prior factors

and the posterior predictive is the mean of that over the draws. Credible bands and missing cells
need the mixture itself, so for them its weights and parameters are drawn as well.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from mapmix.analysis.partitions.draws import evenly_spaced
from mapmix.analysis.partitions.uncertainty import (
    central_interval,
    check_level,
    draws_and_estimate,
    match_cells,
)
from mapmix.analysis.predictive import seating
from mapmix.analysis.predictive.fitted import Fit, as_fit
from mapmix.analysis.predictive.recorded import WorkingPoints, log_sum
from mapmix.arrays import Bools, Floats, Ints, Seed
from mapmix.inference.state.partition import Partition
from mapmix.models.arguments import whole_number
from mapmix.seeds import generator

_BATCH = 20_000  # rows whose densities under every drawn mixture are held at once
_POINTS = 32  # over which a density is averaged, for a row whose cells stand for ranges

# For each of some draws: its number, and log p(x, cluster | the draw) of shape (cluster, row).
# The draw's own clusters come first, and any after them are new.
Terms = Iterator[tuple[int, Floats]]


@dataclass(frozen=True, eq=False)
class PredictiveDensity:
    """The predictive density of each row, and a credible interval for the mixture's density."""

    log_density: Floats
    lower: Floats | None
    upper: Floats | None
    level: float | None

    @property
    def density(self) -> Floats:
        return np.exp(self.log_density)


def predictive_density(
    posterior: Any,
    X: Any,
    *,
    level: float | None = 0.95,
    draws: int | None = None,
    seed: Seed = 0,
) -> PredictiveDensity:
    """The posterior predictive density (or probability, for counts) of each row of X.

    It is in the user's units, with the Jacobian of any scale that ``mm.cluster`` chose.

    Parameters
    ----------
    posterior
        A result of ``mm.cluster`` or ``mm.sample``.
    X
        New rows, matched by column name. NaN cells are integrated out, so a column of NaN gives
        a marginal density.
    level
        The probability within the pointwise band. None skips the band, which is quicker.
    draws
        How many draws to average: by default all for a tiny table, falling to 200 for a large one.
    seed
        For the bands, and for rows with NaN.
    """
    if level is not None:
        check_level(level)
    fit = as_fit(posterior)
    rows = fit.recorded_rows(X)
    log_density, band = np.empty(len(rows)), np.empty((2, len(rows)))
    has_gaps = np.isnan(rows).any(axis=1)
    common_seed = generator(seed).integers(2**63)
    for batch in _batches(has_gaps | (level is not None)):
        rng = np.random.default_rng(common_seed)
        samples = np.array([log_sum(t) for _, t in _drawn_terms(fit, rows[batch], draws, rng)])
        log_density[batch] = log_sum(samples) - np.log(len(samples))
        band[:, batch] = central_interval(np.exp(samples), level or 1)
    for batch in _batches(~has_gaps):
        total, count = np.full(len(batch), -np.inf), 0
        for _, log_terms in _collapsed_terms(fit, rows[batch], draws):
            total, count = np.logaddexp(total, log_sum(log_terms)), count + 1
        log_density[batch] = total - np.log(count)
    lower, upper = (None, None) if level is None else band
    return PredictiveDensity(log_density, lower, upper, level)


def _batches(chosen: Bools) -> list[Ints]:
    rows = np.flatnonzero(chosen)
    return [rows[first : first + _BATCH] for first in range(0, len(rows), _BATCH)]


def cluster_probabilities(
    posterior: Any, X: Any, estimate: Any = None, *, draws: int | None = None, seed: Seed = 0
) -> Floats:
    """Each new row's probability of each cluster of an estimate, and last, of a new cluster.

    The result is (row, K + 1), and each row sums to one. Clusters are matched to the estimate
    as in ``membership``. The other arguments are those of ``predictive_density``.
    """
    fit = as_fit(posterior)
    rows, (pooled, _, labels) = fit.recorded_rows(X), draws_and_estimate(posterior, estimate)
    matches = match_cells(pooled, labels)
    by_draw = np.split(matches, pooled.first_cell[1:-1].astype(np.int64))
    probabilities = np.empty((len(rows), matches.shape[1] + 1))
    has_gaps = np.isnan(rows).any(axis=1)
    if has_gaps.any():
        terms = _drawn_terms(fit, rows[has_gaps], draws, generator(seed), n_points=1)
        probabilities[has_gaps] = _shares(terms, by_draw, int(has_gaps.sum()))
    if not has_gaps.all():
        terms = _collapsed_terms(fit, rows[~has_gaps], draws, n_points=1)
        probabilities[~has_gaps] = _shares(terms, by_draw, int((~has_gaps).sum()))
    return probabilities


def _shares(terms: Terms, matches: list[Floats], n_rows: int) -> Floats:
    """Sum over the draws first and normalise last: a row is itself evidence about the partition."""
    totals = np.zeros((matches[0].shape[1] + 1, n_rows))
    scale = np.full(n_rows, np.finfo(float).min)  # the log of the unit in which totals are held
    for draw, log_terms in terms:
        new_scale, n_seen = np.maximum(scale, log_terms.max(axis=0)), len(matches[draw])
        weights = np.exp(log_terms - new_scale)
        totals *= np.exp(scale - new_scale)
        totals[:-1] += matches[draw].T @ weights[:n_seen]
        totals[-1] += weights[n_seen:].sum(axis=0)
        scale = new_scale
    return np.asarray((totals / totals.sum(axis=0)).T)


def log_likelihood(posterior: Any, *, draws: int | None = None, seed: Seed = 0) -> Floats:
    """log p(row | the other rows and their partition), of shape (chain, stored draw, row).

    This is the pointwise term that PSIS-LOO needs: its reciprocal reweights the posterior to the
    one without the row. For a row with missing cells it is the density of the others under a drawn
    mixture, which does the same; for an empty row it is 0. ``draws`` keeps that many evenly spaced
    draws of each chain.
    """
    fit, rng = as_fit(posterior), generator(seed)
    n_chains, n_stored, n_rows = fit.posterior.labels.shape
    kept = evenly_spaced(n_stored, n_stored if draws is None else whole_number("draws", draws))
    chosen = (n_stored * np.arange(n_chains)[:, None] + kept).ravel()
    values = np.empty((len(chosen), n_rows))
    incomplete = np.flatnonzero(np.isnan(fit.observed).any(axis=1))
    data = fit.posterior.data
    rows = np.where(np.isnan(fit.observed), np.nan, data.values)
    for terms, draw, partition in zip(values, chosen, fit.partitions(chosen), strict=True):
        terms[:] = leave_one_out_terms(partition)
        if len(incomplete):
            terms[incomplete] = log_sum(_mixture_terms(fit, draw, rows[incomplete], rng))
    values += data.log_jacobians
    return data.to_all_rows(values.T, 0.0).T.reshape(n_chains, len(kept), -1)


def leave_one_out_terms(partition: Partition) -> Floats:
    """Each row's Gibbs weights, summed, times V_n(K) / V_{n-1}(K), with K counted without it."""
    labels, prior = partition.clusters.labels, partition.model.partition_prior
    sizes = np.bincount(labels)
    alone, terms = sizes[labels] == 1, log_sum(partition.log_weights().T.copy())
    for rows, n_others in ((alone, len(sizes) - 1), (~alone, len(sizes))):
        if rows.any():
            terms[rows] -= seating.log_total_weight(prior, len(labels) - 1, n_others)
    return terms


def _collapsed_terms(fit: Fit, rows: Floats, draws: int | None, n_points: int = _POINTS) -> Terms:
    working = WorkingPoints.of(fit.posterior.data, rows, n_points)
    chosen = evenly_spaced(fit.n_draws, fit.affordable(draws, at_most=fit.n_draws))
    for draw, partition in zip(chosen, fit.partitions(chosen, working.points), strict=True):
        total = seating.log_total_weight(fit.prior(draw), fit.n_rows, partition.n_clusters)
        yield (
            draw,
            working.averaged(np.subtract(partition.log_weights(fit.n_rows).T, total, order="C")),
        )


def _drawn_terms(
    fit: Fit, rows: Floats, draws: int | None, rng: np.random.Generator, n_points: int = _POINTS
) -> Terms:
    working = WorkingPoints.of(fit.posterior.data, rows, n_points)
    for draw in fit.spread(fit.affordable(draws, at_most=500)):
        yield draw, working.averaged(_mixture_terms(fit, draw, working.points, rng))


def _mixture_terms(fit: Fit, draw: int, rows: Floats, rng: np.random.Generator) -> Floats:
    weights = seating.draw_weights(fit.prior(draw), np.bincount(fit.labels(draw)), rng)
    log_densities = fit.densities(draw, len(weights), rng).log_density(rows)
    with np.errstate(divide="ignore"):
        return np.asarray(np.add(log_densities.T, np.log(weights)[:, None], order="C"))
