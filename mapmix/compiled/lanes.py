"""Eight floats that compiled code treats as one number.

A formula written for one cluster, with ``Lanes`` in place of floats, evaluates eight clusters in
the time of one. Numba's own vectoriser needs long loops, and a mixture has few clusters. LLVM maps
the operations below to whatever vector instructions the processor has.

Lanes take ``+ - * /`` and comparisons, with each other or with plain numbers, and ``lanes[i]``
reads one. They exist in compiled code only.
"""

import operator
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from mapmix.arrays import Floats

WIDTH = 8

type Lanes = Any  # WIDTH floats
type LaneArray = Any  # memory read and written a Lanes at a time, without bounds checks

_FLOATS, _INTS = ir.VectorType(ir.DoubleType(), WIDTH), ir.VectorType(ir.IntType(64), WIDTH)
_BITS, _POSITIONS = ir.VectorType(ir.IntType(1), WIDTH), ir.VectorType(ir.IntType(32), WIDTH)


def _new_type(name: str, representation: Any) -> Any:
    cls = globals()[name] = type(name, (types.Type,), {"__module__": __name__})  # picklable
    register_model(cls)(lambda manager, kind: models.PrimitiveModel(manager, kind, representation))
    return cls(name)


_lanes = _new_type("_LanesType", _FLOATS)
_mask = _new_type("_MaskType", _BITS)
_lane_array = _new_type("_LaneArrayType", _FLOATS.as_pointer())
_array = object()  # stands for any C-contiguous array of floats in a signature


def aligned_zeros(*shape: int) -> Floats:
    """Zeros of shape (*shape, WIDTH) in which no Lanes straddles two cache lines."""
    size = int(np.prod(shape)) * WIDTH
    memory = np.zeros(size + WIDTH)
    start = -memory.ctypes.data // 8 % WIDTH
    return memory[start : start + size].reshape(*shape, WIDTH)


def _convert(context: Any, builder: Any, value: Any, given: Any, wanted: Any) -> Any:
    if wanted is _array:
        return context.make_array(given)(context, builder, value).data
    if wanted == _lanes and given != _lanes:
        number = context.cast(builder, value, given, types.float64)
        first = builder.insert_element(_FLOATS(None), number, ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, _POSITIONS(None))
    return context.cast(builder, value, given, wanted)


def _operation(result: Any, *wanted: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Turn a function that emits LLVM instructions into one that compiled code can call."""

    def decorate(emit: Callable[..., Any]) -> Callable[..., Any]:
        def typer(_: Any, *given: Any) -> Any:
            def generate(context: Any, builder: Any, _: Any, packed: Any) -> Any:
                values = zip(cgutils.unpack_tuple(builder, packed[0]), given, wanted, strict=True)
                emitted = emit(builder, *(_convert(context, builder, *each) for each in values))
                return context.get_dummy_value() if result == types.none else emitted

            for kind, expected in zip(given, wanted, strict=True):
                if expected is _array and (kind.layout, kind.dtype) != ("C", types.float64):
                    return None
            return result(types.StarArgTuple.from_types(given)), generate

        typer.__name__, typer.__doc__ = emit.__name__, emit.__doc__
        return cast(Callable[..., Any], intrinsic(typer))

    return decorate


def _call_llvm(builder: Any, name: str, result: Any, *values: Any) -> Any:
    signature = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), values)


@_operation(_lanes, _lanes)
def broadcast(builder: Any, number: Any) -> Any:
    """The same number in every lane."""
    return number


@_operation(_lanes)
def lane_numbers(builder: Any) -> Any:
    """0, 1, ..., WIDTH - 1."""
    return _FLOATS([float(lane) for lane in range(WIDTH)])


@_operation(_lanes, _mask, _lanes, _lanes)
def where(builder: Any, mask: Any, if_true: Any, if_false: Any) -> Any:
    return builder.select(mask, if_true, if_false)


@_operation(_lanes, _lanes, _lanes)
def maximum(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


@_operation(_lanes, _lanes)
def sqrt(builder: Any, lanes: Any) -> Any:
    return _call_llvm(builder, f"llvm.sqrt.v{WIDTH}f64", _FLOATS, lanes)


@_operation(types.int64, _mask)
def count(builder: Any, mask: Any) -> Any:
    """The number of true lanes."""
    bits = builder.zext(builder.bitcast(mask, ir.IntType(WIDTH)), ir.IntType(64))
    return builder.ctpop(bits)


@_operation(types.float64, _lanes)
def largest(builder: Any, lanes: Any) -> Any:
    for step in (4, 2, 1):
        other = builder.shuffle_vector(lanes, lanes, _POSITIONS([i ^ step for i in range(WIDTH)]))
        lanes = builder.select(builder.fcmp_ordered(">", lanes, other), lanes, other)
    return builder.extract_element(lanes, ir.IntType(32)(0))


@_operation(_lanes, _lanes)
def cumulative(builder: Any, lanes: Any) -> Any:
    """Running sums; the last lane holds the total."""
    for step in (1, 2, 4):
        earlier = _POSITIONS([i - step if i >= step else WIDTH for i in range(WIDTH)])
        lanes = builder.fadd(lanes, builder.shuffle_vector(lanes, _FLOATS(None), earlier))
    return lanes


@_operation(_lanes, _array, _lanes)
def lookup(builder: Any, table: Any, positions: Any) -> Any:
    """table[positions], for whole-numbered positions."""
    positions, found = builder.fptosi(positions, _POSITIONS), _FLOATS(None)
    for lane in map(ir.IntType(32), range(WIDTH)):
        entry = builder.load(builder.gep(table, [builder.extract_element(positions, lane)]))
        found = builder.insert_element(found, entry, lane)
    return found


@_operation(_lane_array, _array)
def as_lanes(builder: Any, memory: Any) -> Any:
    """A view whose entry i is floats WIDTH i to WIDTH (i + 1) of an array. Keep the array alive."""
    return builder.bitcast(memory, _FLOATS.as_pointer())


@_operation(_lane_array, _lane_array, types.int64)
def skip(builder: Any, memory: Any, entries: Any) -> Any:
    """The view that starts some entries further on."""
    return builder.gep(memory, [entries])


@_operation(_lanes, _lanes)
def binary_exponent(builder: Any, lanes: Any) -> Any:
    """floor(log2(lanes)), for positive lanes."""
    biased = builder.lshr(builder.bitcast(lanes, _INTS), _INTS([52] * WIDTH))
    as_float = builder.bitcast(builder.or_(biased, _INTS([0x433 << 52] * WIDTH)), _FLOATS)
    return builder.fsub(as_float, _FLOATS([2.0**52 + 1023] * WIDTH))


@_operation(_lanes, _lanes)
def power_of_two(builder: Any, exponent: Any) -> Any:
    """2 ** exponent, for whole numbers from -1022 to 1023."""
    biased = builder.bitcast(builder.fadd(exponent, _FLOATS([2.0**52 + 1023] * WIDTH)), _INTS)
    return builder.bitcast(builder.shl(biased, _INTS([52] * WIDTH)), _FLOATS)


def _define(symbol: Any, operation: Callable[..., Any], on: Callable[..., bool]) -> None:
    """Make a Python operator mean ``operation`` for the types that ``on`` accepts."""
    by_arity = {
        1: lambda a: operation(a),
        2: lambda a, b: operation(a, b),
        3: lambda a, b, c: operation(a, b, c),
    }

    def choose(*kinds: Any) -> Any:
        return by_arity[len(kinds)] if on(*kinds) else None

    overload(symbol, strict=False, jit_options={"forceinline": True, "_nrt": False})(choose)


def _define_arithmetic(symbol: Any, in_place: Any, instruction: str) -> None:
    @_operation(_lanes, _lanes, _lanes)
    def calculate(builder: Any, left: Any, right: Any) -> Any:
        return getattr(builder, instruction)(left, right, flags=["contract"])

    for each in (symbol, in_place):
        _define(each, calculate, on=lambda *kinds: _lanes in kinds)


def _define_comparison(symbol: Any, sign: str) -> None:
    @_operation(_mask, _lanes, _lanes)
    def compare(builder: Any, left: Any, right: Any) -> Any:
        return builder.fcmp_ordered(sign, left, right)

    _define(symbol, compare, on=lambda *kinds: _lanes in kinds)


@_operation(_lanes, _lanes)
def _negate(builder: Any, lanes: Any) -> Any:
    return builder.fneg(lanes)


@_operation(types.float64, _lanes, types.int64)
def _read_lane(builder: Any, lanes: Any, lane: Any) -> Any:
    return builder.extract_element(lanes, lane)


@_operation(_lanes, _lane_array, types.int64)
def _load(builder: Any, memory: Any, entry: Any) -> Any:
    return builder.load(builder.gep(memory, [entry]), align=8)


@_operation(types.none, _lane_array, types.int64, _lanes)
def _store(builder: Any, memory: Any, entry: Any, lanes: Any) -> None:
    builder.store(lanes, builder.gep(memory, [entry]), align=8)


_define_arithmetic(operator.add, operator.iadd, "fadd")
_define_arithmetic(operator.sub, operator.isub, "fsub")
_define_arithmetic(operator.mul, operator.imul, "fmul")
_define_arithmetic(operator.truediv, operator.itruediv, "fdiv")
_define_comparison(operator.lt, "<")
_define_comparison(operator.le, "<=")
_define_comparison(operator.gt, ">")
_define_comparison(operator.ge, ">=")
_define_comparison(operator.eq, "==")
_define(operator.neg, _negate, on=lambda *kinds: kinds[0] == _lanes)
_define(operator.getitem, _read_lane, on=lambda *kinds: kinds[0] == _lanes)
_define(operator.getitem, _load, on=lambda *kinds: kinds[0] == _lane_array)
_define(operator.setitem, _store, on=lambda *kinds: kinds[0] == _lane_array)
