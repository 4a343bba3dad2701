"""The compiled predictive of two independent families. Longer products nest these pairs."""

from typing import NamedTuple

from mapmix.arrays import Floats
from mapmix.compiled.jit import compiled_methods
from mapmix.compiled.lanes import LaneArray, Lanes, skip
from mapmix.models.component import Kernel


@compiled_methods
class PairKernel(NamedTuple):
    left: Kernel
    right: Kernel
    cells: int  # so much of an encoded row is the left kernel's
    fields: int  # and so many of a cluster's fields

    def log_predictive(self, cluster: LaneArray, x: Floats, size: Lanes, step: Lanes) -> Lanes:
        left = self.left.log_predictive(cluster, x[: self.cells], size, step)
        rest = skip(cluster, self.fields)
        return left + self.right.log_predictive(rest, x[self.cells :], size, step)

    def update(self, cluster: LaneArray, x: Floats, size: Lanes, step: Lanes) -> None:
        self.left.update(cluster, x[: self.cells], size, step)
        self.right.update(skip(cluster, self.fields), x[self.cells :], size, step)
