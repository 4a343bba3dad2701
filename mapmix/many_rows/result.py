"""The result for a long table: a fit that holds only a subset, and a label for every row."""

from dataclasses import replace
from typing import Any

import numpy as np

from mapmix.arrays import Floats, Ints
from mapmix.clustering import Clustering
from mapmix.data.chunks import Chunks
from mapmix.data.labels import NO_CLUSTER
from mapmix.data.subset import Census, Subset, marks_of
from mapmix.inference.em.result import labels_from
from mapmix.inference.progress import progress_bar
from mapmix.inference.results import HoldsResult
from mapmix.many_rows.placing import Placer, placer_of
from mapmix.report.described import Described


class ManyRows(Described, HoldsResult):
    """What ``mm.cluster`` and ``mm.fit_block_mixture`` return for a table of very many rows.

    Attributes
    ----------
    labels, probabilities, outliers, used
        Of every row. For a Dask table they are Dask arrays.
    sizes
        (group,): the number of rows with each label.
    result_
        The ``Clustering`` or ``BlockClustering``, whose rows are those at ``subset.positions``.
        Its other attributes, such as ``model``, ``posterior`` and ``best``, are this result's too.
    """

    labels: Any
    outliers: Any
    kept_probabilities: Floats | None = None
    _chunks: Chunks | None = None

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "result_":
            raise AttributeError(name)
        return getattr(self.result_, name)

    def __dir__(self) -> list[str]:
        own = dir(self.result_) if "result_" in vars(self) else []
        return sorted({*super().__dir__(), *(name for name in own if not name.startswith("_"))})

    def __repr__(self) -> str:
        if not isinstance(self.result_, Clustering):
            return f"{self.result_!r} in {self.subset.n_rows:,} rows"
        details = repr(self.result_).replace(
            f"Outliers: {self.result_.outliers.sum():,}",
            f"Outliers: {self.subset.census.outliers:,}",
        )
        return "\n".join([f"ManyRows(sizes={self.sizes.tolist()})", *details.splitlines()[1:]])

    @property
    def subset(self) -> Subset:
        subset: Subset = self.result_.data.subset
        return subset

    @property
    def sizes(self) -> Ints:
        return self.subset.census.sizes

    @property
    def probabilities(self) -> Any:
        if self.kept_probabilities is not None:
            return self.kept_probabilities
        return self.predict_proba(self._rows("result.predict_proba(X)"))

    @property
    def used(self) -> Any:
        """The rows that are not empty."""
        return self.labels != NO_CLUSTER

    def row_labels(self) -> Ints:
        return np.asarray(self.labels)

    def predict_proba(self, X: Any, **options: Any) -> Any:
        """Any rows' probabilities of each group; NaN for a wholly empty row."""
        return self.placer.predict_proba(X, **options)

    def predict(self, X: Any) -> Any:
        """Each row's most probable group; -1 for a wholly empty row."""
        return self.placer.predict(X)

    def score_samples(self, X: Any) -> Any:
        """The log density of each row's observed cells."""
        return self.placer.score_samples(X)

    def outlier_probability(self, X: Any) -> Any:
        """A row is an outlier if this is above a half."""
        return self.placer.outlier_probability(X)

    def cut(self, n_clusters: int, X: Any = None) -> ManyRows:
        """Exactly so many groups, from the same draws. A loaded result needs its table again."""
        if not isinstance(self.result_, Clustering):
            raise ValueError("a fit by EM cannot be cut; fit again with n_components")
        chunks = self._rows("result.cut(k, X)") if X is None else Chunks.of(X)
        if chunks.n_rows != self.subset.n_rows:
            raise ValueError(
                f"X has {chunks.n_rows:,} rows, but {self.subset.n_rows:,} were fitted"
            )
        fit, subset = self.result_.cut(n_clusters), self.subset
        return with_every_row(chunks, fit, subset.positions, subset.chances, progress=False)

    @property
    def placer(self) -> Any:
        """What answers for any rows. Unlike this result, it holds nothing that grows with them."""
        return placer_of(self.result_)

    def _rows(self, instead: str) -> Chunks:
        if self._chunks is None:
            raise ValueError(f"a saved result does not hold the table; pass it again, as {instead}")
        return self._chunks


def with_every_row(
    chunks: Chunks, fit: Clustering, positions: Ints, chances: Floats, progress: bool
) -> ManyRows:
    """From a fit to the rows at those positions. Groups are numbered by size in the whole table."""
    marks, probabilities, census = mark_rows(chunks, fit.data, Placer.of(fit, chances), progress)
    order = np.argsort(-census.sizes, kind="stable") if fit.groups else np.arange(fit.n_clusters)
    fit, census = _in_order(fit, order), census._replace(sizes=census.sizes[order])
    subset = describe_subset(chunks, positions, chances, fit.labels, census)
    fit = replace(fit, data=replace(fit.data, subset=subset))
    if fit.posterior is not None:
        post = replace(fit.posterior, data=fit.data)
        groups = fit.groups and replace(fit.groups, fit=post)
        best = fit.best and replace(fit.best, data=fit.data)
        fit = replace(fit, posterior=post, groups=groups, best=best)
    return assembled(chunks, fit, marks, probabilities, order)


def mark_rows(
    chunks: Chunks, data: Any, placer: Any, progress: bool
) -> tuple[Chunks, Floats | None, Census]:
    """Each row's marks, which stay where it lies; its probabilities, if that is in memory."""
    with progress_bar(f"Labelling {chunks.n_rows:,} rows", show=progress):
        if chunks.is_lazy:
            marks, probabilities = chunks.mapped(_marks, data, placer, keep=True), None
        else:
            own, shares = zip(*chunks.map(_placed, data, placer), strict=True)
            marks, probabilities = replace(chunks, chunks=own), np.vstack(shares)
        by_batch = marks.map(_census, placer.n_clusters)
    return marks, probabilities, Census._make(map(sum, zip(*by_batch, strict=True)))


def describe_subset(
    chunks: Chunks, positions: Ints, chances: Floats, labels: Ints, census: Census
) -> Subset:
    sizes = np.append(census.sizes, census.unplaced)
    weights = np.maximum(sizes[labels], 1) / chances
    weights /= np.bincount(labels + 1, 1 / chances)[labels + 1]
    return Subset(chunks.n_rows, positions, chances, weights / weights.mean(), census)


def assembled(
    chunks: Chunks, fit: Any, marks: Chunks, probabilities: Floats | None, order: Ints
) -> ManyRows:
    whole, numbers = ManyRows(), np.append(np.argsort(order), NO_CLUSTER)
    whole.result_, whole._chunks = fit, chunks
    whole.labels = marks.mapped(_renumbered, numbers).as_array(np.int64)
    whole.outliers = marks.mapped(_outliers).as_array(bool)
    whole.kept_probabilities = None if probabilities is None else probabilities[:, order]
    return whole


def _placed(rows: Any, first: int, data: Any, placer: Any) -> tuple[Any, Floats]:
    shares = placer.predict_proba(rows := data.match(rows))
    outliers = placer.outlier_probability(rows) > 0.5
    return marks_of(labels_from(shares), shares, outliers, rows.values), shares


def _marks(*arguments: Any) -> Any:
    return _placed(*arguments)[0]


def _census(marks: Any, first: int, n_groups: int) -> Census:
    return Census.of(marks, n_groups)


def _renumbered(marks: Any, first: int, numbers: Ints) -> Ints:
    return np.asarray(numbers[marks["label"]])


def _outliers(marks: Any, first: int) -> Any:
    return marks["outliers"]


def _in_order(fit: Clustering, order: Ints) -> Clustering:
    if (groups := fit.groups) is None:
        return fit
    numbers = np.append(np.argsort(order), NO_CLUSTER)
    by_row: dict[str, Any] = {
        "labels": numbers[groups.labels],
        "probabilities": groups.probabilities[:, order],
    }
    blending = groups.blending[np.ix_(order, order)]
    groups = replace(groups, piece_groups=numbers[groups.piece_groups], blending=blending, **by_row)
    return replace(fit, groups=groups, **by_row)
