"""What the exact methods share: the table, the best partition so far, and the best bound."""

import math
from functools import cached_property

import numpy as np

from mapmix.arrays import Floats, Ints
from mapmix.compiled.lanes import aligned_zeros
from mapmix.data.labels import as_labels
from mapmix.data.table import Table
from mapmix.inference.map.exact.deadline import Deadline
from mapmix.inference.state.clusters import UNASSIGNED, Clusters
from mapmix.inference.state.partition import Partition
from mapmix.models.mixture import Mixture

ABSOLUTE_TOLERANCE, RELATIVE_TOLERANCE = 1e-6, 1e-12


class MapProblem:
    """Maximise offsets[K] + the sum of the K clusters' scores.

    A cluster's score is its log cohesion plus log f_k, less its rows' ``log_base``. The offsets
    are log V(K) plus every row's ``log_base``.
    """

    def __init__(self, table: Table, model: Mixture, start: Ints, deadline: Deadline) -> None:
        self.table, self.model, self.deadline = table, model, deadline
        self.n_rows = len(table.values)
        nothing = Partition(table.values, model, np.full(self.n_rows, UNASSIGNED))
        self._clusters, self.log_base = nothing.clusters, nothing.log_base
        self.labels, self.log_joint, self.upper_bound = start, -math.inf, math.inf
        self.offer(start)

    @cached_property
    def offsets(self) -> Floats:
        """By K, from 0. Some priors take seconds over this, so it watches the clock."""
        log_v = np.full(self.n_rows + 1, -np.inf)
        for first, last in self.deadline.slices(self.n_rows, longest=1024):
            counts = np.arange(first, last) + 1
            log_v[counts] = self.model.partition_prior.log_v(self.n_rows, counts)
        return np.asarray(log_v + self._clusters.log_base)

    def offer(self, labels: Ints) -> bool:
        """Keep a partition if, scored in closed form, it beats the best so far."""
        log_joint = self.model.log_joint(self.table, labels)
        if improves := log_joint > self.log_joint:
            self.labels, self.log_joint = as_labels(labels), log_joint
        return improves

    @property
    def tolerance(self) -> float:
        return ABSOLUTE_TOLERANCE + RELATIVE_TOLERANCE * abs(self.log_joint)

    @property
    def solved(self) -> bool:
        return self.upper_bound <= self.log_joint + self.tolerance

    def cluster_scores(self, labels: Ints) -> Floats:
        marginals = self.model.component.log_marginals(self.table.values, labels)
        cohesions = self.model.partition_prior.log_cohesion(np.bincount(labels))
        return np.asarray(marginals + cohesions - np.bincount(labels, self.log_base))

    def empty_clusters(self, n_packs: int) -> Clusters:
        """Working space for a kernel: this many packs of eight empty clusters."""
        slots = aligned_zeros(n_packs, len(self._clusters.empty))
        slots[:] = self._clusters.empty[:, None]
        return self._clusters._replace(slots=slots)
