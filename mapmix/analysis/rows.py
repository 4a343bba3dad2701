"""Between the user's rows, in which questions are asked and answered, and the modelled ones."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mapmix.arrays import Ints
from mapmix.data.labels import NO_CLUSTER, Labelled, cluster_names
from mapmix.inference.results import data_of


def on_used_rows(source: Any, labels: Any) -> NDArray[Any]:
    """The labels of the rows that ``source`` modelled, which for bare draws are all of them."""
    data = data_of(source)
    return cluster_names(labels) if data is None else data.to_used_rows(labels)


def on_all_rows(source: Any, values: NDArray[Any], blank: float = np.nan) -> NDArray[Any]:
    """The modelled rows' values, with ``blank`` for each row that ``source`` left out."""
    data = data_of(source)
    return values if data is None else data.to_all_rows(values, blank)


def on_shared_rows(a: Any, b: Any) -> tuple[NDArray[Any], NDArray[Any], Callable[[Ints], Ints]]:
    """Two clusterings on the rows that have a cluster in both, and the way back to all rows."""
    source = min(a, b, key=lambda each: len(data.values) if (data := data_of(each)) else np.inf)
    if (data := data_of(source)) and data.subset:  # Its labels may reach beyond the modelled rows.
        names = cluster_names(a), cluster_names(b)
        if names[0].shape == names[1].shape == (data.subset.n_rows,):
            own = (x for x, each in zip(names, (a, b), strict=True) if isinstance(each, Labelled))
            used = np.all([x != NO_CLUSTER for x in own], axis=0)
            places = used.cumsum() - 1
            return names[0][used], names[1][used], lambda x: np.where(used, x[places], NO_CLUSTER)
    first, second = on_used_rows(source, a), on_used_rows(source, b)
    return first, second, lambda x: on_all_rows(source, x, NO_CLUSTER)
