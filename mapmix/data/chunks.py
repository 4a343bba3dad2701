"""A table in chunks of rows, which are worked on where they lie: in memory, or on Dask's workers.

A job is a function of some rows, the position of the first, and arguments that all jobs share.
It sees at most ``BATCH`` rows at a time, and its answers come back in the order of the rows. Jobs
draw no random numbers but ``keys``, so no answer depends on the chunks or on which worker ran it.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, wraps
from itertools import chain
from typing import Any, cast

import numpy as np
from joblib import Parallel, delayed

from mapmix.arrays import Floats, Ints
from mapmix.data.reading import Cells, as_frame
from mapmix.data.table import CellError, Table

Job = Callable[..., Any]
BATCH = 50_000
_FAN_IN = 8  # answers merged at a time


def is_chunked(X: Any) -> bool:
    """Whether X is a Dask array or frame, or already in chunks. It does not import Dask."""
    dask = sys.modules.get("dask")
    is_labelled_array = hasattr(X, "to_pandas")  # xarray's, which is read as a frame
    return isinstance(X, Chunks) or bool(
        dask and dask.is_dask_collection(X) and not is_labelled_array
    )


@dataclass(frozen=True, eq=False)
class Chunks:
    """``chunks`` are frames, arrays or Tables; or if ``is_lazy``, Dask's promises of them."""

    chunks: tuple[Any, ...]
    lengths: tuple[int, ...]
    is_lazy: bool
    n_jobs: int | None = None  # threads, for chunks in memory

    @classmethod
    def of(cls, X: Any, n_jobs: int | None = None) -> Chunks:
        if isinstance(X, Chunks):
            return X
        if not is_chunked(X):
            frame, named = as_frame(X)
            X = X if isinstance(X, Table) else frame if named else Cells.of(X).grid
            batches = tuple(rows for rows, _ in _batches(X, 0))
            return cls(batches, tuple(map(n_rows_of, batches)), False, n_jobs)
        import dask

        if is_array := hasattr(X, "rechunk"):
            if X.ndim not in (1, 2):
                raise ValueError(f"X must be a table with rows and columns; its shape is {X.shape}")
            X = X.rechunk({1: -1}) if X.ndim == 2 else X
        chunks = list(X.to_delayed().flat if is_array else X.to_delayed())
        lengths = X.chunks[0] if is_array else [np.nan]
        if np.isnan(lengths).any():
            lengths = dask.compute(*map(dask.delayed(len), chunks))
        if not sum(lengths):
            raise ValueError("X must be a table with rows and columns, but it has no rows")
        chunks, lengths = zip(
            *((c, n) for c, n in zip(chunks, lengths, strict=True) if n), strict=True
        )
        return cls(chunks, lengths, True)

    @property
    def n_rows(self) -> int:
        return sum(self.lengths)

    def map(self, job: Job, *shared: Any) -> list[Any]:
        """The job's answer for each batch."""
        return list(chain(*self._computed(self._tasks(list, job, shared))))

    def reduce(self, job: Job, merge: Callable[[list[Any]], Any], *shared: Any) -> Any:
        """The answers merged a few at a time, for when they would be too many to gather."""
        tasks = self._tasks(merge, job, shared)
        if not self.is_lazy:
            return merge(self._computed(tasks))
        import dask

        while len(tasks) > 1:
            some = (tasks[at : at + _FAN_IN] for at in range(0, len(tasks), _FAN_IN))
            tasks = list(map(dask.delayed(merge), some))
        return self._computed(tasks)[0]

    def mapped(self, job: Job, *shared: Any, join: Job | None = None, keep: bool = False) -> Chunks:
        """The answers as new chunks. Dask computes them at each use, unless it is to ``keep`` them.

        Those that it keeps spill to disk, and are computed again if their worker is lost.
        """
        tasks = self._tasks(join or joined, job, shared)
        if not self.is_lazy:
            tasks = self._computed(tasks)
        elif keep:
            import dask

            tasks = dask.persist(*tasks)
        return replace(self, chunks=tuple(tasks))

    def as_array(self, dtype: Any, *width: int) -> Any:
        """Chunks that are arrays, as one array: Dask's, if they are lazy."""
        if not self.is_lazy:
            return np.concatenate(self.chunks)
        import dask.array

        pairs = zip(self.chunks, self.lengths, strict=True)
        return dask.array.concatenate(
            [dask.array.from_delayed(chunk, (n, *width), dtype) for chunk, n in pairs]
        )

    def take(self, positions: Ints) -> Any:
        """The rows at these increasing positions, in memory."""
        last = int(np.searchsorted(np.cumsum(self.lengths), positions[-1], "right"))
        reached = replace(self, chunks=self.chunks[: last + 1], lengths=self.lengths[: last + 1])
        return joined(reached.map(_take, positions))

    def head(self, n_rows: int) -> Any:
        return self.take(np.arange(n_rows))

    def _tasks(self, join: Job, job: Job, shared: tuple[Any, ...]) -> Any:
        firsts, work, later = (
            np.cumsum([0, *self.lengths[:-1]]).tolist(),
            (join, job, shared),
            delayed,
        )
        if self.is_lazy:
            import dask

            # Sent once to each worker, and not searched for Dask's objects.
            work, later = dask.delayed(partial(tuple, work), traverse=False)(), dask.delayed
        return [later(_run)(*each, work) for each in zip(self.chunks, firsts, strict=True)]

    def _computed(self, tasks: Any) -> list[Any]:
        if not self.is_lazy:
            return list(Parallel(self.n_jobs, prefer="threads")(tasks))
        import dask

        return list(dask.compute(*tasks))


def _run(chunk: Any, first: int, work: tuple[Job, Job, tuple[Any, ...]]) -> Any:
    (join, job, shared), answers = work, []
    for rows, start in _batches(chunk, first):
        try:
            answers.append(job(rows, start, *shared))
        except CellError as error:  # by the user's own row number
            raise CellError(start + error.row, error.column, error.value, error.reason) from None
    return join(answers)


def _batches(chunk: Any, first: int) -> list[tuple[Any, int]]:
    """A list holds what an earlier job made of each batch."""
    if isinstance(chunk, list):
        return [(each, first + i * BATCH) for i, each in enumerate(chunk)]
    starts = range(0, n_rows_of(chunk), BATCH)
    return [(rows_at(chunk, slice(at, at + BATCH)), first + at) for at in starts]


def _take(rows: Any, first: int, positions: Ints) -> Any:
    start, stop = np.searchsorted(positions, [first, first + n_rows_of(rows)])
    return rows_at(rows, positions[start:stop] - first)


def n_rows_of(rows: Any) -> int:
    return len(rows.values if isinstance(rows, Table) else rows)


def rows_at(rows: Any, places: Any) -> Any:
    if isinstance(rows, Table):
        return Table(rows.values[places], rows.columns, rows.levels)
    return getattr(rows, "iloc", rows)[places]


def joined(batches: list[Any]) -> Any:
    import pandas as pd

    batches = [each for each in batches if n_rows_of(each)] or batches[:1]
    if isinstance(first := batches[0], Table):
        if all(each.levels == first.levels for each in batches):
            return replace(first, values=np.vstack([each.values for each in batches]))
        categories = {j: () for each in batches for j, own in enumerate(each.levels) if own}
        cells = np.vstack([each.cells() for each in batches])
        return Cells(cells, first.columns, ((),) * len(first.columns), True).coded(dict(categories))
    if isinstance(first, pd.DataFrame | pd.Series):
        return pd.concat(batches, ignore_index=True)
    return np.concatenate(batches)


def keys(seed: int, first: int, n_rows: int) -> Floats:
    """A uniform number for each row, which depends only on the seed and the row's position.

    >>> bool((keys(7, 0, 5)[3:] == keys(7, 3, 2)).all())
    True
    """
    return np.random.Generator(np.random.PCG64(seed).advance(first)).random(n_rows)


def chunk_by_chunk[Method: Callable[..., Any]](method: Method) -> Method:
    """Lets a method with an answer for each row take a Dask table, and return a Dask array."""

    @wraps(method)
    def where_rows_lie(self: Any, X: Any, **options: Any) -> Any:
        if not is_chunked(X):
            return method(self, X, **options)
        chunks, ask = Chunks.of(X), partial(getattr(self, method.__name__), **options)
        example = ask(chunks.head(1))
        return chunks.mapped(_ask, ask).as_array(example.dtype, *example.shape[1:])

    return cast(Method, where_rows_lie)


def _ask(rows: Any, first: int, ask: Job) -> Any:
    return ask(rows)
