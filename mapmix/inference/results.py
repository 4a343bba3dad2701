"""What inference returns. Every result carries its model and its data."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from mapmix.arrays import Ints
from mapmix.data.labels import NO_CLUSTER, Labelled
from mapmix.data.prepared import PreparedTable
from mapmix.models.mixture import Mixture


class Result(Labelled):
    """``model`` and ``data`` may be fields or properties.

    ``row_labels`` is the partition that it stands for, by default its ``labels``. ``data`` is None
    only in an estimate made from bare labels.
    """

    if TYPE_CHECKING:

        @property
        def model(self) -> Any: ...

        @property
        def data(self) -> PreparedTable | None: ...


class HoldsResult(Labelled):
    """An estimator, which stands for its ``result_`` once it is fitted."""

    result_: Any

    def row_labels(self) -> Ints:
        result_of(self)  # refuses one that has not been fitted
        labels: Ints = self.result_.row_labels()
        return labels

    @property
    def data(self) -> PreparedTable:
        """The table that was fitted."""
        table: PreparedTable = self.result_.data
        return table


def result_of(source: Any) -> Any:
    """An estimator's result. Anything else is returned as it is."""
    if not isinstance(source, HoldsResult):
        return source
    if "result_" not in vars(source):
        raise ValueError(f"this {type(source).__name__} has not been fitted; call its fit first")
    return result_of(source.result_)


def data_of(source: Any) -> PreparedTable | None:
    """A result's table; None for bare labels or draws."""
    result = result_of(source)
    return result.data if isinstance(result, Result) else None


def mixture_of(source: Any) -> Mixture | None:
    """A Bayesian result's model; None for anything else."""
    result = result_of(source)
    model = result.model if isinstance(result, Result) else None
    return model if isinstance(model, Mixture) else None


@dataclass(frozen=True, eq=False, repr=False)
class Estimate(Result):
    """One partition, numbered in order of first appearance, and its score under ``model``.

    ``labels`` has an entry for each of the user's rows: -1 for one that was not modelled.
    """

    labels: Ints
    log_joint: float
    model: Mixture
    data: PreparedTable | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if self.data is not None and len(self.labels) != len(self.data.used):
            object.__setattr__(self, "labels", self.data.to_all_rows(self.labels, NO_CLUSTER))

    @property
    def sizes(self) -> Ints:
        return np.bincount(self.labels[self.labels != NO_CLUSTER])

    @property
    def n_clusters(self) -> int:
        return len(self.sizes)

    def __repr__(self) -> str:
        sizes = np.array2string(self.sizes, separator=", ", threshold=30, max_line_width=200)
        return f"{type(self).__name__}(sizes={sizes}, log_joint={self.log_joint:.3f})"
