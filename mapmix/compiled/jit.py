"""Decorators that compile with Numba, and the cache of what they compile.

``compiled``          an entry point: called from Python, cached on disk, free of the GIL.
``inner``             called from compiled code only; cannot allocate, so counts no references.
``inlined``           an ``inner`` function that is small or hot enough to inline.
``compiled_methods``  makes the methods of a NamedTuple ``inlined``. One compiled loop then serves
                      every class with those methods, and still caches.
"""

import hashlib
import inspect
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs
from numba.extending import overload_method, register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])
Class = TypeVar("Class", bound=type)

# Fused multiply-adds only: the kernels rely on NaN and infinity, which full fastmath assumes away.
_OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}, "no_cfunc_wrapper": True}
_INNER = _OPTIONS | {"_nrt": False}
_INLINED = _INNER | {"forceinline": True}


@cache
def cache_folder() -> Path:
    """A folder named after all compiled sources, since Numba misses edits to a callee's file."""
    digest = hashlib.sha256(numba.__version__.encode())
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        source = path.read_bytes()
        if b"mapmix.compiled" in source:
            digest.update(source)
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir()
    return Path(root, "mapmix", digest.hexdigest()[:16])


def compiled(function: Function) -> Function:
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    users_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(cache_folder())
    try:
        dispatcher.enable_caching()
    except RuntimeError:  # Nowhere is writable, so each process compiles for itself.
        pass
    finally:
        numba.config.CACHE_DIR = users_folder
    return cast(Function, dispatcher)


def inner(function: Function) -> Function:
    return cast(Function, register_jitable(forceinline=False, **_INNER)(function))


def inlined(function: Function) -> Function:
    return cast(Function, register_jitable(**_INLINED)(function))


_methods: dict[str, dict[type, Callable[..., Any]]] = {}


def compiled_methods(cls: Class) -> Class:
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
