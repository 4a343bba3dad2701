"""Decorators that compile with Numba.

``compiled``          an entry point: called from Python, cached on disk, free of the GIL.
``inner``             called from compiled code only; cannot allocate, so counts no references.
``inlined``           an ``inner`` function that is small or hot enough to inline.
``compiled_methods``  makes the methods of a NamedTuple ``inlined``. One compiled loop then serves
                      every class with those methods, and still caches.
"""

import inspect
from collections.abc import Callable
from typing import Any, cast

import numba
from numba.core.registry import CPUDispatcher
from numba.extending import overload_method

from mapmix.compiled.cache import DiskCache

# Fused multiply-adds only: the kernels rely on NaN and infinity, which full fastmath assumes away.
_OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}, "no_cfunc_wrapper": True}
_INNER = _OPTIONS | {"_nrt": False, "forceinline": False}
_INLINED = _INNER | {"forceinline": True}
_UNWRAPPED = {"nopython": True, "no_cpython_wrapper": True}  # Python calls the original function


def compiled[Function: Callable[..., Any]](function: Function) -> Function:
    """It may also be one that is ``inner`` to others."""
    function = getattr(function, "py_func", function)
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    dispatcher._cache = DiskCache(function)
    return cast(Function, dispatcher)


class _Inner(CPUDispatcher):  # type: ignore[misc]
    """Compiled once for each set of types, whoever calls it, and whatever constants they pass."""

    def get_call_template(self, args: Any, kws: Any) -> Any:
        return super().get_call_template(tuple(map(numba.types.unliteral, args)), kws)

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        return self.py_func(*arguments, **named)


def inner[Function: Callable[..., Any]](function: Function) -> Function:
    return cast(Function, _Inner(function, targetoptions=_INNER | _UNWRAPPED))


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    return cast(Function, _Inner(function, targetoptions=_INLINED | _UNWRAPPED))


_methods: dict[str, dict[type, Callable[..., Any]]] = {}


def compiled_methods[Class: type](cls: Class) -> Class:
    for name, method in vars(cls).items():
        if inspect.isfunction(method) and not name.startswith("_"):
            if name not in _methods:
                _dispatch_on_class(name, inspect.signature(method))
            _methods[name][cls] = method
    return cls


def _dispatch_on_class(name: str, signature: inspect.Signature) -> None:
    """Methods of one name must take the same number of arguments in every class."""
    by_class = _methods[name] = {}

    def choose(self: Any, *arguments: Any) -> Callable[..., Any] | None:
        return by_class.get(self.instance_class)

    choose.__signature__ = signature  # type: ignore[attr-defined]
    overload_method(numba.types.BaseNamedTuple, name, strict=False, jit_options=_INLINED)(choose)
