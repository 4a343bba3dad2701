"""A table ready for EM, and one run of EM on it."""

import math
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from mapmix.arrays import Bools, Floats
from mapmix.inference.em import selection
from mapmix.inference.em.scaling import ScaledRows
from mapmix.inference.em.selection import (
    COLLAPSED,
    FITTED,
    LEAST_CLUSTER,
    THIN,
    Rank,
    SelectionRule,
    Trial,
)
from mapmix.inference.em.steps.iterate import Stopping, iterate
from mapmix.inference.em.steps.state import (
    BlockLayout,
    Floor,
    MixtureArrays,
    Moments,
    TiledRows,
    empty_mixture,
)
from mapmix.inference.em.steps.tiles import (
    full_moments,
    layout_of,
    scratch_for,
    tile_rows,
    with_noise,
)
from mapmix.models.covariance_structure import Structure, count_parameters

MOST_COVARIANCE_ENTRIES = 50_000_000  # components times columns squared
NOISE_PARAMETERS = 2  # its weight and its volume, as mclust counts them


@dataclass(frozen=True, eq=False, kw_only=True)
class EMFit(Trial):
    """A trial with its parameters, and the moments with which EM would go on."""

    mixture: MixtureArrays = field(repr=False)
    moments: Moments = field(repr=False)

    def without_arrays(self) -> Trial:
        return Trial(**{name: getattr(self, name) for name in Trial.__dataclass_fields__})


@dataclass(frozen=True, eq=False)
class EMProblem:
    """Centred and scaled rows, their weights, and what is asked of every fit to them."""

    values: Floats
    weights: Floats
    floor: Floor
    equal_weights: bool = False
    criterion: SelectionRule = field(default_factory=SelectionRule)
    cancelled: Bools = field(default_factory=lambda: np.zeros(1, dtype=bool))  # see Workers
    noise_widths: Floats | None = None  # (column,): the sides of the box in which noise is uniform
    cell_variances: Floats | None = None  # as ``values``, if some cells stand for intervals
    pool: ScaledRows | None = None  # of a long table: see ``pool``
    share_of_penalty: float = 1.0

    @cached_property
    def rows(self) -> TiledRows:
        rows = tile_rows(self.values, self.weights, self.cell_variances)[0]
        return with_noise(rows, self.noise_widths)

    @property
    def n_rows(self) -> int:
        return len(self.values)

    @cached_property
    def total_weight(self) -> float:
        return float(self.weights.sum())

    def on(self, rows: ScaledRows) -> EMProblem:
        """The same problem for other rows, in memory."""
        settings = self.floor, self.equal_weights, self.criterion, self.cancelled, self.noise_widths
        return EMProblem(rows.values, rows.weights, *settings, rows.cell_variances)

    @cached_property
    def penalty(self) -> float:
        """BIC's charge for a parameter."""
        return self.share_of_penalty * math.log(self.total_weight)

    @cached_property
    def share_seen(self) -> float:
        """Of the cells; the rest are missing."""
        return float(np.average((~np.isnan(self.values)).mean(axis=1), weights=self.weights))

    def run(self, structure: Structure, start: Moments, stopping: Stopping) -> EMFit:
        """EM from moments that are in the table's order of columns."""
        moments = start.take(layout_of(structure).order)
        return self._iterate(structure, moments, empty_mixture(*start.means.shape), stopping, 0)

    def resume(self, fit: EMFit, stopping: Stopping) -> EMFit:
        moments = Moments(*(array.copy() for array in fit.moments))
        mixture = MixtureArrays(*(array.copy() for array in fit.mixture))
        return self._iterate(fit.structure, moments, mixture, stopping, fit.n_iter)

    def moments_of(self, fit: EMFit) -> Moments:
        return self._full_moments(layout_of(fit.structure), fit.mixture)

    def to_beat(self, score: float, structure: Structure, n_components: int) -> float:
        """The log likelihood that a model needs, at the least, to reach a criterion's value."""
        return (score + self.n_parameters(structure, n_components) * self.penalty) / 2

    def n_parameters(self, structure: Structure, n_components: int) -> int:
        of_noise = 0 if self.noise_widths is None else NOISE_PARAMETERS
        return count_parameters(structure, n_components, self.equal_weights) + of_noise

    def _full_moments(self, layout: BlockLayout, mixture: MixtureArrays) -> Moments:
        return full_moments(self.rows, layout, mixture)

    def _alternate(
        self,
        layout: BlockLayout,
        floor: Floor,
        warm: bool,
        until: Stopping,
        moments: Moments,
        mixture: MixtureArrays,
    ) -> tuple[float, float, int, bool]:
        arrays = (
            moments,
            mixture,
            scratch_for(self.rows, len(moments.counts), layout.first, layout.first),
        )
        return iterate(
            self.rows, layout, floor, self.equal_weights, warm, until, self.cancelled, *arrays
        )

    def _iterate(
        self,
        structure: Structure,
        moments: Moments,
        mixture: MixtureArrays,
        until: Stopping,
        n: int,
    ) -> EMFit:
        """``n`` iterations have been run already."""
        layout, k = layout_of(structure), len(moments.counts)
        floor = Floor(self.floor.variances[layout.order], self.floor.coarse[layout.order])
        log_likelihood, log_certainty, n_more, converged = self._alternate(
            layout, floor, n > 0, until, moments, mixture
        )
        if self.cancelled[0]:
            raise CancelledError
        n_parameters = self.n_parameters(structure, k)
        bic = 2 * log_likelihood - n_parameters * math.log(self.total_weight)
        support, status, rank = moments.support.tolist(), COLLAPSED, Rank(False, -math.inf)
        counts = moments.counts.tolist()
        strays = sum(n for n, m in zip(counts, support, strict=True) if max(n, m) < LEAST_CLUSTER)
        noise = 0.0 if self.noise_widths is None else self.total_weight - sum(counts)
        if math.isfinite(bic):
            each, total = zip(*(selection.rows_needed(b, k) for b in structure), strict=True)
            enough = selection.has_rows(max(1, *each), max(total), support)
            status = FITTED if enough and (self.noise_widths is None or not strays) else THIN
            fit = log_likelihood + (log_certainty if self.criterion.name == "icl" else 0.0)
            score = 2 * fit - n_parameters * self.penalty
            rank = Rank(self.criterion.trusts(status == FITTED), score)
        return EMFit(
            *(k, structure, status, log_likelihood, n_parameters, bic, bic + 2 * log_certainty),
            *(n + n_more, converged, min(support), rank, strays, noise),
            mixture=mixture,
            moments=moments,
        )
