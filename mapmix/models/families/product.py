"""Families that are independent given the cluster, each on its own columns.

Marginals multiply and sufficient statistics are set side by side, so a product of conjugate
exponential families is one too.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, NamedTuple, Self

import numpy as np

from mapmix.arrays import Floats, Ints
from mapmix.compiled.jit import compiled_methods
from mapmix.compiled.lanes import LaneArray, Lanes, skip
from mapmix.data.levels import Levels
from mapmix.data.positions import block_positions
from mapmix.data.table import Table, default_names
from mapmix.models.algebra import NUMPY, Algebra
from mapmix.models.component import Component, Densities, Encoding, Kernel
from mapmix.models.geometry import Curvature, Quadratic
from mapmix.models.hyperpriors import Hypermodel, Step, Values

Group = tuple[str | int, ...]
Positions = tuple[tuple[int, ...], ...]


@dataclass(frozen=True, eq=False, repr=False)
class Product(Component):
    """One model for a mixed table: a dict from groups of columns to their families.

    A group is a column's name or position, or a tuple or range of them. Every column of the table
    must be in exactly one group. Whatever a family leaves out is sampled.

    >>> import mapmix as mm
    >>> mm.Product({("height", "weight"): mm.NormalInverseWishart(), "visits": mm.PoissonGamma()})
    Product({('height', 'weight'): NormalInverseWishart(), 'visits': PoissonGamma()})

    Attributes
    ----------
    parts, groups
        The families, and the columns of each. ``product["visits"]`` is that column's family.
    positions
        Where each group's columns were in the table that the model last met.
    """

    parts: Any
    groups: Any = ()
    positions: Any = ()

    def __post_init__(self) -> None:
        parts, groups = self.parts, self.groups
        if isinstance(parts, Mapping):
            parts, groups = tuple(parts.values()), tuple(parts)
        if not isinstance(parts, tuple | list) or not parts or len(parts) != len(groups):
            raise ValueError(
                "Product needs a dict from columns to families, such as "
                '{("a", "b"): mm.NormalInverseWishart(), "c": mm.PoissonGamma()}'
            )
        for part, group in zip(parts, groups, strict=True):
            if not isinstance(part, Component):
                raise ValueError(f"{group!r} needs a family such as mm.Normal(), not {part!r}")
        object.__setattr__(self, "parts", tuple(parts))
        object.__setattr__(self, "groups", tuple(map(_as_group, groups)))
        object.__setattr__(self, "positions", tuple(tuple(map(int, p)) for p in self.positions))

    def __getitem__(self, column: str | int) -> Component:
        for part, group in zip(self.parts, self.groups, strict=True):
            if column in group:
                found: Component = part
                return found
        raise KeyError(column)

    def __repr__(self) -> str:
        keys = (group[0] if len(group) == 1 else group for group in self.groups)
        pairs = (f"{key!r}: {part!r}" for key, part in zip(keys, self.parts, strict=True))
        return f"Product({{{', '.join(pairs)}}})"

    @property
    def left_out(self) -> tuple[str, ...]:
        pairs = zip(self.parts, self.groups, strict=True)
        return tuple(f"{name} (of {group[0]!r})" for part, group in pairs for name in part.left_out)

    def filled_from(self, other: Component) -> Self:
        if not isinstance(other, Product) or other.positions != self.positions:
            return self
        pairs = zip(self.parts, other.parts, strict=True)
        return replace(self, parts=tuple(own.filled_from(theirs) for own, theirs in pairs))

    def _located(self, columns: tuple[str, ...]) -> Positions:
        known: Positions = self.positions
        if columns == default_names(sum(map(len, known))):  # a bare array, in the fitted order
            return known
        return block_positions(self.groups, columns, "the Product")

    def categories(self, columns: tuple[str, ...]) -> dict[int, Levels]:
        found: dict[int, Levels] = {}
        for part, own in zip(self.parts, self._located(columns), strict=True):
            within = part.categories(tuple(columns[j] for j in own))
            found |= {own[j]: levels for j, levels in within.items()}
        return found

    def for_table(self, table: Table) -> Self:
        positions, parts = self._located(table.columns), []
        for part, own in zip(self.parts, positions, strict=True):
            parts.append(part.for_table(table.select(own)))
        return replace(self, parts=tuple(parts), positions=positions)

    def _split(self, X: Floats) -> Iterator[tuple[Component, Floats]]:
        for part, own in zip(self.parts, self.positions, strict=True):
            yield part, X.take(own, axis=1)

    @staticmethod
    def formula(X: Any, labels: Any, algebra: Algebra, **product: Any) -> Any:
        pairs = zip(product["parts"], product["positions"], strict=True)
        return sum(
            part.formula(X[:, list(own)], labels, algebra, **part.hyperparameters)
            for part, own in pairs
        )

    def log_marginals(self, X: Floats, labels: Ints) -> Floats:
        return np.asarray(sum(part.log_marginals(own, labels) for part, own in self._split(X)))

    def encode(self, X: Floats) -> Encoding:
        # In a fixed order, so that the same families compile once however they are listed.
        encodings = [part.encode(own) for part, own in self._split(X)]
        return reduce(_paired, sorted(encodings, key=lambda each: type(each.kernel).__name__))

    def log_h_in_kernel(self, X: Floats) -> Floats:
        return np.asarray(sum(part.log_h_in_kernel(own) for part, own in self._split(X)))

    def hypermodel(self, X: Floats) -> Hypermodel:
        return _ProductHypermodel(self, X)

    @property
    def fits_variances(self) -> bool:
        return any(part.fits_variances for part in self.parts)

    @property
    def is_conditional(self) -> bool:
        return any(part.is_conditional for part in self.parts)

    def with_values(self, values: Values) -> Self:
        """Part 0's kappa0 is named "part0_kappa0", and so on."""
        parts = (part.with_values(_of_part(i, values)) for i, part in enumerate(self.parts))
        return super().with_values({"parts": tuple(parts)})

    def checked(self) -> Self:
        return replace(self, parts=tuple(part.checked() for part in self.parts))

    def features(self, X: Floats) -> Floats:
        return np.hstack([part.features(own) for part, own in self._split(X)])

    def _names_by_part(self, columns: tuple[str, ...]) -> list[tuple[str, ...]]:
        pairs = zip(self.parts, self.positions, strict=True)
        return [part.feature_names(tuple(columns[j] for j in own)) for part, own in pairs]

    def feature_names(self, columns: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(name for names in self._names_by_part(columns) for name in names)

    def curvatures(self) -> tuple[Curvature, ...]:
        """At each stage, every part's next family, or its last once it has no more."""
        names = self._names_by_part(default_names(sum(map(len, self.positions))))
        edges = np.cumsum([0, *map(len, names)]).tolist()
        by_part = [part.curvatures() for part in self.parts]
        stages = []
        for stage, deepest in enumerate(max(by_part, key=len)):
            ellipses: list[Floats] = []
            products: list[tuple[int, int]] = []
            for own, first, last in zip(by_part, edges, edges[1:], strict=False):
                curvature = own[min(stage, len(own) - 1)]
                ellipses += [np.pad(A, (first, edges[-1] - last)) for A in curvature.ellipses]
                products += [(first + a, first + b) for a, b in curvature.products]
            stages.append(Curvature(deepest.name, tuple(ellipses), tuple(products)))
        return tuple(stages)

    def expected_log_likelihood(self, rows: Floats) -> Quadratic:
        from scipy.linalg import block_diag

        terms = [part.expected_log_likelihood(own) for part, own in self._split(rows)]
        centre, linear = np.hstack([t.centre for t in terms]), np.hstack([t.linear for t in terms])
        constant = sum(t.constant for t in terms)
        if all(t.quadratic is None for t in terms):
            return Quadratic(centre, constant, linear)
        blocks = [np.diag(0 * t.linear) if t.quadratic is None else t.quadratic for t in terms]
        return Quadratic(centre, constant, linear, block_diag(*blocks))

    def draw_parameters(
        self, X: Floats, labels: Ints, n_clusters: int, rng: np.random.Generator
    ) -> ProductDensities:
        drawn = (part.draw_parameters(own, labels, n_clusters, rng) for part, own in self._split(X))
        return ProductDensities(tuple(drawn), self.positions)


class _ProductHypermodel(Hypermodel):
    """The parts' hypermodels are independent given the partition."""

    def __init__(self, product: Product, X: Floats) -> None:
        self.positions = product.positions
        parts = enumerate(product._split(X))
        self.parts = {i: part.hypermodel(own) for i, (part, own) in parts if part.left_out}
        self.priors = _joined({i: part.priors for i, part in self.parts.items()})

    def start(self) -> Values:
        return _joined({i: part.start() for i, part in self.parts.items()})

    def hyperparameters(self, values: Values, algebra: Algebra = NUMPY) -> Values:
        parts = self.parts.items()
        return _joined({i: part.hyperparameters(_of_part(i, values), algebra) for i, part in parts})

    def log_weight(self, values: Values, X: Floats, labels: Ints) -> float:
        return sum(
            part.log_weight(_of_part(i, values), X.take(self.positions[i], axis=1), labels)
            for i, part in self.parts.items()
        )

    def given(self, X: Floats, labels: Ints) -> Step:
        parts = self.parts.items()
        steps = {i: part.given(X.take(self.positions[i], axis=1), labels) for i, part in parts}
        return lambda values, rng: _joined(
            {i: step(_of_part(i, values), rng) for i, step in steps.items()}
        )


def _joined(by_part: dict[int, Values]) -> Values:
    return {f"part{i}_{name}": x for i, values in by_part.items() for name, x in values.items()}


def _of_part(number: int, values: Values) -> Values:
    prefix = f"part{number}_"
    return {name.removeprefix(prefix): x for name, x in values.items() if name.startswith(prefix)}


@dataclass(frozen=True, eq=False)
class ProductDensities:
    parts: tuple[Densities, ...]
    positions: Positions

    def _in_table_order(self, blocks: list[Floats]) -> Floats:
        return np.hstack(blocks).take(np.argsort(np.concatenate(self.positions)), axis=1)

    @property
    def means(self) -> Floats:
        return self._in_table_order([part.means for part in self.parts])

    @property
    def covariances(self) -> Floats:
        n_clusters, d = self.means.shape
        covariances = np.zeros((n_clusters, d, d))
        for part, own in zip(self.parts, self.positions, strict=True):
            covariances[:, *np.ix_(own, own)] = part.covariances
        return covariances

    def log_density(self, X: Floats) -> Floats:
        pairs = zip(self.parts, self.positions, strict=True)
        return np.asarray(sum(part.log_density(X.take(own, axis=1)) for part, own in pairs))

    def simulate(
        self, labels: Ints, rng: np.random.Generator, given: Floats | None = None
    ) -> Floats:
        blocks = [
            part.simulate(labels, rng, None if given is None else given.take(own, axis=1))
            for part, own in zip(self.parts, self.positions, strict=True)
        ]
        return self._in_table_order(blocks)


def _paired(left: Encoding, right: Encoding) -> Encoding:
    kernel = PairKernel(left.kernel, right.kernel, left.rows.shape[1], len(left.empty))
    rows, empty = np.hstack([left.rows, right.rows]), np.append(left.empty, right.empty)
    return Encoding(kernel, np.ascontiguousarray(rows), empty, left.log_base + right.log_base)


def _as_group(group: Any) -> Group:
    members = [group] if isinstance(group, str) or not np.iterable(group) else list(group)
    if not members or not all(isinstance(each, str | int | np.integer) for each in members):
        raise ValueError(f"a group must be one or more names or positions, not {group!r}")
    return tuple(str(each) if isinstance(each, str) else int(each) for each in members)


# The compiled predictive of two independent families. Longer products nest these pairs.


@compiled_methods
class PairKernel(NamedTuple):
    left: Kernel
    right: Kernel
    cells: int  # so much of an encoded row is the left kernel's
    fields: int  # and so many of a cluster's fields

    def log_predictive(self, cluster: LaneArray, x: Floats, size: Lanes, step: Lanes) -> Lanes:
        left = self.left.log_predictive(cluster, x[: self.cells], size, step)
        rest = skip(cluster, self.fields)
        return left + self.right.log_predictive(rest, x[self.cells :], size, step)

    def update(self, cluster: LaneArray, x: Floats, size: Lanes, step: Lanes) -> None:
        self.left.update(cluster, x[: self.cells], size, step)
        self.right.update(skip(cluster, self.fields), x[self.cells :], size, step)
