"""Constraints, as kernels wrapped round a family's own, so that no move has to know of them.

A unit takes the place of a row. Its predictive is that of its rows in turn, each given the last:

    p(x_1, ..., x_m | cluster) = p(x_1 | cluster) p(x_2 | cluster, x_1) ...

A known row has predictive 0 in a cluster that holds another class.
"""

import math
from typing import NamedTuple

import numpy as np

from mapmix.arrays import Floats, Ints
from mapmix.compiled.jit import compiled_methods
from mapmix.compiled.lanes import LaneArray, Lanes, broadcast, skip, where
from mapmix.data.constraints import Constraints
from mapmix.models.component import Encoding, Kernel


def constrained(encoding: Encoding, constraints: Constraints) -> Encoding:
    """An encoding with an entry for each unit."""
    kernel, rows, empty, log_base = encoding
    if constraints.units is not None:
        order = np.argsort(constraints.units, kind="stable")
        edges = np.append(0, np.cumsum(np.bincount(constraints.units)))
        kernel = UnitKernel(kernel, rows[order], edges, len(empty))
        rows, empty = np.arange(len(edges) - 1.0)[:, None], np.concatenate([[0.0], empty, empty])
    if constraints.classes is not None:
        kernel, empty = ClassKernel(kernel), np.append([0.0, 0.0], empty)
        rows = np.column_stack([constraints.of_units(constraints.classes) + 1.0, rows])
    return Encoding(kernel, np.ascontiguousarray(rows), empty, constraints.totals(log_base))


# The compiled predictives.

N_ROWS = 0  # a cluster's first field. The family's follow, and then as many for trying rows out.


@compiled_methods
class UnitKernel(NamedTuple):
    """x is a unit's number, and sizes count units."""

    family: Kernel
    rows: Floats  # unit u has rows edges[u] up to edges[u + 1]
    edges: Ints
    n_fields: int

    def log_predictive(self, cluster: LaneArray, x: Floats, size: Lanes, step: Lanes) -> Lanes:
        first, last = self.edges[int(x[0])], self.edges[int(x[0]) + 1]
        trial, n_rows = skip(cluster, 1 + self.n_fields), cluster[N_ROWS]
        for field in range(self.n_fields):
            trial[field] = cluster[1 + field]
        # Scratch clusters may hold the unit already, and must not outgrow the family's tables.
        change = where(n_rows + step * (last - first) > len(self.rows), 0.0, step)
        total = broadcast(0.0)
        for row in range(first, last):
            total += self.family.log_predictive(trial, self.rows[row], n_rows, step)
            if row + 1 < last:
                self.family.update(trial, self.rows[row], n_rows, change)
                n_rows += change
        return total

    def update(self, cluster: LaneArray, x: Floats, size: Lanes, step: Lanes) -> None:
        for row in range(self.edges[int(x[0])], self.edges[int(x[0]) + 1]):
            self.family.update(skip(cluster, 1), self.rows[row], cluster[N_ROWS], step)
            cluster[N_ROWS] += step


N_KNOWN, CLASS_SUM = range(2)


@compiled_methods
class ClassKernel(NamedTuple):
    """x starts with the row's class, counted from 1, or with 0 if that is unknown."""

    unconstrained: Kernel

    def log_predictive(self, cluster: LaneArray, x: Floats, size: Lanes, step: Lanes) -> Lanes:
        predictive = self.unconstrained.log_predictive(skip(cluster, 2), x[1:], size, step)
        clash = (cluster[CLASS_SUM] - cluster[N_KNOWN] * x[0]) * x[0]
        return where(clash == 0, predictive, -math.inf)

    def update(self, cluster: LaneArray, x: Floats, size: Lanes, step: Lanes) -> None:
        self.unconstrained.update(skip(cluster, 2), x[1:], size, step)
        cluster[N_KNOWN] += step * min(x[0], 1.0)
        cluster[CLASS_SUM] += step * x[0]
