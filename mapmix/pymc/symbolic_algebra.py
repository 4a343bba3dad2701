"""The twin of ``Algebra`` for PyTensor: it makes each family's formula a differentiable logp."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op

from mapmix.models.algebra import Algebra

# From here up, one term of Stirling's series is more accurate than a difference of log gammas.
_STIRLING_FROM = 1e4


class Opaque(Op):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any], ndim: int) -> None:
        self.function, self.ndim = function, ndim

    def __str__(self) -> str:
        return "mapmix.Opaque"

    def make_node(self, *inputs: Any) -> Any:
        output = pt.tensor(dtype="float64", shape=(None,) * self.ndim)
        return Apply(self, [pt.as_tensor(value) for value in inputs], [output])

    def perform(self, node: Any, inputs: Any, outputs: Any) -> None:
        outputs[0][0] = np.asarray(self.function(*inputs), dtype=float)


class SymbolicAlgebra(Algebra):
    log: Any = staticmethod(pt.log)
    log1p: Any = staticmethod(pt.log1p)
    log_gamma: Any = staticmethod(pt.gammaln)
    arange: Any = staticmethod(pt.arange)
    eye: Any = staticmethod(pt.eye)
    inverse: Any = staticmethod(pt.linalg.inv)

    def log_rising(self, start: Any, steps: Any) -> Any:
        start, steps = pt.cast(start, "float64"), pt.cast(steps, "float64")
        end = start + steps
        stirling = (end - 0.5) * pt.log1p(steps / start) + steps * (
            pt.log(start) - 1 - 1 / (12 * start * end)
        )
        # The series also takes starts of 0 or less, where it is NaN: PyMC rejects such a point.
        direct = (start > 0) & (start < _STIRLING_FROM)
        return pt.switch(direct, pt.gammaln(end) - pt.gammaln(start), stirling)

    def sizes(self, labels: Any) -> Any:
        return pt.inc_subtensor(pt.zeros(labels.max() + 1, "float64")[labels], 1.0)

    def sums(self, values: Any, labels: Any) -> Any:
        totals = pt.zeros((labels.max() + 1, values.shape[1]), "float64")
        return pt.inc_subtensor(totals[labels], values)

    def cholesky(self, matrices: Any) -> Any:
        return pt.linalg.cholesky(matrices)

    def cholesky_with_scatter(self, matrix: Any, rows: Any, labels: Any) -> Any:
        belongs = pt.eq(pt.arange(labels.max() + 1)[:, None], labels)
        return self.cholesky(matrix + pt.tensordot(belongs[:, None, :] * rows.T, rows, axes=1))

    def log_det(self, factors: Any) -> Any:
        return 2 * pt.log(pt.diagonal(factors, axis1=-2, axis2=-1)).sum(axis=-1)

    def mahalanobis(self, factors: Any, vectors: Any) -> Any:
        if factors.ndim == 2:
            solved = pt.linalg.solve_triangular(factors, vectors.T, lower=True).T
        else:
            solved = pt.linalg.solve_triangular(factors, vectors, lower=True, b_ndim=1)
        return (solved**2).sum(axis=-1)

    def opaque(self, function: Callable[..., Any], *arguments: Any, ndim: int = 0) -> Any:
        return Opaque(function, ndim)(*arguments)


SYMBOLIC = SymbolicAlgebra()


def renumbered(labels: Any) -> Any:
    """0, 1, 2, ... with no gap, as formulas assume. Labels from pm.Categorical, say, leave gaps."""
    labels = labels - labels.min()
    return (pt.cumsum(pt.cast(SYMBOLIC.sizes(labels) > 0, "int64")) - 1)[labels]
