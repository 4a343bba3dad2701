"""Functions that are linear in a sufficient statistic: at most quadratic in a row's features."""

from dataclasses import dataclass

import numpy as np

from mapmix.arrays import Floats


@dataclass(frozen=True, eq=False)
class Quadratic:
    """f(x) = constant + linear'(x - centre) + (x - centre)' quadratic (x - centre).

    Keeping a centre near the rows avoids the cancellation that large offsets would cause.
    """

    centre: Floats
    constant: float
    linear: Floats
    quadratic: Floats | None = None  # symmetric; None stands for zero

    def __call__(self, features: Floats) -> Floats:
        offsets = features - self.centre
        values = self.constant + offsets @ self.linear
        if self.quadratic is not None:
            values += np.einsum("ij,ij->i", offsets @ self.quadratic, offsets)
        return values

    def about(self, centre: Floats) -> Quadratic:
        """The same function, expanded about another centre."""
        slope = self.linear
        if self.quadratic is not None:
            slope = slope + 2 * self.quadratic @ (centre - self.centre)
        return Quadratic(centre, float(self(centre[None])[0]), slope, self.quadratic)

    def __sub__(self, other: Quadratic) -> Quadratic:
        other = other.about(self.centre)
        quadratic = self.quadratic
        if other.quadratic is not None:
            quadratic = -other.quadratic if quadratic is None else quadratic - other.quadratic
        constant, linear = self.constant - other.constant, self.linear - other.linear
        return Quadratic(self.centre, constant, linear, quadratic)


@dataclass(frozen=True, eq=False)
class Curvature:
    """A family of functions: everything linear in the features x, plus multiples of these terms."""

    name: str
    ellipses: tuple[Floats, ...] = ()  # matrices A, each giving the term x'Ax
    products: tuple[tuple[int, int], ...] = ()  # positions (a, b), each giving the term x_a x_b

    def terms(self, x: Floats) -> Floats:
        """(row, term): the features, then the ellipses' terms, then the products."""
        a, b = np.array(self.products, dtype=np.int64).reshape(-1, 2).T
        ellipses = [np.einsum("ij,ij->i", x @ shape, x) for shape in self.ellipses]
        return np.column_stack([x, *ellipses, x[:, a] * x[:, b]])


LINEAR = Curvature("linear")
