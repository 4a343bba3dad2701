"""Pass a NamedTuple between compiled functions by its address.

Numba passes a tuple by copying it, seven words for each array, which costs more than a predictive.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import types
from numba.core import cgutils
from numba.core.imputils import impl_ret_borrowed
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, intrinsic, lower_getattr_generic, models, register_model

Tuple = TypeVar("Tuple")


class _Reference(types.Type):  # type: ignore[misc]
    def __init__(self, target: Any) -> None:
        self.target = target
        super().__init__(f"Reference({target})")


class _FieldTypes(AttributeTemplate):  # type: ignore[misc]
    key = _Reference

    def generic_resolve(self, reference: _Reference, name: str) -> Any:
        return dict(zip(reference.target.fields, reference.target, strict=True)).get(name)


def _pointer_model(manager: Any, reference: _Reference) -> Any:
    pointer = manager.lookup(reference.target).get_value_type().as_pointer()
    return models.PrimitiveModel(manager, reference, pointer)


def _load_field(context: Any, builder: Any, reference: _Reference, address: Any, name: str) -> Any:
    position = reference.target.fields.index(name)
    value = builder.load(cgutils.gep_inbounds(builder, address, 0, position))
    return impl_ret_borrowed(context, builder, reference.target[position], value)


def _by_reference(_: Any, target: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return cgutils.alloca_once_value(builder, values[0])

    return _Reference(target)(target), generate


register_model(_Reference)(_pointer_model)
infer_getattr(_FieldTypes)
lower_getattr_generic(_Reference)(_load_field)

# For an argument of the entry point that calls it; the result has the same fields.
by_reference = cast(Callable[[Tuple], Tuple], intrinsic(_by_reference))
