"""A table ready for EM, and one run of EM on it."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from mapmix.arrays import Floats
from mapmix.inference.em.steps.iterate import Stopping, iterate
from mapmix.inference.em.steps.state import (
    Floor,
    MixtureParameters,
    Moments,
    TiledRows,
    empty_parameters,
)
from mapmix.inference.em.steps.tiles import full_moments, layout_of, scratch_for, tile_rows
from mapmix.models.covariance_structure import Structure, count_parameters

FITTED, THIN, COLLAPSED = "fitted", "too few rows", "collapsed"


@dataclass(frozen=True)
class Trial:
    """How one model did, in the units that EM worked in."""

    n_components: int
    structure: Structure
    status: str
    log_likelihood: float
    n_parameters: int
    bic: float
    icl: float
    n_iter: int
    converged: bool
    rank: tuple[bool, float]  # larger is better: being sound, then the criterion


@dataclass(frozen=True, eq=False)
class Candidate(Trial):
    """A trial with its parameters, and the moments with which EM would go on."""

    mixture: MixtureParameters = field(repr=False)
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
    criterion: str = "bic"
    copies: float = 1.0  # how many times over the rows were copied, adding no evidence

    @cached_property
    def rows(self) -> TiledRows:
        return tile_rows(self.values, self.weights)[0]

    @property
    def n_independent(self) -> float:
        return self.rows.total_weight / self.copies

    @property
    def penalty(self) -> float:
        """What selection charges for a parameter: log n, or the same on one copy of the rows."""
        return self.copies * math.log(self.n_independent)

    def run(self, structure: Structure, start: Moments, stopping: Stopping) -> Candidate:
        """EM from moments that are in the table's order of columns."""
        moments = start.take(layout_of(structure).order)
        return self._iterate(structure, moments, empty_parameters(*start.means.shape), stopping, 0)

    def resume(self, fit: Candidate, stopping: Stopping) -> Candidate:
        moments = Moments(*(array.copy() for array in fit.moments))
        mixture = MixtureParameters(*(array.copy() for array in fit.mixture))
        return self._iterate(fit.structure, moments, mixture, stopping, fit.n_iter)

    def moments_of(self, fit: Candidate) -> Moments:
        return full_moments(self.rows, layout_of(fit.structure), fit.mixture)

    def to_beat(self, score: float, structure: Structure, n_components: int) -> float:
        """The log likelihood that a model needs, at the least, to reach a criterion's value."""
        n_parameters = count_parameters(structure, n_components, self.equal_weights)
        return (score + n_parameters * self.penalty) / 2

    def _iterate(
        self,
        structure: Structure,
        moments: Moments,
        mixture: MixtureParameters,
        stopping: Stopping,
        n_iter: int,
    ) -> Candidate:
        layout, n_components = layout_of(structure), len(moments.counts)
        shared = not any("V" in block.model for block in structure)
        log_likelihood, log_certainty, more_iter, converged = iterate(
            self.rows,
            layout,
            Floor(self.floor.variances[layout.order], self.floor.coarse[layout.order]),
            self.equal_weights,
            shared,
            n_iter > 0,
            stopping,
            moments,
            mixture,
            scratch_for(self.rows, n_components, layout.first),
            np.empty_like(moments.scatter),
        )
        n_parameters = count_parameters(structure, n_components, self.equal_weights)
        bic = 2 * log_likelihood - n_parameters * math.log(self.rows.total_weight)
        icl = bic + 2 * log_certainty
        status = _status(structure, moments.support) if math.isfinite(bic) else COLLAPSED
        fit = log_likelihood + (log_certainty if self.criterion == "icl" else 0.0)
        score = -math.inf if status == COLLAPSED else 2 * fit - n_parameters * self.penalty
        return Candidate(
            *(n_components, structure, status, log_likelihood, n_parameters, bic, icl),
            *(n_iter + more_iter, converged, (status == FITTED, score), mixture, moments),
        )


def has_enough_rows(needed: tuple[int, int], support: Floats) -> bool:
    """Soft counts are rounded, since a row seldom belongs to a component wholly."""
    counts = support.tolist()
    return bool(min(counts) + 0.5 >= max(needed[0], 1) and sum(counts) + 0.5 >= needed[1])


def _status(structure: Structure, support: Floats) -> str:
    in_each, in_all = zip(*(block.rows_needed(len(support)) for block in structure), strict=True)
    return FITTED if has_enough_rows((max(in_each), max(in_all)), support) else THIN
