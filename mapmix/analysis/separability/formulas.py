"""A separating function in writing, with enough digits that it still separates."""

import numpy as np

from mapmix.arrays import Floats
from mapmix.models.geometry import Quadratic


def formula(
    function: Quadratic, names: tuple[str, ...], points: Floats, most_terms: int | None = None
) -> str:
    """A positive multiple of the function, whose heaviest term has coefficient 1 or -1.

    Rounding moves the function by less than 1 within the box that ``points`` span. Part of a
    function would not separate, so one of more than ``most_terms`` is described instead.
    """
    origin = _origin(points)
    function, extents = function.about(origin), np.abs(points - origin).max(axis=0)
    factors = list(map(_factor, names, origin, strict=True))
    terms = list(zip(function.linear, extents, factors, strict=True))
    if function.quadratic is not None:
        upper = np.triu(2 * function.quadratic - np.diag(np.diag(function.quadratic)))
        terms[:0] = [
            (upper[a, b], extents[a] * extents[b], _product(factors[a], factors[b]))
            for a, b in np.argwhere(upper)
        ]
    coefficients = np.array([term[0] for term in terms])
    sizes = np.abs(coefficients) * [term[1] for term in terms]
    digits = int(np.clip(np.ceil(np.log10(sizes.sum() + abs(function.constant))) + 1, 3, 17))
    heaviest = np.argsort(-sizes)[: max(1, (sizes > 0.01 / len(sizes)).sum())]
    if most_terms is not None and len(heaviest) > most_terms:
        return _in_words(function, names, extents)
    unit, kept = abs(coefficients[heaviest[0]]), np.sort(heaviest)
    parts = [f"{coefficients[k] / unit:+.{digits}g}" for k in kept]
    parts = [
        f"{part[0]} {'' if part[1:] == '1' else part[1:] + ' '}{terms[k][2]}"
        for part, k in zip(parts, kept, strict=True)
    ]
    if abs(function.constant) > 0.01:
        parts.append(_signed(f"{function.constant / unit:+.{digits}g}"))
    text = " ".join(parts)
    return text[2:] if text[0] == "+" else "-" + text[2:]


def _in_words(function: Quadratic, names: tuple[str, ...], extents: Floats) -> str:
    reach = np.abs(function.linear) * extents
    if function.quadratic is not None:
        reach += extents * (np.abs(function.quadratic) @ extents)
    *first, last = (names[j] for j in np.argsort(-reach)[:3])
    return f"a function of {len(names)} variables, chiefly {', '.join(first)} and {last}"


def _origin(points: Floats) -> Floats:
    """0, or a round number near the points for a feature that lies far from 0."""
    low, high = points.min(axis=0), points.max(axis=0)
    return np.array(
        [
            0.0
            if abs(least) <= 30 * span
            else round(least, -int(np.log10(span)))
            if span
            else least
            for least, span in zip(low.tolist(), (high - low).tolist(), strict=True)
        ]
    )


def _signed(number: str) -> str:
    return f"{number[0]} {number[1:]}"


def _factor(name: str, origin: float) -> str:
    if origin == 0:
        return name if name.isidentifier() else f"({name})"
    return f"({name} {_signed(f'{-origin:+}'.removesuffix('.0'))})"


def _product(first: str, second: str) -> str:
    return f"{first}^2" if first == second else f"{first} {second}"
