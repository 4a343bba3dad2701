"""One column of a tile, held in registers: 64 rows as eight Lanes.

Eight independent sums keep the processor's multipliers busy, where one would leave them waiting.
"""

from typing import Any

from mapmix.compiled.jit import inlined
from mapmix.compiled.lanes import WIDTH, LaneArray, Lanes, broadcast
from mapmix.inference.em.steps.state import TILE

type Strip = Any
LENGTH = TILE // WIDTH


@inlined
def filled(number: float) -> Strip:
    x = broadcast(number)
    return x, x, x, x, x, x, x, x


@inlined
def load(memory: LaneArray, strip: int) -> Strip:
    m, i = memory, strip * LENGTH
    return m[i], m[i + 1], m[i + 2], m[i + 3], m[i + 4], m[i + 5], m[i + 6], m[i + 7]


@inlined
def store(memory: LaneArray, strip: int, values: Strip) -> None:
    m, i = memory, strip * LENGTH
    m[i], m[i + 1], m[i + 2], m[i + 3], m[i + 4], m[i + 5], m[i + 6], m[i + 7] = values


@inlined
def add_product(s: Strip, a: Strip, b: Strip) -> Strip:
    """s + a b, row by row."""
    return (
        s[0] + a[0] * b[0], s[1] + a[1] * b[1], s[2] + a[2] * b[2], s[3] + a[3] * b[3],
        s[4] + a[4] * b[4], s[5] + a[5] * b[5], s[6] + a[6] * b[6], s[7] + a[7] * b[7],
    )  # fmt: skip


@inlined
def product(a: Strip, b: Strip) -> Strip:
    return add_product(filled(-0.0), a, b)  # Adding -0 changes nothing, so it is compiled away.


@inlined
def dot(a: Strip, b: Strip) -> Lanes:
    """Lanes that add up to the sum over rows of a b."""
    even = a[0] * b[0] + a[2] * b[2] + a[4] * b[4] + a[6] * b[6]
    return even + (a[1] * b[1] + a[3] * b[3] + a[5] * b[5] + a[7] * b[7])
