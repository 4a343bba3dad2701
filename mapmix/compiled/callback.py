"""Call a user's function from cached loops without compiling it into them.

The function is compiled by itself, in memory, and the loops receive only its address. They are
therefore compiled once for all such functions, and nothing of a user's is ever cached on disk.
"""

import ctypes
import types
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, cast

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from mapmix.arrays import Floats
from mapmix.compiled.fingerprint import fingerprint, names_in, source_of
from mapmix.compiled.lanes import LaneArray

_POINTER = numba.types.CPointer(numba.float64)
_SIGNATURE = numba.void(_POINTER, _POINTER, numba.int64)


@dataclass(frozen=True, eq=False)
class Callback:
    """function(first, rest), for points that are those two laid end to end.

    The machine code takes ``(points, values, n)``, with points of shape (coordinate, n). It fills
    in those of the n values that are NaN.
    """

    recipe: tuple[Any, ...]  # the arguments of ``callback``
    code: Any

    def __call__(self, points: Floats) -> Floats:
        """(point, coordinate) -> (point,)"""
        columns, values = np.ascontiguousarray(points.T, float), np.full(len(points), np.nan)
        pointer = ctypes.POINTER(ctypes.c_double)
        self.code.ctypes(
            columns.ctypes.data_as(pointer), values.ctypes.data_as(pointer), len(values)
        )
        return values

    def __reduce__(self) -> tuple[Any, ...]:
        return callback, self.recipe


_by_content: dict[Hashable, Callback] = {}
by_address: dict[int, Callback] = {}


def callback(function: Callable[..., float], n_first: int, rest: tuple[int, ...]) -> Callback:
    """``rest`` is the second argument's shape. Compiles again if anything it uses has changed."""
    key = fingerprint(function), n_first, rest
    if key not in _by_content:
        code = _compile(function, n_first, rest)
        _by_content[key] = by_address[code.address] = Callback((function, n_first, rest), code)
    return _by_content[key]


def _compile(function: Callable[..., float], n_first: int, rest: tuple[int, ...]) -> Any:
    jitted, is_number = _with_helpers(function, ()), not rest
    width = n_first + (1 if is_number else rest[0])

    def fill(points: Any, values: Any, n: int) -> None:
        point, value = np.empty(width), np.nan
        for i in range(n):
            if values[i] == values[i]:
                continue
            repeated = value == value  # as in a run of empty clusters
            for j in range(width):
                repeated &= point[j] == points[j * n + i]
                point[j] = points[j * n + i]
            if not repeated:
                value = call(point)
            values[i] = value

    def with_number(point: Floats) -> Any:
        return jitted(point[:n_first], point[n_first])

    def with_vector(point: Floats) -> Any:
        return jitted(point[:n_first], point[n_first:])

    call = numba.njit(with_number if is_number else with_vector)
    return numba.cfunc(_SIGNATURE)(fill)


def _with_helpers(value: Any, callers: tuple[Any, ...]) -> Any:
    """A fresh compiled copy of a Python function, in which those it calls are compiled too."""
    function = source_of(value)
    if function is None:
        return value
    names = dict(function.__globals__)
    used = {name: names[name] for name in names_in(function.__code__) if name in names}
    within = (*callers, function)
    if function in callers:
        raise TypeError(f"{function.__name__} calls itself")
    names |= {name: _with_helpers(each, within) for name, each in used.items()}
    cells = (_with_helpers(cell.cell_contents, within) for cell in function.__closure__ or ())
    closure = tuple(map(types.CellType, cells))
    copy = types.FunctionType(function.__code__, names, None, function.__defaults__, closure)
    return numba.njit(error_model="numpy")(copy)


def _call_address(_: Any, address: Any, points: Any, values: Any, n: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        kind = ir.FunctionType(ir.VoidType(), [each.type for each in given[1:]])
        builder.call(builder.inttoptr(given[0], kind.as_pointer()), given[1:])
        return context.get_dummy_value()

    return numba.void(numba.int64, points, values, numba.int64), generate


# In compiled code: run the Callback at this address on one point for each lane.
call_address = cast(Callable[[int, LaneArray, LaneArray, int], None], intrinsic(_call_address))
