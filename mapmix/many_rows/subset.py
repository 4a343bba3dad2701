"""A subset of the rows that keeps rare groups, and how many rows each of its own stands for.

A simple random sample of 10,000 has ten rows of a group of 0.1%, which pass for strays. So:

1. A pilot fit to that sample gives the density of the bulk: its clusters, without the small ones.
2. Every row is scored. If a share q of the rows have a lower density, its chance of being drawn is
   multiplied by sqrt(1/4 / q), where that is above 1. This is smooth, and too gentle to make a peak
   in a tail, so the enriched sample has the groups that the table has, with the rare ones larger.
3. A short run finds those groups. The rare ones keep enough of their extra rows to be modelled.
   Outliers and other extra rows go, so that every group has its own shape again.

With no rare group, the subset is the simple random sample.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from mapmix.analysis.groups.result import find_groups
from mapmix.analysis.predictive.fitted import as_fit
from mapmix.arrays import Bools, Floats, Ints
from mapmix.data.chunks import Chunks, joined, keys, n_rows_of, rows_at
from mapmix.data.labels import NO_CLUSTER
from mapmix.data.prepared import PreparedTable
from mapmix.data.reading import Cells, as_frame
from mapmix.data.table import CellError
from mapmix.data.treatments.choosing import MOST_CATEGORIES
from mapmix.inference.mcmc.posterior import Posterior
from mapmix.inference.mcmc.sampling import ChainsDisagreeWarning, sample
from mapmix.models.component import Densities
from mapmix.models.mixture import Mixture

RARE = 0.015  # of the rows: three times the share below which a sparse piece counts as strays
_ENRICHED = 0.25  # the share of the rows, lowest density first, whose chances are raised
_LEAST_BULK = 0.8  # of the rows, however small the clusters
_SHORT_RUN: dict[str, Any] = {"draws": 20, "tune": 40, "progress": False}

Prepare = Callable[[Any], tuple[PreparedTable, Mixture]]


class Drawn(NamedTuple):
    """Rows of the table. Each was drawn because its key fell below its chance."""

    rows: Any
    positions: Ints
    keys: Floats
    chances: Floats

    def among(self, kept: Any) -> Drawn:
        return Drawn(rows_at(self.rows, kept), *(each[kept] for each in self[1:]))

    @classmethod
    def together(cls, some: list[Drawn]) -> Drawn:
        """In the table's order. A row that is in several is taken from the first."""
        drawn = cls(*map(joined, map(list, zip(*some, strict=True))))
        return drawn.among(np.unique(drawn.positions, return_index=True)[1])

    def fitted(self, fit: Callable[[Any], Any]) -> Any:
        try:
            return fit(self.rows)
        except CellError as error:  # by the user's own row number
            row = self.positions[error.row]
            raise CellError(row, error.column, error.value, error.reason) from None


def draw(rows: Any, first: int, seed: int, chance: Callable[[Any], Floats] | float) -> Drawn:
    own = keys(seed, first, n_rows_of(rows))
    chances = np.minimum(chance(rows) if callable(chance) else np.full(len(own), chance), 1.0)
    return Drawn(rows, first + np.arange(len(own)), own, chances).among(own < chances)


def chances_by_group(sizes: Floats | Ints, chance: float) -> Floats:
    """The usual chance, or one that gives a rare group as many rows as the least that is not."""
    return np.asarray(chance * np.maximum(RARE * sizes.sum() / np.maximum(sizes, 1), 1))


def choose_subset(
    chunks: Chunks, size: int, prepare: Prepare, rng: np.random.Generator, n_jobs: int
) -> Drawn:
    """About ``size`` rows, and a few more for each rare group or level."""
    chance, seed = size / chunks.n_rows, int(rng.integers(2**63))
    simple = Drawn.together(chunks.map(draw, seed, chance))
    if chance >= 1:
        return simple
    levels = _further_levels(chunks, simple, with_levels := _with_levels(simple.rows))
    simple = Drawn.together([simple, *levels])
    table, model = simple.fitted(prepare)
    # Only the model says which numbers stand for levels.
    if codes := [j for j, own in enumerate(table.given.levels) if own and j not in with_levels]:
        levels += _further_levels(chunks, simple, codes)
        simple = Drawn.together([simple, *levels])
        table, model = simple.fitted(prepare)
    if not table.screen.kept:
        return simple
    pilot = _short_run(table, model, 1, rng, n_jobs)
    raised = RaisedChance.of(pilot, chance, rng)
    enriched = Drawn.together([*levels, *chunks.map(draw, seed, raised)])

    table, model = enriched.fitted(prepare)
    scout = _short_run(table, model, 2, rng, n_jobs)
    groups = find_groups(scout)
    labels = np.where(groups.outliers, NO_CLUSTER, groups.labels)
    labels[labels >= 0] = np.unique(labels[labels >= 0], return_inverse=True)[1]  # with no gap
    sizes = np.bincount(labels[labels >= 0], 1 / enriched.chances[labels >= 0])
    wanted = chances_by_group(sizes, chance)
    wanted[_are_scatter(scout, labels, wanted == chance, rng)] = chance
    wanted = np.append(wanted, chance)[labels]
    chances = np.where(enriched.keys < 0, 1.0, np.minimum(wanted, enriched.chances))
    return enriched._replace(chances=chances).among(enriched.keys < chances)


def _are_scatter(scout: Posterior, labels: Ints, common: Bools, rng: np.random.Generator) -> Bools:
    """(group,): whether it is noise or wild cells, which pass for a group once they are enriched.

    Noise surrounds a common group: as one cluster, it fits that group's rows as well as many of its
    own. Wild cells have a standard deviation above the whole range of the common groups.
    """
    labels = scout.data.to_used_rows(labels)
    X, labels, groups = scout.data.values[labels >= 0], labels[labels >= 0], range(len(common))
    if not common.any():
        return common
    fits = scout.model.component.draw_parameters(X, labels, len(groups), rng).log_density(X)
    typical, low = np.stack([np.quantile(fits[labels == k], [0.5, 0.25], 0) for k in groups], 1)
    spreads, ranges = (
        np.array([X[labels == k].std(0) for k in groups]),
        np.ptp(X[common[labels]], 0),
    )
    are_wild = ((spreads > ranges) & (ranges > 0)).any(axis=1)
    return np.asarray((typical[common] >= low.diagonal()).any(axis=0) | are_wild)


def _short_run(
    table: PreparedTable, model: Mixture, chains: int, rng: np.random.Generator, n_jobs: int
) -> Posterior:
    with warnings.catch_warnings(action="ignore", category=ChainsDisagreeWarning):
        post = sample(table, model, chains=chains, seed=rng, n_jobs=n_jobs, **_SHORT_RUN)
    if post.interrupted:
        raise KeyboardInterrupt
    return post


@dataclass(frozen=True, eq=False)
class RaisedChance:
    """Step 2's chance for any rows. ``scores`` are the pilot rows' own, in increasing order."""

    table: PreparedTable
    model: Mixture
    bulk: Densities
    log_sizes: Floats
    of_a_missing_cell: Floats  # (column,): what it adds to a log density, which depends on units
    scores: Floats
    chance: float

    @classmethod
    def of(cls, pilot: Posterior, chance: float, rng: np.random.Generator) -> RaisedChance:
        fit, table = as_fit(pilot), pilot.data
        state, labels = fit.state(fit.n_draws - 1), fit.labels(fit.n_draws - 1)
        sizes = np.bincount(labels)
        ranked = np.sort(sizes)[::-1]
        least = min(
            ranked[ranked.cumsum().searchsorted(_LEAST_BULK * len(labels))], RARE * len(labels)
        )
        inside = sizes[labels] >= least
        _, labels, sizes = np.unique(labels[inside], return_inverse=True, return_counts=True)
        bulk = state.model.component.draw_parameters(state.X[inside], labels, len(sizes), rng)
        rows = table.working(table.observed)
        scores = _log_density(bulk, np.log(sizes), rows)
        design = np.column_stack([np.ones(len(rows)), np.isnan(rows)])
        effects = np.linalg.lstsq(design[inside], scores[inside])[0][1:]
        scores = np.sort(scores - np.isnan(rows) @ effects)
        return cls(table, pilot.model, bulk, np.log(sizes), effects, scores, chance)

    def __call__(self, rows: Any) -> Floats:
        self.model.for_table(matched := self.table.match(rows))  # checks the support
        values = self.table.working(matched.values)
        scores = _log_density(self.bulk, self.log_sizes, values)
        below = self.scores.searchsorted(scores - np.isnan(values) @ self.of_a_missing_cell)
        share_below = (below + 1) / len(self.scores)
        return np.asarray(self.chance * np.maximum(np.sqrt(_ENRICHED / share_below), 1))


def _log_density(clusters: Densities, log_sizes: Floats, rows: Floats) -> Floats:
    with np.errstate(over="ignore", invalid="ignore"):  # a row too far out to square
        terms = np.fmax(clusters.log_density(rows) + log_sizes, -1e300)
    return np.asarray(logsumexp(terms, axis=1))


def _with_levels(rows: Any) -> list[int]:
    """Columns of text that repeats, and of numbers that look constant or two-valued."""
    cells, found = Cells.of(rows), []
    for j in range(len(cells.columns)):
        is_numbers = cells.holds_numbers(j) and not cells.declared[j]
        if _column(rows, j).nunique() <= (2 if is_numbers else MOST_CATEGORIES):
            found.append(j)
    return found


def _further_levels(chunks: Chunks, simple: Drawn, columns: list[int]) -> list[Drawn]:
    """The first row with each level that the sample lacks, so that no row has an unseen one."""
    seen = {j: _column(simple.rows, j).dropna().unique() for j in columns}
    if not seen:
        return []
    found = Drawn.together(chunks.map(_first_of_each, seen))
    return [found.among(_firsts(found.rows, seen))]


def _first_of_each(rows: Any, first: int, seen: dict[int, Any]) -> Drawn:
    places = _firsts(rows, seen)
    certain = np.ones(len(places))
    return Drawn(rows_at(rows, places), first + places, -certain, certain)


def _firsts(rows: Any, seen: dict[int, Any]) -> Ints:
    columns = ((_column(rows, j), values) for j, values in seen.items())
    unseen = (column[~column.isin(values)].dropna() for column, values in columns)
    firsts = [each.drop_duplicates().index[:MOST_CATEGORIES] for each in unseen]
    return np.unique(np.concatenate(firsts).astype(np.int64))


def _column(rows: Any, j: int) -> pd.Series:
    if (frame := as_frame(rows)[0]) is not None:
        return frame.iloc[:, j].reset_index(drop=True)
    return pd.Series(Cells.of(rows).grid[:, j] if n_rows_of(rows) else [])
