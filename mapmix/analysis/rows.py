"""Between the user's rows, in which questions are asked and answered, and the modelled ones."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mapmix.data.labels import cluster_names
from mapmix.inference.results import data_of


def on_used_rows(source: Any, labels: Any) -> NDArray[Any]:
    """The labels of the rows that ``source`` modelled, which for bare draws are all of them."""
    data = data_of(source)
    return cluster_names(labels) if data is None else data.to_used_rows(labels)


def on_all_rows(source: Any, values: NDArray[Any], blank: float = np.nan) -> NDArray[Any]:
    """The modelled rows' values, with ``blank`` for each row that ``source`` left out."""
    data = data_of(source)
    return values if data is None else data.to_all_rows(values, blank)
