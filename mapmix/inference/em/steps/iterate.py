"""The EM loop."""

import math
from typing import NamedTuple

from mapmix.arrays import Bools
from mapmix.compiled.jit import compiled, inlined
from mapmix.inference.em.steps.expectation import expect
from mapmix.inference.em.steps.maximisation import fit_block
from mapmix.inference.em.steps.state import (
    BlockLayout,
    Floor,
    MixtureArrays,
    Moments,
    Scratch,
    TiledRows,
)

EMPTY = 1e-6  # a component with less support than this has vanished
LEAST_NOISE = 1e-10  # as a share of the rows, so that it survives subtraction from 1
PATIENCE = 20  # a run is given up if this many times its last gain would not reach its rival


class Stopping(NamedTuple):
    """EM stops at a gain below ``tol`` a row, at ``max_iter``, or out of reach of ``rival``."""

    tol: float
    max_iter: int
    rival: float = -math.inf  # a log likelihood


@compiled
def iterate(
    rows: TiledRows,
    layout: BlockLayout,
    floor: Floor,
    equal_weights: bool,
    warm: bool,
    stopping: Stopping,
    cancelled: Bools,
    moments: Moments,
    mixture: MixtureArrays,
    scratch: Scratch,
) -> tuple[float, float, int, bool]:
    """Alternate M and E from ``moments``, updating them and ``mixture``.

    Returns the log likelihood (NaN on collapse), the sum of log largest responsibilities, the
    number of iterations, and whether they converged.
    """
    log_likelihood, log_certainty = -math.inf, 0.0
    counts, scatter, work = moments.counts, moments.scatter, scratch.work
    for done in range(1, stopping.max_iter + 1):
        deviance = 0.0 if _fit_weights_and_means(equal_weights, moments, mixture) else math.nan
        if len(rows.log_noise):
            _leave_weight_for_noise(rows.total_weight, warm or done > 1, moments, mixture)
        for block in range(len(layout.letters)):
            letters = layout.letters[block]
            start, stop = layout.bounds[block], layout.bounds[block + 1]
            if math.isfinite(deviance):
                deviance += fit_block(
                    letters, start, stop, counts, scatter, floor, mixture, work, warm or done > 1
                )
        if not math.isfinite(deviance):
            return math.nan, math.nan, done, False
        before = log_likelihood
        log_likelihood, log_certainty = expect(
            rows, layout, layout.first, mixture, scratch, moments, work[:0]
        )
        gain = log_likelihood - before
        if abs(gain) < stopping.tol * rows.total_weight:
            return log_likelihood, log_certainty, done, True
        if log_likelihood + PATIENCE * gain < stopping.rival or cancelled[0]:
            return log_likelihood, log_certainty, done, False
    return log_likelihood, log_certainty, stopping.max_iter, False


@inlined
def _fit_weights_and_means(equal_weights: bool, moments: Moments, mixture: MixtureArrays) -> bool:
    """Also clears the log determinants, to which each block adds. False if a component is empty."""
    n_components, size = moments.means.shape
    n_rows = 0.0
    for k in range(n_components):
        if not moments.support[k] > EMPTY:
            return False
        n_rows += moments.counts[k]
    for k in range(n_components):
        weight = 1 / n_components if equal_weights else moments.counts[k] / n_rows
        mixture.log_weights[k], mixture.log_determinants[k] = math.log(weight), 0.0
        for j in range(size):
            mixture.means[k, j] = moments.means[k, j]
    return True


@inlined
def _leave_weight_for_noise(
    n_rows: float, warm: bool, moments: Moments, mixture: MixtureArrays
) -> None:
    """The noise has the rows that no component has. It starts with some, or it could not grow."""
    share = 1.0
    for count in moments.counts:
        share -= count / n_rows
    share = max(share, LEAST_NOISE if warm else 0.5 / max(n_rows, 1.0))
    for k in range(len(moments.counts)):
        mixture.log_weights[k] += math.log1p(-share)
