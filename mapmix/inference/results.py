"""What inference returns."""

from dataclasses import dataclass

import numpy as np

from mapmix.arrays import Ints
from mapmix.models.mixture import Mixture


@dataclass(frozen=True, eq=False, repr=False)
class Estimate:
    """One partition, numbered in order of first appearance, and its score under ``model``."""

    labels: Ints
    log_joint: float
    model: Mixture

    @property
    def sizes(self) -> Ints:
        return np.bincount(self.labels)

    @property
    def n_clusters(self) -> int:
        return len(self.sizes)

    def __repr__(self) -> str:
        sizes = np.array2string(self.sizes, separator=", ", threshold=30, max_line_width=200)
        return f"{type(self).__name__}(sizes={sizes}, log_joint={self.log_joint:.3f})"
