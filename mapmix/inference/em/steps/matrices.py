"""Small symmetric matrices, worked on in place: a call to LAPACK would cost more than the sums."""

import math

from mapmix.arrays import Floats
from mapmix.compiled.jit import inner

EIGEN_SWEEPS = 15


@inner
def set_scaled(target: Floats, factor: float, matrix: Floats) -> None:
    for i in range(len(matrix)):
        for j in range(len(matrix)):
            target[i, j] = factor * matrix[i, j]


@inner
def pool(matrices: Floats, divisors: Floats, total: float, pooled: Floats) -> None:
    """pooled = sum of matrices[k] / divisors[k], over total."""
    for k in range(len(matrices)):
        factor = 1 / (divisors[k] * total)
        for i in range(len(pooled)):
            for j in range(len(pooled)):
                pooled[i, j] = (pooled[i, j] if k else 0.0) + factor * matrices[k, i, j]


@inner
def project(matrix: Floats, axes: Floats, projected: Floats, row: Floats) -> None:
    """projected = axes @ matrix @ axes'. ``row`` is working memory."""
    size = len(matrix)
    for i in range(size):
        for j in range(size):
            total = 0.0
            for m in range(size):
                total += axes[i, m] * matrix[j, m]
            row[j] = total
        for j in range(i + 1):
            total = 0.0
            for m in range(size):
                total += row[m] * axes[j, m]
            projected[i, j] = projected[j, i] = total


@inner
def compose(axes: Floats, variances: Floats, matrix: Floats) -> None:
    """matrix = axes' @ diag(variances) @ axes."""
    for i in range(len(axes)):
        for j in range(i + 1):
            total = 0.0
            for m in range(len(axes)):
                total += axes[m, i] * variances[m] * axes[m, j]
            matrix[i, j] = matrix[j, i] = total


@inner
def turn_axes(projected: Floats, variances: Floats, axes: Floats) -> None:
    """Lower the sum over k and j of projected[k, j, j] / variances[k, j] by turning shared axes.

    Turning one pair by t changes the sum to a cos 2t + b sin 2t plus a constant, so each pair in
    turn gets its best angle. With one matrix this is a sweep of Jacobi's eigenvalue method.
    """
    size = len(axes)
    for i in range(size):
        for j in range(i):
            a = b = 0.0
            for k in range(len(projected)):
                contrast = 1 / variances[k, i] - 1 / variances[k, j]
                a += contrast * (projected[k, i, i] - projected[k, j, j]) / 2
                b += contrast * projected[k, i, j]
            if a <= 0 and abs(b) <= -1e-15 * a:
                continue
            radius = math.sqrt(a * a + b * b)
            larger = math.sqrt((radius + abs(a)) / (2 * radius))
            smaller = -b / (2 * radius * larger)
            cos, sin = (larger, smaller) if a <= 0 else (smaller, larger)
            for m in range(size):
                x, y = axes[i, m], axes[j, m]
                axes[i, m], axes[j, m] = cos * x + sin * y, cos * y - sin * x
            for k in range(len(projected)):
                ii, ij, jj = projected[k, i, i], projected[k, i, j], projected[k, j, j]
                for m in range(size):
                    x, y = projected[k, i, m], projected[k, j, m]
                    projected[k, i, m] = projected[k, m, i] = cos * x + sin * y
                    projected[k, j, m] = projected[k, m, j] = cos * y - sin * x
                projected[k, i, i] = cos * cos * ii + 2 * cos * sin * ij + sin * sin * jj
                projected[k, j, j] = sin * sin * ii - 2 * cos * sin * ij + cos * cos * jj
                projected[k, i, j] = (cos * cos - sin * sin) * ij + cos * sin * (jj - ii)
                projected[k, j, i] = projected[k, i, j]


@inner
def diagonalise(matrix: Floats, ranks: Floats, axes: Floats) -> None:
    """Turn ``matrix[0]`` into its eigenvalues, ascending. ``ranks[0]`` is working memory."""
    size, noise = len(axes), 0.0
    for i in range(size):
        ranks[0, i] = i + 1
        noise += 1e-15 * matrix[0, i, i]
        for j in range(size):
            axes[i, j] = i == j
    for _ in range(EIGEN_SWEEPS):
        turn_axes(matrix, ranks, axes)
        done = True
        for i in range(size):
            for j in range(i):
                low, high = matrix[0, j, j], matrix[0, i, i]
                done &= matrix[0, i, j] ** 2 <= 1e-12 * low * high + noise**2
                done &= low <= high + noise
        if done:
            return
