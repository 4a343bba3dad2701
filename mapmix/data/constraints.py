"""What is known of the partition beforehand: some rows' classes, and rows that belong together.

Rows with one id form a *unit*, which is never divided. A row with no id is a unit by itself. The
partition prior is on partitions of the units, so that a subject counts once however often it was
measured. No cluster holds two classes, though a class may have several clusters.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mapmix.arrays import Bools, Floats, Ints
from mapmix.data.labels import NO_CLUSTER, as_labels

UNKNOWN = -1


@dataclass(frozen=True, eq=False)
class Constraints:
    """False if there are none. Each array is None or has an entry for each row."""

    classes: Ints | None = None  # 0, 1, 2, ... or UNKNOWN; the same throughout a unit
    units: Ints | None = None  # in order of first appearance

    def __bool__(self) -> bool:
        return self.classes is not None or self.units is not None

    @property
    def n_classes(self) -> int:
        return 0 if self.classes is None else int(self.classes.max()) + 1

    def refuse(self, method: str) -> None:
        if self:
            raise ValueError(
                f"{method} cannot allow for known classes or rows that belong together"
            )

    def take(self, rows: Ints | Bools) -> Constraints:
        """On some of the rows, with classes and units numbered afresh."""
        units, classes = None if self.units is None else as_labels(self.units[rows]), None
        if self.classes is not None and self.classes[rows].max() != UNKNOWN:
            classes = np.unique(np.append(self.classes[rows], UNKNOWN), return_inverse=True)[1]
            classes = classes[:-1] - 1
        return Constraints(classes, units)

    def shuffled(self, n_rows: int, rng: np.random.Generator) -> Ints:
        """The rows in a random order that keeps each unit's side by side."""
        order = rng.permutation(n_rows)
        return order if self.units is None else np.argsort(order[self.units], kind="stable")

    def sorting(self, keys: Floats, rows: Ints) -> Ints:
        """What sorts some rows by their keys. Where keys are equal, a unit's rows stay together."""
        return np.argsort(keys) if self.units is None else np.lexsort((self.units[rows], keys))

    @cached_property
    def _first_rows(self) -> Ints:
        return np.unique(self.units if self.units is not None else [], return_index=True)[1]

    def of_units(self, values: NDArray[Any], axis: int = 0) -> NDArray[Any]:
        """From an entry for each row to that of each unit's first row."""
        return values if self.units is None else values.take(self._first_rows, axis)

    def of_rows(self, values: NDArray[Any], axis: int = 0) -> NDArray[Any]:
        """From an entry for each unit to one for each row."""
        return values if self.units is None else values.take(self.units, axis)

    def totals(self, values: Floats) -> Floats:
        """(row, ...) -> (unit, ...)"""
        if self.units is None:
            return values
        totals = np.zeros((len(self._first_rows), *values.shape[1:]))
        np.add.at(totals, self.units, values)
        return totals

    def averaged(self, values: Floats) -> Floats:
        """(row, column), with its unit's mean in each row."""
        if self.units is None:
            return values
        return self.of_rows(self.totals(values) / np.bincount(self.units)[:, None])

    def leave_free(self, rows: Ints) -> Bools:
        """Whether each of these rows may move by itself to any cluster."""
        free = np.ones(len(rows), bool) if self.classes is None else self.classes[rows] == UNKNOWN
        return (
            free if self.units is None else free & (np.bincount(self.units)[self.units[rows]] < 2)
        )

    def class_counts(self, labels: Ints, n_clusters: int = 0) -> Ints:
        """(cluster, class): the rows known to be of it. Rows labelled -1 are not counted."""
        counts = np.zeros((max(n_clusters, int(labels.max()) + 1), self.n_classes), np.int64)
        if self.classes is not None:
            counted = (self.classes != UNKNOWN) & (labels != NO_CLUSTER)
            np.add.at(counts, (labels[counted], self.classes[counted]), 1)
        return counts

    def enforced(self, labels: Ints) -> Ints:
        """Labels that obey, and are unchanged if they did.

        A unit follows its first row, and a cluster keeps its commonest class. Known rows of other
        classes, or with no cluster, join their class's main cluster, which may have to be opened.
        """
        labels = self.of_rows(self.of_units(labels))
        if self.classes is None:
            return labels
        counts = self.class_counts(labels)
        owners = np.append(counts.argmax(axis=1), UNKNOWN)  # the last is for label -1
        misplaced = (self.classes != UNKNOWN) & (self.classes != owners[labels])
        if not misplaced.any():
            return labels
        kept = counts * (owners[:-1, None] == np.arange(self.n_classes))
        homes = np.vstack([kept, np.zeros(self.n_classes)]).argmax(axis=0)
        homeless = ~kept.any(axis=0)
        homes[homeless] = len(kept) + np.arange(homeless.sum())
        return np.where(misplaced, homes[self.classes], labels)


FREE = Constraints()


def read_classes(known: Any, n_rows: int) -> tuple[Ints, tuple[Any, ...]]:
    """Each row's position among the sorted classes, or UNKNOWN; and those classes.

    >>> read_classes(["b", None, "a", float("nan"), -1], 5)
    (array([ 1, -1,  0, -1, -1]), ('a', 'b'))
    """
    cells = _one_a_row("known", known, n_rows)
    codes, classes = cells.mask(cells.isin([-1, "-1", ""])).factorize(sort=True)
    plain = (each.item() if isinstance(each, np.generic) else each for each in classes)
    names = (int(each) if isinstance(each, float) and each % 1 == 0 else each for each in plain)
    return codes.astype(np.int64), tuple(n if isinstance(n, int | float) else str(n) for n in names)


def read_ids(together: Any, n_rows: int) -> Ints:
    """A number for each id, and one of its own for each row that has none."""
    cells = _one_a_row("together", together, n_rows)
    codes = cells.mask(cells.isin([""])).factorize()[0]
    return as_labels(np.where(codes < 0, n_rows + np.arange(n_rows), codes))


def shared_classes(classes: Ints, names: tuple[Any, ...], ids: Ints) -> Ints:
    """One known row gives its class to all that share its id."""
    of_unit = np.full(ids.max() + 1, UNKNOWN)
    np.maximum.at(of_unit, ids, classes)
    for row in np.flatnonzero((classes != UNKNOWN) & (classes != of_unit[ids])):
        raise ValueError(
            f"rows that belong together with row {np.argmax(ids == ids[row])} are known to be of "
            f"two classes, {names[classes[row]]!r} and {names[of_unit[ids[row]]]!r}"
        )
    return of_unit[ids]


def _one_a_row(argument: str, values: Any, n_rows: int) -> Any:
    import pandas as pd

    cells = np.array(values, dtype=object)
    if cells.shape not in ((n_rows,), (n_rows, 1)):
        found = f"its shape is {cells.shape}" if cells.ndim else f"it is {values!r}"
        raise ValueError(f"{argument} must have one entry a row ({n_rows}); {found}")
    return pd.Series(cells.ravel(), dtype=object)
