"""The operations in which marginal likelihoods are written, here for NumPy arrays.

The PyMC distributions pass a symbolic twin of ``Algebra`` to the same formulas. Beyond these
methods a formula may use only arithmetic, indexing, ``.shape`` and ``.sum``.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from mapmix.arrays import Floats, Ints


def cluster_rows(X: NDArray[Any], labels: Ints, n_clusters: int = 0) -> list[NDArray[Any]]:
    """The rows of each cluster."""
    ends = np.cumsum(np.bincount(labels, minlength=n_clusters))
    small_labels = labels.astype(np.min_scalar_type(len(ends)))  # these sort in linear time
    return np.split(X[np.argsort(small_labels, kind="stable")], ends[:-1])


class Algebra:
    log: Any = staticmethod(np.log)
    log1p: Any = staticmethod(np.log1p)
    log_gamma: Any = staticmethod(special.gammaln)
    arange: Any = staticmethod(np.arange)
    eye: Any = staticmethod(np.eye)
    inverse: Any = staticmethod(np.linalg.inv)

    def log_rising(self, start: Any, steps: Any) -> Any:
        """log Gamma(start + steps) - log Gamma(start), accurate even for a huge start."""
        some = np.where(steps == 0, 1, steps)
        return np.where(steps == 0, 0.0, special.gammaln(some) - special.betaln(start, some))

    def sizes(self, labels: Any) -> Any:
        return np.bincount(labels).astype(float)

    def sums(self, values: Any, labels: Any) -> Any:
        """(row, column) -> (cluster, column)."""
        return np.stack([np.bincount(labels, column) for column in values.T], axis=1)

    def cholesky(self, matrices: Any) -> Any:
        """Lower-triangular L with L L' = matrix, for one matrix or a stack."""
        return np.linalg.cholesky(matrices)

    def cholesky_with_scatter(self, matrix: Any, rows: Any, labels: Any) -> Any:
        """For each cluster, the Cholesky factor of matrix + the sum of r r' over its rows."""
        # By QR, since forming r r' for a far outlier would round everything else away.
        root = np.linalg.cholesky(matrix).T
        stacks = (np.vstack([members, root]) for members in cluster_rows(rows, labels))
        return np.stack([cholesky_from_root(stack.T) for stack in stacks])

    def log_det(self, factors: Any) -> Any:
        """log |L L'|."""
        return 2 * np.log(np.diagonal(factors, axis1=-2, axis2=-1)).sum(axis=-1)

    def mahalanobis(self, factors: Any, vectors: Any) -> Any:
        """v' (L L')^-1 v for each row v, with one L for all or one for each."""
        return (forward_substitute(factors, vectors) ** 2).sum(axis=-1)

    def opaque(self, function: Callable[..., Any], *arguments: Any, ndim: int = 0) -> Any:
        """A value that only Python can compute. To PyMC it has no gradient."""
        return function(*arguments)


NUMPY = Algebra()


def cholesky_from_root(roots: Floats) -> Floats:
    """The Cholesky factor of R R', for one R or a stack, without squaring its condition number."""
    factors = np.linalg.qr(roots.mT, mode="r").mT
    return np.asarray(factors * np.sign(factors.diagonal(axis1=-2, axis2=-1))[..., None, :])


def forward_substitute(factors: Floats, vectors: Floats) -> Floats:
    """L^-1 v for each row v, with one lower-triangular L for all or one for each."""
    if factors.ndim == 2 and np.count_nonzero(factors) == len(factors):
        return np.asarray(vectors / factors.diagonal())
    if factors.ndim == 2:
        from scipy.linalg import solve_triangular

        return np.asarray(solve_triangular(factors, vectors.T, lower=True, check_finite=False).T)
    solved = np.empty_like(vectors)
    for j in range(vectors.shape[1]):
        known = np.einsum("kj,kj->k", factors[:, j, :j], solved[:, :j])
        solved[:, j] = (vectors[:, j] - known) / factors[:, j, j]
    return solved
