"""A digest of a function and of all that it refers to, which Numba would freeze into its code."""

import hashlib
import inspect
import types
from collections.abc import Iterator
from typing import Any

import numpy as np


def fingerprint(*values: Any) -> str:
    """The same in every process, until a function, a constant or a class that they reach changes.

    Comments and line numbers play no part.
    """
    return hashlib.sha256("\0".join(_contents(values, (), {})).encode()).hexdigest()


def source_of(value: Any) -> types.FunctionType | None:
    """The Python function to compile, unless Numba has its own version of it."""
    function = getattr(value, "py_func", value) if callable(value) else None
    ordinary = inspect.isfunction(function) and not str(function.__module__).startswith("numpy")
    return function if ordinary else None


def names_in(code: types.CodeType) -> tuple[str, ...]:
    nested = (names_in(each) for each in code.co_consts if isinstance(each, types.CodeType))
    return sum(nested, code.co_names)


def _contents(value: Any, names: tuple[str, ...], seen: dict[Any, int]) -> Iterator[str]:
    """``names`` are those that the enclosing function may look up in a module."""
    function, parts = source_of(value), list[Any]()
    if function or inspect.ismodule(value):
        is_new = (key := function or (value, names)) not in seen
        yield f"#{seen.setdefault(key, len(seen))}"
        if not is_new:
            return
    if function:
        names, space = names_in(function.__code__), function.__globals__
        parts = [function.__module__, function.__code__, function.__defaults__]
        parts += [space[name] for name in names if name in space]
        parts += [cell.cell_contents for cell in function.__closure__ or ()]
    elif inspect.ismodule(value):
        is_numpy = value.__name__.startswith("numpy")  # which loads its parts as they are used
        parts = [value.__name__, *(vars(value).get(name) for name in names if not is_numpy)]
    elif isinstance(value, types.CodeType):
        parts = [value.co_name, value.co_code, value.co_names, value.co_varnames, value.co_consts]
    elif inspect.isclass(value) and hasattr(value, "_fields"):
        methods = [each for name, each in vars(value).items() if not name.startswith("_")]
        parts = [value.__module__, value.__name__, value._fields, *filter(source_of, methods)]
    elif isinstance(value, np.ndarray):
        parts = [value.dtype.str, value.shape, value.tobytes()]
    elif isinstance(value, tuple):
        parts = [len(value), *value]
    else:
        yield getattr(value, "__qualname__", None) or repr(value)
    for part in parts:
        yield from _contents(part, names, seen)
