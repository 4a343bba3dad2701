"""How a component or a partition prior, whatever its fields, becomes a PyMC random variable.

Its real-valued fields become inputs of the variable, so any of them may be random. The rest stay
in a ``Template``, which puts the object together again from numbers or from tensors.
"""

import copy
import inspect
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.initial_point import make_initial_point_expression
from pytensor.compile.mode import Mode
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.op import RandomVariable

from mapmix.models.component import Component
from mapmix.models.priors.partition_priors import PartitionPrior

# These operations call the library's own Python by design, which a user need not hear about.
warnings.filterwarnings("ignore", "Numba will use object mode to run mapmix")

UNCOMPILED = Mode(linker="py", optimizer=None)


def _map_reals(
    owner: Any, change: Callable[[str, Any], Any], rebuild: Callable[..., Any], path: str = ""
) -> Any:
    """``owner`` with ``change(name, value)`` for each real field, through nested components.

    Names are those of ``with_values``: kappa0 of a Product's ``parts[0]`` is "part0_kappa0".
    """
    if _real(owner):
        return change(path, owner)

    def mapped(item: Any, name: str) -> Any:
        return _map_reals(item, change, rebuild, name)

    if isinstance(owner, Component | PartitionPrior):
        names, prefix = [field.name for field in fields(owner) if field.init], path and f"{path}_"
        return rebuild(
            owner, **{each: mapped(getattr(owner, each), prefix + each) for each in names}
        )
    if isinstance(owner, dict):
        return {
            key: item if _real(item) else mapped(item, f"{path}{key}")
            for key, item in owner.items()
        }
    if isinstance(owner, tuple | list):
        stem = path.removesuffix("s")
        items = [
            item if _real(item) else mapped(item, f"{stem}{i}") for i, item in enumerate(owner)
        ]
        return getattr(owner, "_make", type(owner))(items)
    return owner


def real_fields(owner: Any) -> dict[str, Any]:
    found: dict[str, Any] = {}
    _map_reals(owner, found.setdefault, _replace_unchecked)
    return found


def _real(value: Any) -> bool:
    return isinstance(value, float) or (isinstance(value, np.ndarray) and value.dtype.kind == "f")


def _replace_unchecked(owner: Any, /, **values: Any) -> Any:
    twin = copy.copy(owner)
    for name, value in values.items():
        object.__setattr__(twin, name, value)
    return twin


@dataclass(frozen=True, eq=False)
class Template:
    """A valid component or partition prior, whose real fields are there to be replaced."""

    example: Any

    def with_numbers(self, values: Iterable[Any]) -> Any:
        remaining = (float(value) if np.ndim(value) == 0 else np.array(value) for value in values)
        return _map_reals(self.example, lambda *_: next(remaining), replace)

    def with_tensors(self, values: Sequence[Any]) -> Any:
        remaining: Iterator[Any] = iter(values)
        return _map_reals(self.example, lambda *_: next(remaining), _replace_unchecked)


@dataclass(frozen=True, eq=False)
class Given:
    """What a user gave: an object checked at the starting values of its symbolic fields."""

    example: Any
    symbolic: dict[str, Any]

    @classmethod
    def take(cls, kind: type, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Given:
        """Build a ``kind``, removing its own keywords and leaving those meant for PyMC."""
        signature = inspect.signature(kind)
        own = {name: keywords.pop(name) for name in signature.parameters if name in keywords}
        call = signature.bind(*arguments, **own)
        symbolic = {name: v for name, v in call.arguments.items() if isinstance(v, Variable)}
        for name, value in symbolic.items():
            if signature.parameters[name].annotation is int:
                raise ValueError(f"{name} must be a fixed whole number, not a PyMC variable")
            call.arguments[name] = starting_value(value).astype(float)[()]
        return cls(kind(*call.args, **call.kwargs), symbolic)

    def tensors(self, full: Any) -> list[Any]:
        """The real fields of ``full``, which is the example at the table's full width."""
        starts, widened = real_fields(self.example), real_fields(full)
        if fixed := [name for name in self.symbolic if name not in widened]:
            raise ValueError(f"{', '.join(fixed)} must be fixed, not a PyMC variable")
        return [
            _widened(name, pt.cast(self.symbolic[name], "float64"), starts[name], value)
            if name in self.symbolic
            else pt.constant(np.array(value), dtype="float64")
            for name, value in widened.items()
        ]


def _widened(name: str, tensor: Any, start: Any, full: Any) -> Any:
    """Widen the tensor as the family widened its starting value, from ``start`` to ``full``."""
    shape = np.shape(full)
    if np.shape(start) == shape:
        return pt.specify_shape(tensor, shape) if shape else tensor
    if np.shape(start) == shape[len(shape) - np.ndim(start) :]:
        # Repeated everywhere, or else only where needed: along a diagonal, or up to some padding.
        for pattern in (np.ones(shape), 1.0 * (full != 0)):
            if np.array_equal(pattern * start, full):
                return pattern * tensor
    raise ValueError(f"as a PyMC variable, {name} must have the shape {shape}")


def starting_value(tensor: Any) -> Any:
    """The value at the initial point of the model that is being built."""
    if isinstance(tensor, Constant):
        return np.asarray(tensor.data)
    model = pm.Model.get_context(error_if_none=False)
    upstream = set(ancestors([tensor]))
    if rvs := [rv for rv in (model.free_RVs if model else []) if rv in upstream]:
        starts = make_initial_point_expression(
            free_rvs=rvs, rvs_to_transforms={}, initval_strategies=model.rvs_to_initial_values
        )
        parents = set(ancestors([tensor], blockers=rvs))
        nearest = {rv: start for rv, start in zip(rvs, starts, strict=True) if rv in parents}
        tensor = graph_replace(tensor.copy(), nearest, strict=False)
    return np.asarray(pytensor.function([], tensor, mode=UNCOMPILED, accept_inplace=True)())


class TemplateRV(RandomVariable):  # type: ignore[misc]
    """A random variable whose last inputs are the real fields of its template."""

    __props__ = (*RandomVariable.__props__, "template")

    def __init__(self, template: Any, **properties: Any) -> None:
        super().__init__(**properties)
        self.template, name = template, type(template.example).__name__
        self._print_name = (name, rf"\operatorname{{{name}}}")

    def __str__(self) -> str:
        return f"mapmix.{self._print_name[0]}"

    @classmethod
    def variable(cls, inputs: list[Any], ndim: int, rng: Any, **properties: Any) -> Any:
        axes = (
            ",".join(f"i{i}_{axis}" for axis in range(value.ndim)) for i, value in enumerate(inputs)
        )
        signature = ",".join(f"({names})" for names in axes) + ("->(n)", "->(n,d)")[ndim - 1]
        op = cls(name=cls.__name__, signature=signature, **properties)
        rng = pytensor.shared(np.random.default_rng()) if rng is None else rng
        return op.make_node(rng, None, *inputs).default_output()

    def rng_fn(self, rng: np.random.Generator, *inputs_and_size: Any) -> Any:
        *inputs, size = inputs_and_size
        if size:
            raise ValueError(f"{self} has no batch dimensions; use pm.draw(..., draws=)")
        return self.simulate(rng, *inputs)


def named_distribution(base: type, kind: type) -> Any:
    """``base``, taking the arguments of ``kind`` where it would take an instance."""
    leading = base.leading_arguments  # type: ignore[attr-defined]

    def gathered(arguments: tuple[Any, ...], keywords: dict[str, Any]) -> list[Any]:
        first = [*arguments[: len(leading)]]
        first += [keywords.pop(name) for name in leading[len(first) :] if name in keywords]
        if len(first) < len(leading):
            raise ValueError(f"{kind.__name__} needs {leading[len(first)]}")
        return [*first, Given.take(kind, arguments[len(leading) :], keywords)]

    def register(cls: type, name: str, *arguments: Any, **keywords: Any) -> Any:
        return base(name, *gathered(arguments, keywords), **keywords)

    def dist(cls: type, *arguments: Any, **keywords: Any) -> Any:
        return base.dist(*gathered(arguments, keywords), **keywords)  # type: ignore[attr-defined]

    usage = ", ".join(["name", *leading, *inspect.signature(kind).parameters])
    namespace = {
        "__new__": register,
        "dist": classmethod(dist),
        "__module__": "mapmix.pymc",
        "__doc__": f"``{kind.__name__}({usage}, ...)``: a ``{base.__name__}`` distribution, "
        f"whose real parameters may be PyMC variables.\n\n{inspect.getdoc(kind)}".split(">>>")[0],
    }
    return type(base)(kind.__name__, (base,), namespace)
