"""The EM loop."""

import math
from typing import NamedTuple

from mapmix.arrays import Bools, Floats
from mapmix.compiled.jit import compiled, inlined
from mapmix.inference.em.steps.expectation import expect
from mapmix.inference.em.steps.maximisation import fit_block
from mapmix.inference.em.steps.state import (
    BlockLayout,
    Floor,
    MixtureArrays,
    Moments,
    TiledRows,
    TileMemory,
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
    scratch: TileMemory,
) -> tuple[float, float, int, bool]:
    """Alternate M and E from ``moments``, updating them and ``mixture``.

    Returns the log likelihood (NaN on collapse), the sum of log largest responsibilities, the
    number of iterations, and whether they converged.
    """
    log_likelihood, log_certainty, work = -math.inf, 0.0, scratch.work
    with_noise = rows.total_weight if len(rows.log_noise) else 0.0
    for done in range(1, stopping.max_iter + 1):
        is_warm = warm or done > 1
        if not maximise(layout, floor, equal_weights, with_noise, is_warm, moments, mixture, work):
            return math.nan, math.nan, done, False
        before = log_likelihood
        log_likelihood, log_certainty = expect(
            rows, layout, layout.first, mixture, scratch, moments, work[:0]
        )
        converged, hopeless = verdict(stopping, before, log_likelihood, rows.total_weight)
        if converged or hopeless or cancelled[0]:
            return log_likelihood, log_certainty, done, converged
    return log_likelihood, log_certainty, stopping.max_iter, False


@inlined
def verdict(stopping: Stopping, before: float, after: float, n_rows: float) -> tuple[bool, bool]:
    """From two log likelihoods in turn: whether EM has converged, and whether it cannot win."""
    gain = after - before
    return abs(gain) < stopping.tol * n_rows, after + PATIENCE * gain < stopping.rival


@inlined
def maximise(
    layout: BlockLayout,
    floor: Floor,
    equal_weights: bool,
    rows_with_noise: float,
    warm: bool,
    moments: Moments,
    mixture: MixtureArrays,
    work: Floats,
) -> bool:
    """The M-step; False on collapse. ``rows_with_noise`` is their weight, or 0 for no noise."""
    deviance = 0.0 if _fit_weights_and_means(equal_weights, moments, mixture) else math.nan
    if rows_with_noise:
        _leave_weight_for_noise(rows_with_noise, warm, moments, mixture)
    counts, scatter = moments.counts, moments.scatter
    for block in range(len(layout.letters)):
        letters = layout.letters[block]
        start, stop = layout.bounds[block], layout.bounds[block + 1]
        if math.isfinite(deviance):
            deviance += fit_block(letters, start, stop, counts, scatter, floor, mixture, work, warm)
    return math.isfinite(deviance)


maximise_alone = compiled(maximise)  # for a loop in Python, whose E-steps run elsewhere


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
