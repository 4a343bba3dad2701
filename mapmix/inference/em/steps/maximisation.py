"""The M-step for one block, under any of the 14 models of Celeux & Govaert (1995).

Given each component's count n_k and scatter S_k, it minimises the deviance

    sum over k of  n_k log|Sigma_k| + trace(Sigma_k^-1 S_k).

Five models have no closed form. They take a bounded number of exact steps in one parameter at a
time, starting where the last M-step ended, so that the likelihood never falls.
"""

import math
from typing import NamedTuple

from mapmix.arrays import Bools, Floats, Ints
from mapmix.compiled.jit import inlined, inner
from mapmix.inference.em.steps import matrices
from mapmix.inference.em.steps.state import EQUAL, IDENTITY, VARIABLE, Floor, MixtureArrays
from mapmix.models.cholesky import invert_whitened, whiten

COLD_STEPS, WARM_STEPS = 12, 2
SETTLED = 1e-5  # a step that lowers the deviance of a row by less is the last


class BlockView(NamedTuple):
    """One block's part of each array."""

    counts: Floats  # (K,)
    n_rows: float
    scatter: Floats  # (K, p, p)
    covariances: Floats
    whiteners: Floats
    axes: Floats
    variances: Floats  # (K, p)
    work: Floats  # (K, p, p)


@inner
def fit_block(
    letters: Ints,
    start: int,
    stop: int,
    counts: Floats,
    scatter: Floats,
    floor: Floor,
    mixture: MixtureArrays,
    work: Floats,
    warm: bool,
) -> float:
    """Fit positions start:stop and add to the log determinants. Returns the deviance, or NaN."""
    n_rows, own = 0.0, slice(start, stop)
    for k in range(len(counts)):
        n_rows += counts[k]
    block = BlockView(
        counts,
        n_rows,
        scatter[:, own, own],
        mixture.covariances[:, own, own],
        mixture.whiteners[:, own, own],
        mixture.axes[:, own, own],
        mixture.variances[:, own],
        work[:, own, own],
    )
    volume, shape, orientation = letters[0], letters[1], letters[2]
    if not warm:
        _reset_variances(block.variances)
    # Raising variances to the floor is the exact constrained step for EEI, VVI, EEE and VVV only.
    liftable = volume == shape and orientation in (IDENTITY, shape)
    least, coarse, totals = floor.variances[own], floor.coarse[own], mixture.log_determinants
    if orientation == IDENTITY:
        _fit_variances(volume, shape, block.scatter, counts, n_rows, block.variances)
        return _finish_diagonal(block, least, coarse, liftable, totals)
    if shape != orientation:
        _fit_axes(volume, shape, orientation, block, warm)
    elif shape == EQUAL:
        _fit_proportional(volume, block, warm)
    else:
        _fit_unrelated(volume, block)
    shared = volume == EQUAL and liftable
    return _finish_full(block, least, coarse, liftable, shared, totals)


@inlined
def _reset_variances(variances: Floats) -> None:
    for k in range(variances.shape[0]):
        for j in range(variances.shape[1]):
            variances[k, j] = 1.0


@inner
def _fit_variances(
    volume: int, shape: int, scatter: Floats, counts: Floats, n_rows: float, variances: Floats
) -> None:
    """The variances along fixed axes, from the diagonals s_kj of the scatter matrices."""
    n_components, size = variances.shape
    if shape == EQUAL:
        return _fit_common_shape(volume, scatter, counts, n_rows, variances)
    pooled = 0.0
    for k in range(n_components):
        # The size of S_k: the mean of s_kj for a sphere, otherwise their geometric mean.
        total = 0.0
        if shape == IDENTITY or volume == EQUAL:
            for j in range(size):
                total += scatter[k, j, j] if shape == IDENTITY else math.log(scatter[k, j, j])
        extent = total / size if shape == IDENTITY else math.exp(total / size)
        pooled += extent / n_rows
        divisor = extent if volume == EQUAL else counts[k]
        for j in range(size):
            variances[k, j] = (extent if shape == IDENTITY else scatter[k, j, j]) / divisor
    if volume == EQUAL:
        for k in range(n_components):
            for j in range(size):
                variances[k, j] = pooled * (1.0 if shape == IDENTITY else variances[k, j])


@inlined
def _fit_common_shape(
    volume: int, scatter: Floats, counts: Floats, n_rows: float, variances: Floats
) -> None:
    """Alternate a_j = sum_k s_kj / (n volume_k) with volume_k = sum_j s_kj / (p n_k a_j)."""
    n_components, size = variances.shape
    for _ in range(COLD_STEPS):
        for j in range(size - 1, -1, -1):  # Column 0 holds the volumes, so it goes last.
            common = 0.0
            for k in range(n_components):
                common += scatter[k, j, j] / (variances[k, 0] if volume == VARIABLE else 1.0)
            for k in range(n_components):
                variances[k, j] = common / n_rows * (variances[k, 0] if volume == VARIABLE else 1.0)
        if volume == EQUAL:
            return
        change = 0.0
        for k in range(n_components):
            ratio = 0.0
            for j in range(size):
                ratio += scatter[k, j, j] / (variances[k, j] * size * counts[k])
            for j in range(size):
                variances[k, j] *= ratio
            change = max(change, (ratio - 1) ** 2)
        if change < SETTLED:
            return


@inlined
def _fit_proportional(volume: int, block: BlockView, warm: bool) -> None:
    """EEE and VEE: alternate C = sum S_k / (n volume_k), volume_k = tr(C^-1 S_k) / (p n_k)."""
    n_components, size = block.variances.shape
    volumes, common, inverse = block.variances[:, 0], block.work[0], block.axes[0]
    for _ in range(WARM_STEPS if warm else COLD_STEPS):
        matrices.pool(block.scatter, volumes, block.n_rows, common)
        if volume == EQUAL or math.isnan(whiten(common, block.whiteners[0])):
            break
        invert_whitened(block.whiteners[0], inverse)
        change = 0.0
        for k in range(n_components):
            trace = 0.0
            for i in range(size):
                for j in range(size):
                    trace += inverse[i, j] * block.scatter[k, i, j]
            before, volumes[k] = volumes[k], trace / (size * block.counts[k])
            change = max(change, (volumes[k] / before - 1) ** 2)
        if change < SETTLED:
            break
    for k in range(n_components):
        matrices.set_scaled(block.covariances[k], volumes[k], common)


@inlined
def _fit_unrelated(volume: int, block: BlockView) -> None:
    """VVV: S_k / n_k. EVV: S_k / g_k times sum(g) / n, with g_k = |S_k|^(1/p)."""
    n_components, size = block.variances.shape
    extents, pooled = block.variances[:, 0], 0.0
    if volume == EQUAL:
        for k in range(n_components):
            extents[k] = math.exp(whiten(block.scatter[k], block.whiteners[k]) / size)
            pooled += extents[k] / block.n_rows
    for k in range(n_components):
        factor = pooled / extents[k] if volume == EQUAL else 1 / block.counts[k]
        matrices.set_scaled(block.covariances[k], factor, block.scatter[k])


@inlined
def _fit_axes(volume: int, shape: int, orientation: int, block: BlockView, warm: bool) -> None:
    """EVE, VVE, EEV and VEV: alternate between turning the axes and fitting variances on them."""
    n_components, size = block.variances.shape
    projected, variances, axes = block.work, block.variances, block.axes
    sharing = n_components if orientation == EQUAL else 1  # components with the same axes
    if not warm:
        for k in range(0, n_components, sharing):
            sharers = slice(k, k + sharing)
            matrices.pool(block.scatter[sharers], variances[sharers, 0], 1.0, projected[k])
            matrices.diagonalise(projected[k : k + 1], variances[sharers], axes[k])
            _reset_variances(variances[sharers])
    for k in range(n_components):
        row = block.covariances[k, 0]
        matrices.project(block.scatter[k], axes[k - k % sharing], projected[k], row)
    before = math.inf
    for _ in range(WARM_STEPS if warm else COLD_STEPS):
        for k in range(0, n_components, sharing):
            matrices.turn_axes(projected[k : k + sharing], variances[k : k + sharing], axes[k])
        _fit_variances(volume, shape, projected, block.counts, block.n_rows, variances)
        deviance = 0.0
        for k in range(n_components):
            for j in range(size):
                deviance += block.counts[k] * math.log(variances[k, j])
        if not before - deviance > SETTLED * block.n_rows or (warm and sharing == 1):
            break
        before = deviance
    for k in range(n_components):
        matrices.compose(axes[k - k % sharing], variances[k], block.covariances[k])


@inlined
def _finish_diagonal(
    block: BlockView, least: Floats, coarse: Bools, liftable: bool, log_determinants: Floats
) -> float:
    deviance = 0.0
    for k in range(len(block.counts)):
        for j in range(len(least)):
            variance = block.variances[k, j]
            if not variance >= least[j]:
                if not (liftable and coarse[j]):
                    return math.nan
                variance = least[j]
            block.covariances[k, j, j] = variance
            block.whiteners[k, j, j] = 1 / math.sqrt(variance)
            log_variance = math.log(variance)
            log_determinants[k] += log_variance
            deviance += block.counts[k] * log_variance + block.scatter[k, j, j] / variance
    return deviance


@inlined
def _finish_full(
    block: BlockView,
    least: Floats,
    coarse: Bools,
    liftable: bool,
    shared: bool,
    log_determinants: Floats,
) -> float:
    deviance = log_determinant = trace = 0.0
    for k in range(len(block.counts)):
        if shared and k > 0:
            matrices.set_scaled(block.covariances[k], 1.0, block.covariances[0])
            matrices.set_scaled(block.whiteners[k], 1.0, block.whiteners[0])
        else:
            # With the volumes at their best, the traces average p a row.
            trace = float(len(least))
            log_determinant = whiten(block.covariances[k], block.whiteners[k])
            if math.isnan(log_determinant) or _is_below_floor(block, k, least):
                if not liftable:
                    return math.nan
                trace = _lift_to_floor(block, k, least, coarse)
                if math.isnan(trace):
                    return math.nan
                log_determinant = whiten(block.covariances[k], block.whiteners[k])
        log_determinants[k] += log_determinant
        deviance += block.counts[k] * (log_determinant + trace)
    return deviance


@inlined
def _is_below_floor(block: BlockView, k: int, least: Floats) -> bool:
    """Whether covariance - diag(least) fails to be positive definite."""
    trace = 0.0  # of precision @ diag(least), which bounds its largest eigenvalue
    for i in range(len(least)):
        for j in range(i + 1):
            trace += block.whiteners[k, i, j] ** 2 * least[j]
    if trace < 1:
        return False
    excess = block.work[k]
    matrices.set_scaled(excess, 1.0, block.covariances[k])
    for j in range(len(least)):
        excess[j, j] -= least[j]
    return math.isnan(whiten(excess, excess))


@inlined
def _lift_to_floor(block: BlockView, k: int, least: Floats, coarse: Bools) -> float:
    """In units of the floor, raise eigenvalues to 1. Returns tr(new^-1 old), or NaN on collapse."""
    size, n_coarse = len(least), 0
    covariance, axes, eigenvalues = block.covariances[k], block.axes[k], block.work[k, 0]
    for i in range(size):
        n_coarse += coarse[i]
        for j in range(size):
            block.work[k, i, j] = covariance[i, j] / math.sqrt(least[i] * least[j])
    if n_coarse == 0:
        return math.nan
    matrices.diagonalise(block.work[k : k + 1], block.whiteners[k], axes)
    trace = share_of_fine_columns = 0.0
    for i in range(size):
        eigenvalue = block.work[k, i, i]
        trace += min(eigenvalue, 1.0)
        eigenvalues[i] = max(eigenvalue, 1.0)
        for j in range(size):
            if eigenvalue < 1 and not coarse[j]:
                share_of_fine_columns += axes[i, j] ** 2
            axes[i, j] *= math.sqrt(least[j])
    matrices.compose(axes, eigenvalues, covariance)
    return trace if share_of_fine_columns < 0.5 else math.nan
