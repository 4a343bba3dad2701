"""The Python side of a partition that compiled moves change: it owns the memory, and grows it."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from mapmix.arrays import Floats, Ints
from mapmix.compiled.lanes import WIDTH, aligned_zeros
from mapmix.data.constraints import FREE, UNKNOWN, Constraints
from mapmix.data.labels import as_labels
from mapmix.inference.state import clusters as compiled_clusters
from mapmix.inference.state.clusters import FAMILY, MARGINAL, N_CLUSTERS, N_PACKS, SIZE, Clusters
from mapmix.inference.state.constrained import constrained
from mapmix.models.mixture import Mixture
from mapmix.models.priors.partition_priors import PartitionPrior

LARGEST_STATE = 8 * 2**30  # bytes


class Partition:
    """Rows of X in clusters, under a model that has been through ``for_table``.

    ``labels`` are slot numbers; -1 leaves a row unassigned, to be placed by the next sweep or just
    to be weighed. The partition prior is for ``n_rows`` rows, by default all of X.

    Under ``constraints``, labels are first made to obey them, and ``clusters`` has an entry for
    each unit where it would have one for each row. Everything else here is still by rows.
    """

    def __init__(
        self,
        X: Floats,
        model: Mixture,
        labels: Ints,
        n_rows: int | None = None,
        constraints: Constraints = FREE,
    ) -> None:
        encoding = model.component.encode(X)
        kernel, rows, empty, self.log_base = (
            constrained(encoding, constraints) if constraints else encoding
        )
        self.model, self.constraints, self._n_rows_held = model, constraints, len(X)
        self.n_rows = len(rows) if n_rows is None else n_rows
        log_joining, log_cohesion = _tables_by_size(model.partition_prior, len(rows))
        self.clusters = Clusters(
            kernel=kernel,
            rows=rows,
            empty=np.concatenate([np.zeros(FAMILY), empty]),
            log_base=float(self.log_base.sum()),
            log_joining=log_joining,
            log_cohesion=log_cohesion,
            log_v=np.empty(0),
            labels=np.empty(len(rows), dtype=np.int64),
            slots=np.empty((1, FAMILY + len(empty), WIDTH)),
            counts=np.zeros(4, dtype=np.int64),
            attention=np.ones(len(rows)),
            members=np.empty(len(rows) + 1, dtype=np.int64),
            numbers=np.empty(0, dtype=np.int64),
        )
        self.assign(labels)

    def assign(self, labels: Ints) -> None:
        """Start again from other labels."""
        labels = self._obeying(labels) if self.constraints else labels
        while len(self.clusters.numbers) < labels.max() + WIDTH:
            self._grow()
        self.clusters.labels[:] = labels
        compiled_clusters.fill(self.clusters)

    def _obeying(self, labels: Ints) -> Ints:
        """By unit. If the prior has no room to part the classes, each is made one cluster."""
        constraints, classes = self.constraints, self.constraints.classes
        obeying = constraints.enforced(labels)
        if classes is not None and obeying.max() > labels.max():
            count = np.array([np.count_nonzero(np.bincount(obeying + 1)[1:])])
            if self.model.partition_prior.log_v(self.n_rows, count)[0] == -np.inf:
                others = np.minimum(labels, constraints.n_classes - 1)
                obeying = np.where(classes == UNKNOWN, others, classes)
        return constraints.of_units(obeying)

    def run(self, moves: Callable[..., bool], *arguments: Any) -> None:
        """Call ``moves(clusters, *arguments)``, with more slots each time it answers False."""
        while not moves(self.clusters, *arguments):
            self._grow()

    def _grow(self) -> None:
        old, n_packs = self.clusters, max(4, 2 * (len(self.clusters.slots) - 1))
        if n_packs * WIDTH * old.empty.nbytes > LARGEST_STATE:
            raise ValueError(
                f"{n_packs * WIDTH} clusters of this width need more than {LARGEST_STATE >> 30} "
                "GiB; the prior's sigma0 may be far too small for the data"
            )
        slots = aligned_zeros(n_packs + 1, len(old.empty))
        slots[:] = old.empty[:, None]
        slots[: len(old.slots) - 1] = old.slots[:-1]
        numbers = np.empty(n_packs * WIDTH, dtype=np.int64)
        self.clusters = old._replace(slots=slots, log_v=self.log_v(len(numbers)), numbers=numbers)

    def log_v(self, most: int) -> Floats:
        """log V(K) for K from 0 to past ``most``. Tables of a few lengths are kept for reuse."""
        length = 1 << (most - 1).bit_length()
        return _table_by_count(self.model.partition_prior, self.n_rows, length + 1)

    @property
    def labels(self) -> Ints:
        """In order of first appearance. Every row must be assigned."""
        return self.constraints.of_rows(as_labels(self.clusters.labels))

    @property
    def numbered_slots(self) -> Ints:
        """Labels 0 to K - 1 in the order of the slots, which is quicker to find."""
        slots = self.clusters.labels
        return self.constraints.of_rows((np.cumsum(np.bincount(slots) > 0) - 1)[slots])

    @property
    def n_clusters(self) -> int:
        return int(self.clusters.counts[N_CLUSTERS])

    @property
    def n_packs(self) -> int:
        return int(self.clusters.counts[N_PACKS])

    @property
    def work_of_a_pack(self) -> float:
        """Of weighing every row against eight clusters, roughly in nanoseconds."""
        return self._n_rows_held * (10 + len(self.clusters.empty) / 2)

    @property
    def work_of_a_sweep(self) -> float:
        return self.n_packs * self.work_of_a_pack

    @property
    def log_joint(self) -> float:
        clusters = self.clusters
        sizes = clusters.slots[:-1, SIZE].astype(np.int64)
        scores = clusters.slots[:-1, MARGINAL] + clusters.log_cohesion[sizes]
        return float(clusters.log_base + clusters.log_v[self.n_clusters] + scores.sum())

    def log_weights(self, first: int = 0, last: int | None = None) -> Floats:
        """Algorithm 3's log weights of some rows, each given all the other assigned rows.

        With labels 0 to K - 1 the shape is (row, K + 1), and the last column is a new cluster.
        """
        log_base = self.log_base[first:last]
        weights = np.empty((len(log_base), self.n_clusters + 1))
        compiled_clusters.weigh_rows(self.clusters, first, weights)
        weights += log_base[:, None]
        return self.constraints.of_rows(weights)


@lru_cache(maxsize=4)
def _tables_by_size(prior: PartitionPrior, n_rows: int) -> tuple[Floats, Floats]:
    sizes = np.arange(1, n_rows + 1)
    return np.append(-np.inf, np.log(sizes - prior.s)), np.append(0.0, prior.log_cohesion(sizes))


@lru_cache(maxsize=32)
def _table_by_count(prior: PartitionPrior, n_rows: int, most: int) -> Floats:
    possible = prior.log_v(n_rows, np.arange(1, min(most, n_rows) + 1))
    # V(0) = V(1) gives the very first row weight 1 for opening a cluster.
    return np.concatenate([possible[:1], possible, np.full(most - len(possible), -np.inf)])
