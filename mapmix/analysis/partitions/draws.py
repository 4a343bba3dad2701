"""Draws of a partition, from any sampler, in the one form that the summaries use.

A *cell* is one cluster of one draw. Cells are numbered through all the draws, so a table with an
entry for each cell describes every draw at once, and nothing needs an n-by-n matrix.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mapmix.analysis.partitions.label_kernels import Codes, Counts, renumber, tally
from mapmix.arrays import Floats, Ints
from mapmix.data.labels import as_labels, cluster_names
from mapmix.inference.mcmc.posterior import Posterior, draws_behind
from mapmix.inference.results import Result

_BLOCK = 32  # draws converted at a time, so that no wide copy of them all is ever made


@dataclass(frozen=True, eq=False)
class Draws:
    """In draw s, row i has the label codes[i, s] and lies in cell first_cell[s] + codes[i, s]."""

    codes: Codes  # (row, draw), numbered in order of first appearance
    first_cell: Codes  # (draw + 1,)

    @property
    def n_rows(self) -> int:
        return int(self.codes.shape[0])

    @property
    def n_draws(self) -> int:
        return int(self.codes.shape[1])

    @property
    def n_cells(self) -> int:
        return int(self.first_cell[-1])

    @cached_property
    def n_clusters(self) -> Ints:
        return np.diff(self.first_cell).astype(np.int64)

    @cached_property
    def cell_sizes(self) -> Counts:
        return self.overlap(np.arange(self.n_rows))

    def partition(self, draw: int) -> Ints:
        return self.codes[:, draw].astype(np.int64)

    def thinned(self, at_most: int) -> Draws:
        if at_most >= self.n_draws:
            return self
        kept = evenly_spaced(self.n_draws, at_most)
        first_cell = np.cumsum([0, *self.n_clusters[kept]]).astype(np.uint64)
        return Draws(np.ascontiguousarray(self.codes[:, kept]), first_cell)

    def overlap(self, rows: Ints) -> Counts:
        """How many of ``rows`` each cell holds."""
        counts = np.zeros(self.n_cells, np.int32)
        tally(self.codes, self.first_cell, rows, counts)
        return counts

    def sum_by_draw(self, by_cell: Floats) -> Floats:
        return np.add.reduceat(by_cell, self.first_cell[:-1].astype(np.int64))


def check_has_draws(source: Any) -> None:
    """A run that is interrupted while tuning has none."""
    if isinstance(source, Posterior) and source.labels.size == 0:
        raise ValueError("the posterior has no draws; run mm.sample_more on it")


def label_array(source: Any) -> Any:
    """The labels, as (chain, draw, modelled row), of a result, a PyMC trace or an array."""
    check_has_draws(source := draws_behind(source))
    if isinstance(source, Posterior):
        return source.labels
    if isinstance(source, Result):
        raise ValueError(
            f"{type(source).__name__} has no draws; pass a result of mm.cluster or mm.sample"
        )
    # ArviZ's and xarray's containers, which are known by their shape so as not to import them.
    holder = getattr(source, "posterior", source)
    labels = getattr(holder, "labels", holder)
    if hasattr(labels, "data_vars"):
        raise ValueError(f'the result has no variable "labels", only {list(labels.data_vars)}')
    if hasattr(labels, "dims"):
        labels = labels.transpose("chain", "draw", "sample", ..., missing_dims="ignore")
    if np.ma.is_masked(labels):
        raise ValueError("draws of labels must have no masked entries")
    labels = np.asarray(labels)
    if labels.ndim not in (2, 3) or labels.size == 0:
        raise ValueError(
            "draws of labels must have the shape (draw, row) or (chain, draw, row), "
            f"with at least one of each; got {labels.shape}"
        )
    if labels.dtype.kind not in "biuf":
        raise ValueError(f"draws of labels must be whole numbers, not {labels.dtype}")
    return labels if labels.ndim == 3 else labels[None]


def as_draws(source: Any) -> Draws:
    """Pool the chains of anything that ``label_array`` reads."""
    if isinstance(source, Draws):
        return source
    labels = label_array(source)
    n_chains, length, n_rows = labels.shape
    codes: Codes = np.empty((n_rows, n_chains * length), np.uint8)
    n_clusters = [np.zeros(1, np.int32)]
    for chain in range(n_chains):
        for start in range(0, length, _BLOCK):
            block = _renumbered(labels[chain, start : start + _BLOCK])
            n_clusters.append(block.max(axis=1) + 1)
            needed = np.promote_types(codes.dtype, np.min_scalar_type(n_clusters[-1].max() - 1))
            codes = codes.astype(needed, copy=False)
            first = chain * length + start
            codes[:, first : first + len(block)] = block.astype(needed).T
    return Draws(codes, np.cumsum(np.concatenate(n_clusters)).astype(np.uint64))


def _renumbered(block: Any) -> Counts:
    if block.dtype.kind == "f" and not (np.isfinite(block) & (block == np.round(block))).all():
        raise ValueError("draws of labels must be whole numbers; some are fractions or missing")
    if block.min() < 0 or int(block.max()) > block.shape[1] + 1000:
        block = [np.unique(draw, return_inverse=True)[1] for draw in block]
    small = np.array(block, np.int32, order="C")
    renumber(small, np.empty(small.max() + 1, np.int32))
    return small


def cluster_numbers(estimate: Any, n_rows: int | None = None) -> tuple[Any, Ints]:
    """The sorted names of an estimate's clusters, and each row's position among them.

    Labels that are already 0, 1, ..., K - 1 keep their numbers, and so their colours.
    """
    as_labels(estimate, n_rows)  # refuses a wrong shape and missing labels
    return np.unique(cluster_names(estimate), return_inverse=True)


def rows_by_cluster(labels: Ints) -> list[Ints]:
    return np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])


def evenly_spaced(total: int, at_most: int) -> Ints:
    """Positions spread over range(total); all of them if there are few enough."""
    count = min(total, at_most)
    return (2 * np.arange(count) + 1) * total // (2 * count)
