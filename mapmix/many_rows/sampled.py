"""``mm.cluster`` of a long table: when it gets a subset, and the way to every label."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mapmix.data.chunks import Chunks, is_chunked
from mapmix.data.prepared import PreparedTable
from mapmix.data.reading import as_frame
from mapmix.data.resampling import as_numbers
from mapmix.data.table import Table
from mapmix.data.treatments.choosing import Kinds
from mapmix.data.treatments.identifiers import numbers_the_rows
from mapmix.inference.progress import progress_bar
from mapmix.many_rows.result import ManyRows, with_every_row
from mapmix.many_rows.subset import Prepare, choose_subset
from mapmix.models.arguments import whole_number
from mapmix.models.automatic import with_identifiers_ignored

SUBSET_ROWS, LEAST_SUBSET = 10_000, 1000
MOST_ROWS = 100_000  # a longer table gets a subset, even in memory


def long_table(
    X: Any, subset: Any, by_row: dict[str, Any], n_jobs: int
) -> tuple[Chunks, int] | None:
    """The table and its subset's size; or None if the posterior is to be sampled on every row."""
    is_lazy, beside = is_chunked(X), [name for name, each in by_row.items() if each is not None]
    if is_lazy and subset is False:
        raise ValueError("subset=False needs the whole table in memory; pass X.compute()")
    if beside and (is_lazy or subset):
        raise ValueError(
            f"{beside[0]} needs the posterior of every row, so it cannot go with a subset or a "
            "table that is not in memory"
        )
    if beside or subset is False:
        return None
    is_usual = subset is None or subset is True
    size = SUBSET_ROWS if is_usual else whole_number("subset", subset, LEAST_SUBSET)
    if not is_lazy and _length(X) <= (MOST_ROWS if subset is None else size):
        return None
    chunks = Chunks.of(X.given if isinstance(X, PreparedTable) else X, n_jobs)
    return chunks, min(size, chunks.n_rows)


def _length(X: Any) -> int:
    """0 for what is no table, which reading it will refuse."""
    X = X.values if isinstance(X, Table) else X
    shape: Any = getattr(X, "shape", [len(X)] if isinstance(X, list | tuple) else ())
    return int(shape[0]) if len(shape) else 0


def with_row_numbers_ignored(chunks: Chunks, size: int, kinds: Kinds) -> Kinds:
    """They run on in the first rows, or span the number of rows. A subset would show neither."""
    kinds = with_identifiers_ignored(head := chunks.head(size), kinds)
    if isinstance(kinds, str) or not as_frame(head)[1]:  # An array's columns were picked.
        return kinds
    wholes = [j for j, cells in enumerate(as_numbers(head).T) if (cells == cells.round()).all()]
    if not wholes:
        return kinds
    chosen = np.random.default_rng(0).choice(chunks.n_rows, size, replace=False)
    cells = as_numbers(chunks.take(np.sort(chosen)))
    runs = [j for j in wholes if numbers_the_rows(cells[:, j], chunks.n_rows)]
    return {**dict.fromkeys(runs, "identifier"), **(kinds or {})}


def cluster_subset(
    chunks: Chunks,
    size: int,
    prepare: Prepare,
    cluster: Callable[..., Any],
    rng: np.random.Generator,
    n_jobs: int,
    progress: bool,
) -> ManyRows:
    with progress_bar("Choosing a subset", show=progress):
        drawn = choose_subset(chunks, size, prepare, rng, n_jobs)
    fit = drawn.fitted(partial(cluster, seed=rng))
    if (n_drawn := len(drawn.positions)) < chunks.n_rows:
        further = int(np.sum((drawn.keys < 0) | (drawn.keys >= size / chunks.n_rows)))
        note = (
            f"The posterior was sampled on a subset of {n_drawn:,} of the {chunks.n_rows:,} rows: "
            f"{n_drawn - further:,} at random"
            + f", and {further:,} more for rare groups or levels"
            * bool(further)
            + ". Every row was then labelled, with sizes and probabilities that are the whole "
            "table's. The MAP, and the counts in these notes, are the subset's."
        )
        fit = replace(fit, notes=(note, *fit.notes))
    return with_every_row(chunks, fit, drawn.positions, drawn.chances, progress)
