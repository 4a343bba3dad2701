"""exp, log and dot products for Lanes, good to a few units in the last place."""

import math

from mapmix.compiled.jit import inlined
from mapmix.compiled.lanes import LaneArray, Lanes, binary_exponent, maximum, power_of_two, where

# log 2 in two parts, so that a whole multiple of the first is exact.
_LOG_2_HIGH, _LOG_2_LOW = 0.693147180369123816490, 1.90821492927058770002e-10
_ROUNDER = 1.5 * 2.0**52  # adding and subtracting this rounds to a whole number
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(14))
_ATANH_SERIES = tuple(1 / (2 * power + 1) for power in range(10))


@inlined
def exp(x: Lanes) -> Lanes:
    """exp(x) for x up to 709. Below -700 it is 0, which spares the slow subnormal numbers."""
    # exp(x) = 2^k exp(r), with |r| <= log(2) / 2.
    bounded = maximum(-700.0, x)
    k = (bounded * (1 / math.log(2)) + _ROUNDER) - _ROUNDER
    r = bounded - k * _LOG_2_HIGH - k * _LOG_2_LOW
    # Terms are paired (Estrin's scheme) so that the processor need not wait for each in turn.
    c, r2 = _EXP_SERIES, r * r
    r4 = r2 * r2
    low = (c[0] + c[1] * r) + (c[2] + c[3] * r) * r2
    middle = (c[4] + c[5] * r) + (c[6] + c[7] * r) * r2
    high = (c[8] + c[9] * r) + (c[10] + c[11] * r) * r2 + (c[12] + c[13] * r) * r4
    series = (low + middle * r4) + high * (r4 * r4)
    return where(x < -700.0, 0.0, series * power_of_two(k))


@inlined
def log(x: Lanes) -> Lanes:
    """log(x) for finite x from 1e-300 to 1e300; NaN where x is not positive."""
    # x = 2^k m with m near 1, and log m = 2 atanh(s) with s = (m - 1) / (m + 1).
    k = binary_exponent(x * math.sqrt(2))
    scale = power_of_two(k)
    s = (x - scale) / (x + scale)
    c, s2 = _ATANH_SERIES, s * s
    s4 = s2 * s2
    s8 = s4 * s4
    low = (c[0] + c[1] * s2) + (c[2] + c[3] * s2) * s4
    high = (c[4] + c[5] * s2) + (c[6] + c[7] * s2) * s4
    series = (low + high * s8) + (c[8] + c[9] * s2) * (s8 * s8)
    return (s + s) * series + where(x > 0.0, k * math.log(2), math.nan)


@inlined
def log1p(x: Lanes) -> Lanes:
    """log(1 + x), accurate for small x."""
    rounded = 1.0 + x
    return log(rounded) + (x - (rounded - 1.0)) / rounded


@inlined
def plus_dot(total: Lanes, left: LaneArray, right: LaneArray, length: int) -> Lanes:
    """total + the sum of left[i] right[i], four terms at a time so that none waits for another."""
    i = 0
    while i + 4 <= length:
        first = left[i] * right[i] + left[i + 1] * right[i + 1]
        total += first + (left[i + 2] * right[i + 2] + left[i + 3] * right[i + 3])
        i += 4
    if length & 2:
        total += left[i] * right[i] + left[i + 1] * right[i + 1]
    if length & 1:
        total += left[length - 1] * right[length - 1]
    return total
