"""The prepared table in the units that EM works in, and the floor that rounding sets."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mapmix.arrays import Floats
from mapmix.data.intervals import VARIANCE, coarse_columns, recording_step, variances_within
from mapmix.data.prepared import PreparedTable
from mapmix.data.repeats import design_effect, equal_rows, times_copied
from mapmix.data.weights import Weighting
from mapmix.inference.em.selection import SelectionRule
from mapmix.inference.em.steps.state import Floor

FINEST_STEP, COARSE_STEP = 1e-7, 0.05  # as fractions of a column's spread
NARROWEST = 1e-140  # a smaller standard deviation cannot be squared


class ScaledRows(NamedTuple):
    values: Floats
    weights: Floats
    cell_variances: Floats | None


@dataclass(frozen=True, eq=False)
class Scaling:
    """From any rows' modelled cells to EM's units: (cell - centre) / scale."""

    centre: Floats
    scale: Floats
    intervals: dict[
        int, Floats
    ]  # of each coarse column, (2, value): its values and their variances

    def values(self, cells: Floats) -> Floats:
        return (cells - self.centre) / self.scale

    def cell_variances(self, values: Floats) -> Floats | None:
        return variances_within(values, self.intervals)

    def stretched(self, ratio: Any) -> Scaling:
        ratios = np.broadcast_to(ratio, self.scale.shape)
        intervals = {
            j: own / ratios[j] ** np.array([[1], [2]]) for j, own in self.intervals.items()
        }
        return Scaling(self.centre, self.scale * ratio, intervals)

    def sample(self, cells: Floats, weights: Floats, total: float) -> ScaledRows:
        """Rows that stand for a table of that total weight, sorted as the table's own are."""
        values = self.values(cells[order := equal_rows(cells)[0]])
        return ScaledRows(
            values, weights[order] * total / weights.sum(), self.cell_variances(values)
        )


@dataclass(frozen=True, eq=False)
class ScaledTable:
    """``values`` are the modelled cells after ``scaling``, perhaps with copies merged.

    ``weights`` are the table's divided by ``copies``, so that they count independent rows.
    """

    table: PreparedTable
    standardize: bool
    values: Floats
    weights: Floats
    scaling: Scaling
    floor: Floor
    copies: float
    cell_variances: Floats | None  # as ``values``, if some cells stand for intervals
    weighting: Weighting
    seen: Floats  # (column,): the weight of the rows that have a value
    n_missing: int  # cells
    n_empty: int  # rows

    @property
    def box(self) -> Floats:
        """(2, column): the least and greatest values, widened by the intervals they stand for."""
        margin = np.sqrt(2 * math.pi * self.floor.variances) / 2 * self.floor.coarse
        if self.cell_variances is not None:
            margin += np.sqrt(self.cell_variances.max(axis=0) / VARIANCE)
        return np.array([np.nanmin(self.values, 0) - margin, np.nanmax(self.values, 0) + margin])

    @property
    def log_jacobian(self) -> float:
        """What turns a log likelihood of ``values`` to one in the table's units."""
        return -float(self.seen @ np.log(self.scaling.scale))


def scale_table(
    table: PreparedTable,
    standardize: bool,
    merge_copies: bool,
    weighting: Weighting,
    rule: SelectionRule,
) -> ScaledTable:
    screen = table.screen
    values = table.given.values[table.used].take(np.array(screen.kept, dtype=int), axis=1)
    weights = np.ones(len(values)) if table.weights is None else table.weights
    copies = design_effect(weights) if weighting.relative else times_copied(values, weights)
    copies = copies if weighting.relative else rule.discount(copies)
    weights = weights / copies
    if merge_copies and screen.kept:
        order, starts = equal_rows(values)  # Sorted, so that the order given plays no part.
        values, weights = values[order[starts]], np.add.reduceat(weights[order], starts)
    summaries = np.array([_summarise(column) for column in values.T]).reshape(-1, 3)
    centre, step, spread = summaries.T
    values -= centre
    scale = _standard_deviations(values, weights)
    for column in np.flatnonzero(scale < NARROWEST):
        raise ValueError(f"column {table.columns[column]!r} is too small to square; rescale it")
    if screen.kept and not standardize:
        scale[:] = np.exp(np.log(scale).mean())  # One scale for all leaves every model as it is.
    values /= scale
    # Values recorded in steps of h get a variance of at least h^2 / (2 pi). There the density at a
    # value reaches 1 / h, giving its step a probability of 1: narrower is no better a fit.
    coarse = step > COARSE_STEP * spread
    # A column that others give up to rounding, such as a total, is thin in every cluster. That is
    # no collapse, so its floor stays well below what the whole table shows.
    step = np.where(coarse, step, np.minimum(step, scale * _residual_deviations(values) / 4))
    intervals = coarse_columns(values, weights, rows_repeat=bool(weights.mean() >= 2))
    step[list(intervals)] = 0.0  # Intervals keep those columns from collapsing, with no floor.
    floor = Floor((np.maximum(step, FINEST_STEP * spread) / scale) ** 2 / (2 * math.pi), coarse)
    return ScaledTable(
        *(table, standardize, values, weights, Scaling(centre, scale, intervals), floor, copies),
        *(variances_within(values, intervals), weighting, weights @ ~np.isnan(values)),
        n_missing=int(np.isnan(table.given.values)[~table.empty].sum()),
        n_empty=int(table.empty.sum()),
    )


def _residual_deviations(values: Floats) -> Floats:
    """Each column's standard deviation given the others; infinite if too few rows are complete."""
    missing, size = np.isnan(values), values.shape[1]
    rows = values[~missing.any(axis=1)] if missing.any() else values
    if not 1 < size < len(rows) / 2:
        return np.full(size, np.inf)
    _, lengths, axes = np.linalg.svd(np.linalg.qr(rows - rows.mean(axis=0), mode="r"))
    precisions = ((axes.T / np.maximum(lengths, 1e-14)) ** 2).sum(axis=1) * len(rows)
    return np.asarray(precisions**-0.5)


def _summarise(column: Floats) -> tuple[float, float, float]:
    """A column's median, the step in which it was recorded, and a robust spread."""
    ordered = np.sort(column[~np.isnan(column)])
    levels = ordered[np.append(np.diff(ordered) > 0, True)]
    spread = (levels[3 * len(levels) // 4] - levels[len(levels) // 4]) / 2
    return ordered[len(ordered) // 2], recording_step(ordered), spread


def _standard_deviations(deviations: Floats, weights: Floats) -> Floats:
    missing, totals = np.isnan(deviations), np.full(deviations.shape[1], weights.sum())
    if missing.any():
        deviations, totals = np.where(missing, 0.0, deviations), weights @ ~missing
    return np.asarray(
        np.sqrt(weights @ deviations**2 / totals - (weights @ deviations / totals) ** 2)
    )
