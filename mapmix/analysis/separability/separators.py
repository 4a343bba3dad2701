"""Two sets of points either have a separating function in a family, or a witness that none exists.

Write t(x) for the family's terms, with 1 among them, and y = +1 or -1 for a point's side. By
Gordan's theorem exactly one of these linear systems has a solution:

    y t(x)'w > 0 at every point                   w is a separating function
    sum of u y t(x) = 0, with u >= 0, sum u = 1   u is a witness

One non-negative least-squares fit of the second solves whichever is solvable, since its residual,
if not zero, is such a w (Lawson & Hanson's least-distance programme). Few points decide the matter,
so the fit runs on a working set, to which misplaced points are added. Neither answer is returned
until it has been checked on the points as given.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mapmix.arrays import Bools, Floats, Ints
from mapmix.models.geometry import Curvature, Quadratic

EPSILON = float(np.finfo(float).eps)
# A witness's two means of each term agree to this share of the term's spread among its points.
WITNESS_TOLERANCE = 1e-12
_MOST_ROUNDS = 100
_MOST_WORK = 2e10  # points x terms x the lesser of the two, summed over rounds


class Separator(NamedTuple):
    function: Quadratic  # positive on the first set and negative on the second
    margin: float  # the gap between the sets' scores, over the distance between their mean scores


class Overlap(NamedTuple):
    points: Ints
    weights: Floats  # sum to 1 on each side


def rounding_allowance(n_features: int) -> float:
    """Bounds the error of evaluating a Quadratic, as a share of the sum of its terms' sizes."""
    return 2 * (n_features + 4) * EPSILON


def checked_separator(function: Quadratic, points: Floats, first: Bools) -> Separator | None:
    """The function with its zero moved to mid-gap, if it separates beyond rounding error."""
    function = replace(function, constant=0.0)
    scores = function(points)
    low, high = scores[first].min(), scores[~first].max()
    if not low > high:
        return None
    curved = None if function.quadratic is None else np.abs(function.quadratic)
    sizes = Quadratic(0 * function.centre, 0.0, np.abs(function.linear), curved)
    errors = rounding_allowance(points.shape[1]) * sizes(np.abs(points - function.centre))
    middle = float(low + high) / 2
    if not (np.abs(scores - middle) > errors).all():
        return None
    distance = scores[first].mean() - scores[~first].mean()
    return as_separator(replace(function, constant=-middle), float(low - high), float(distance))


def as_separator(function: Quadratic, gap: float, distance: float) -> Separator:
    """Rescales a function whose zero is in mid-gap, so that the nearest points score 1 and -1."""
    unit = gap / 2
    curved = None if function.quadratic is None else function.quadratic / unit
    scaled = Quadratic(function.centre, function.constant / unit, function.linear / unit, curved)
    return Separator(scaled, min(gap / distance, 1.0))


def separate(
    points: Floats, first: Bools, family: Curvature, guess: Floats
) -> Separator | Overlap | None:
    """``guess`` scores the points, higher for the first set. None means undecided."""
    n_terms = 1 + points.shape[1] + len(family.ellipses) + len(family.products)
    batch, work = n_terms + 20, 0.0
    working = _most_misplaced(guess, first, batch)
    for _ in range(_MOST_ROUNDS):
        work += len(working) * n_terms * min(len(working), n_terms)
        if work > _MOST_WORK:
            break
        function, weights = _fit(points[working], first[working], family)
        for negligible in (0.0, 1e-12, 1e-8):
            used = weights > negligible * weights.max()
            if overlap := _checked_overlap(points, first, working[used], weights[used], family):
                return overlap
        if separator := checked_separator(function, points, first):
            return separator
        if checked_separator(function, points[working], first[working]):
            working = np.union1d(working, _most_misplaced(function(points), first, batch // 2))
            continue
        # Too close to call at this scale: look only at the points that decide it.
        deciding = working[weights > 0]
        if len(deciding) == len(working) or len(set(first[deciding])) < 2:
            break
        working = deciding
    return None


def _most_misplaced(scores: Floats, first: Bools, count: int) -> Ints:
    """The lowest-scoring points of the first set and the highest-scoring of the second."""
    chosen = []
    for side, sign in ((np.flatnonzero(first), 1), (np.flatnonzero(~first), -1)):
        kept = min(count, len(side))
        chosen.append(side[np.argpartition(sign * scores[side], kept - 1)[:kept]])
    return np.concatenate(chosen)


def _terms(offsets: Floats, family: Curvature) -> Floats:
    return np.column_stack([np.ones(len(offsets)), family.terms(offsets)])


def _function(centre: Floats, coefficients: Floats, family: Curvature) -> Quadratic:
    """The inverse of ``_terms``."""
    d = len(centre)
    constant, linear, of_ellipses, of_products = np.split(
        coefficients, np.cumsum([1, d, len(family.ellipses)])
    )
    if len(coefficients) == 1 + d:
        return Quadratic(centre, float(constant[0]), linear)
    quadratic = np.zeros((d, d))
    a, b = np.array(family.products, dtype=np.int64).reshape(-1, 2).T
    np.add.at(quadratic, (a, b), of_products)
    for coefficient, shape in zip(of_ellipses, family.ellipses, strict=True):
        quadratic += coefficient * shape
    return Quadratic(centre, float(constant[0]), linear, (quadratic + quadratic.T) / 2)


def _fit(points: Floats, first: Bools, family: Curvature) -> tuple[Quadratic, Floats]:
    """A function and weights. Up to rounding, either it separates or they are a witness."""
    from scipy.optimize import nnls

    centre = np.median(points, axis=0)
    signed = np.where(first, 1.0, -1.0)[:, None] * _terms(points - centre, family)
    # Rescaling terms or points changes neither answer, and keeps outliers from drowning the rest.
    term_scales = _typical_sizes(np.abs(signed))
    point_scales = np.maximum(np.abs(signed / term_scales).max(axis=1) / 30, 1.0)
    basis, stretch, turn = np.linalg.svd(
        signed / term_scales / point_scales[:, None], full_matrices=False
    )
    rank = int((stretch > 20 * EPSILON * stretch[0]).sum())
    basis, weights = basis[:, :rank], np.ones(len(points))
    if rank < len(points):  # Otherwise a function can take any values there, such as +1 and -1.
        system = np.vstack([basis.T, np.full(len(points), len(points) ** -0.5)])
        weights = nnls(system, np.append(np.zeros(rank), 1.0), maxiter=100 * len(points))[0]
    coefficients = (weights @ basis / stretch[:rank]) @ turn[:rank] / term_scales
    return _function(centre, coefficients, family), weights / point_scales


def _typical_sizes(sizes: Floats) -> Floats:
    """The median of each column's non-zero entries, or 1 if it has none."""
    n_zeros = (sizes == 0).sum(axis=0)
    middle = np.sort(sizes, axis=0)[(n_zeros + len(sizes) - 1) // 2, np.arange(sizes.shape[1])]
    return np.where(middle > 0, middle, 1.0)


def _checked_overlap(
    points: Floats, first: Bools, used: Ints, weights: Floats, family: Curvature
) -> Overlap | None:
    side = first[used]
    if side.all() or not side.any():
        return None
    weights = weights / np.where(side, weights[side].sum(), weights[~side].sum())
    terms = _terms(points[used] - points[used[weights.argmax()]], family)
    difference = np.where(side, weights, -weights) @ terms
    agree = np.abs(difference) <= WITNESS_TOLERANCE * (weights @ np.abs(terms))
    return Overlap(used, weights) if agree.all() else None
