"""What a family of mixture components must provide. Samplers, searches and plots use only this.

A component is a conjugate pair: rows x ~ h(x) exp(T(x)'eta - B(eta)), and a prior on eta that can
be integrated out. A family is a frozen dataclass whose fields are the prior's hyperparameters, with
None for those to be sampled. It answers five questions:

score      ``log_marginals``: log f_k of each cluster, in closed form
move       ``encode``: the compiled ``Kernel``, which adds a row, removes one, and predicts
learn      ``hypermodel``: priors on the hyperparameters left out, and a step that draws them
separate   ``features``, ``curvatures`` and ``expected_log_likelihood``: the geometry of T
simulate   ``draw_parameters``: the clusters' own densities, drawn from their posterior

Here X is always float64 of shape (row, column), and labels number the clusters 0, 1, 2, ...
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from mapmix.arrays import Floats, Ints
from mapmix.data.levels import Levels
from mapmix.data.prepared import PreparedTable, prepare_table
from mapmix.data.table import Table
from mapmix.models.algebra import NUMPY, Algebra
from mapmix.models.geometry import LINEAR, Curvature, Quadratic
from mapmix.models.hyperpriors import Hypermodel, Values

# A kernel answers NaN when leaving a row out would shrink a sum by more than this factor.
CANCELLATION = 1e-6


class Kernel(Protocol):
    """A NamedTuple of constants with two compiled methods, each acting on eight clusters at once.

    ``cluster`` is a LaneArray of the family's fields, ``x`` one encoded row, and ``size`` the
    Lanes of cluster sizes before any change.
    """

    def log_predictive(self, cluster: Any, x: Floats, size: Any, step: Any) -> Any:
        """log p(x | the cluster's other rows), less ``log_base``.

        ``step`` is +1 where x would join the cluster, and -1 where it is already counted there.
        NaN at -1 asks for that cluster to be rebuilt without x.
        """

    def update(self, cluster: Any, x: Floats, size: Any, step: Any) -> None:
        """Add x where ``step`` is +1 and remove it where -1. Refresh derived fields even at 0."""


class Encoding(NamedTuple):
    """A table as the kernel sees it."""

    kernel: Kernel
    rows: Floats  # (row, any width), C-contiguous
    empty: Floats  # the fields of a cluster with no rows; derived fields may be left 0
    log_base: Floats  # (row,): the part of each log predictive that no cluster affects


class Densities(Protocol):
    """One density for each of K clusters."""

    @property
    def means(self) -> Floats:
        """(cluster, column)"""

    @property
    def covariances(self) -> Floats:
        """(cluster, column, column)"""

    def log_density(self, X: Floats) -> Floats:
        """(row, cluster), with NaN cells integrated out."""

    def simulate(
        self, labels: Ints, rng: np.random.Generator, given: Floats | None = None
    ) -> Floats:
        """A row from each labelled cluster. Cells of ``given`` that are not NaN are conditions."""


@dataclass(frozen=True, eq=False, repr=False)
class Component(ABC):
    _MATRICES: ClassVar[tuple[str, ...]] = ()  # fields in which a vector stands for a diagonal
    is_draw: ClassVar[bool] = False  # true of what ``with_values`` makes, which is used briefly

    @property
    def hyperparameters(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def left_out(self) -> tuple[str, ...]:
        """The names of the hyperparameters that have no value."""
        return tuple(name for name, value in self.hyperparameters.items() if value is None)

    @property
    def fits_variances(self) -> bool:
        """Whether a variance is left out, and so could shrink onto rows that are equal."""
        return False

    @property
    def is_conditional(self) -> bool:
        """Whether some columns are taken as given, so that clusters may cross in space."""
        return False

    def with_values(self, values: Values) -> Self:
        """With some fields set to a draw, at the table's full width. Quick, and so unchecked."""
        drawn = object.__new__(type(self))
        vars(drawn).update(self.hyperparameters, is_draw=True)
        for name, value in values.items():
            is_diagonal = name in self._MATRICES and np.ndim(value) == 1
            vars(drawn)[name] = np.diag(value) if is_diagonal else value
        return drawn

    def checked(self) -> Self:
        return replace(self)

    def filled_from(self, other: Component) -> Self:
        """This prior, with what it leaves out taken from another of its family."""
        if type(other) is not type(self):
            return self
        return replace(self, **{name: other.hyperparameters[name] for name in self.left_out})

    def categories(self, columns: tuple[str, ...]) -> dict[int, Levels]:
        """The position of each column that holds categories, with its levels if they are set."""
        return {}

    def sets_columns_aside(self, n_columns: int) -> bool:
        """Whether a table of this width should lose its constant and dependent columns."""
        return False

    def prepared(self, X: Any, **options: Any) -> tuple[PreparedTable, Self]:
        """X as this family sees it, and the family with its columns named to suit that."""
        return prepare_table(X, self, **options), self

    @abstractmethod
    def for_table(self, table: Table) -> Self:
        """This prior with its values at the table's full width.

        Raises ValueError if a value has another width, or a cell is outside the family's support.
        NaN cells are missing values and pass. The methods below assume that this has been called.
        """

    @staticmethod
    @abstractmethod
    def formula(X: Any, labels: Any, algebra: Algebra, **hyperparameters: Any) -> Any:
        """log f_k of each cluster, written once for arrays and for PyMC's symbolic tensors."""

    def log_marginals(self, X: Floats, labels: Ints) -> Floats:
        return np.asarray(self.formula(X, labels, NUMPY, **self.hyperparameters))

    @abstractmethod
    def encode(self, X: Floats) -> Encoding: ...

    def log_h_in_kernel(self, X: Floats) -> Floats:
        """The part of log h(x) that ``log_base`` leaves to the kernel, up to terms affine in T."""
        # The log of any density of the family will do. One drawn given every row is finite on each.
        together = np.zeros(len(X), dtype=np.int64)
        density = self.draw_parameters(X, together, 1, np.random.default_rng(0))
        return np.asarray(density.log_density(X)[:, 0] - self.encode(X).log_base)

    def hypermodel(self, X: Floats) -> Hypermodel:
        """Hyperpriors for whatever is left out, placed by X. Its NaN cells play no part."""
        raise ValueError(f"{type(self).__name__} needs values for {', '.join(self.left_out)}")

    def features(self, X: Floats) -> Floats:
        """The terms of which T(x) is a linear or quadratic function."""
        return X

    def feature_names(self, columns: tuple[str, ...]) -> tuple[str, ...]:
        return columns

    def curvatures(self) -> tuple[Curvature, ...]:
        """Nested families of separating functions, simplest first. The last spans T."""
        return (LINEAR,)

    @abstractmethod
    def expected_log_likelihood(self, rows: Floats) -> Quadratic:
        """E[log likelihood of x | a cluster's rows] as a function of ``features(x)``.

        Terms that are the same for every cluster may be left out.
        """

    @abstractmethod
    def draw_parameters(
        self, X: Floats, labels: Ints, n_clusters: int, rng: np.random.Generator
    ) -> Densities:
        """A posterior draw for each cluster; for one with no rows, a draw from the prior."""

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and _plain(self) == _plain(other)

    def __hash__(self) -> int:
        return hash(type(self))

    def __repr__(self) -> str:
        given = {name: value for name, value in self.hyperparameters.items() if value is not None}
        shown = ", ".join(f"{name}={_show(value)}" for name, value in given.items())
        return f"{type(self).__name__}({shown})"


def _plain(component: Any) -> list[Any]:
    values = component.hyperparameters.values()
    return [value.tolist() if isinstance(value, np.ndarray) else value for value in values]


def _show(value: Any) -> str:
    if not isinstance(value, float | np.ndarray):
        return repr(value)
    style: Any = {"float_kind": "{:.6g}".format}
    text = np.array2string(np.asarray(value), separator=", ", formatter=style, threshold=100)
    return " ".join(text.split())
