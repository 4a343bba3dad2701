"""Cluster names of any kind, as whole numbers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mapmix.arrays import Ints

NO_CLUSTER = -1  # the label of a row that was not modelled


class Labelled:
    """Something that stands for one partition, and so may be passed wherever labels may."""

    def row_labels(self) -> Ints:
        """A label for each of the user's rows."""
        return np.asarray(self.labels)  # type: ignore[attr-defined]


def cluster_names(labels: Any) -> NDArray[Any]:
    """Each row's label as it was given. Another library's estimate may hold them as ``labels``."""
    if isinstance(labels, Labelled):
        return labels.row_labels()
    return np.asarray(getattr(labels, "labels", labels))


def as_labels(labels: Any, n_rows: int | None = None) -> Ints:
    """Cluster names of any kind, renumbered 0, 1, 2, ... in order of first appearance."""
    import pandas as pd

    names = cluster_names(labels)
    if names.ndim != 1 or len(names) != (len(names) if n_rows is None else n_rows):
        expected = "" if n_rows is None else f" ({n_rows})"
        raise ValueError(f"labels must have one entry a row{expected}; its shape is {names.shape}")
    numbers = np.asarray(pd.factorize(names)[0], dtype=np.int64)
    if (numbers < 0).any():
        raise ValueError(f"labels has no value for row {np.argmin(numbers)}")
    return numbers
