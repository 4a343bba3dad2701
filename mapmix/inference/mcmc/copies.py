"""Rows that are copies of others, as in a bootstrap sample or a file appended to itself.

With its variance free to shrink, a Normal cluster would close in on each set of copies. So where
copies abound, chains run on the originals, and every copy goes with its original.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mapmix.arrays import Floats, Ints
from mapmix.data.constraints import FREE, Constraints
from mapmix.data.repeats import copied_from
from mapmix.models.mixture import Mixture

_SHARE_THAT_MATTERS = 0.1  # of the rows; fewer copies cannot pull the variances down


@dataclass(frozen=True, eq=False)
class Originals:
    """``places`` gives each row's position among the originals. None: every row is one."""

    places: Ints | None = None

    @classmethod
    def of(cls, X: Floats, model: Mixture, constraints: Constraints = FREE) -> Originals:
        complete = np.flatnonzero(~np.isnan(X).any(axis=1))
        if not (model.component.fits_variances and len(complete)):
            return cls()
        source = np.arange(len(X))
        source[complete] = complete[copied_from(X[complete], _SHARE_THAT_MATTERS * len(X))]
        for keys in (constraints.classes, constraints.units):
            if keys is not None:  # an equal row of another class or unit is no copy
                source = np.where(keys[source] == keys, source, np.arange(len(X)))
        is_original = source == np.arange(len(X))
        return cls() if is_original.all() else cls((np.cumsum(is_original) - 1)[source])

    def rows(self, values: NDArray[Any], axis: int = 0) -> NDArray[Any]:
        """Only the originals' entries."""
        if self.places is None:
            return values
        return values.take(np.unique(self.places, return_index=True)[1], axis)

    def constraints(self, of_all_rows: Constraints) -> Constraints:
        if self.places is None:
            return of_all_rows
        return of_all_rows.take(self.rows(np.arange(len(self.places))))

    def spread(self, values: NDArray[Any], axis: int = -1) -> NDArray[Any]:
        """From an entry for each original to one for each row."""
        return values if self.places is None else values.take(self.places, axis)
