"""Whether a family's ingredients agree with one another.

T, h and A define a conjugate family only if every predictive

    p(x | rows) = h(x) exp(A(posterior + (T(x), a)) - A(posterior))

sums or integrates to one, and A must be convex, being the log of a Laplace transform.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mapmix.arrays import Bools, Floats
from mapmix.data.reading import as_table
from mapmix.inference.mcmc.pilot import fitted_to
from mapmix.inference.state.clusters import UNASSIGNED
from mapmix.inference.state.partition import Partition
from mapmix.models.component import Component
from mapmix.models.families.exponential_family import ExponentialFamily
from mapmix.models.mixture import Mixture

_MOST_ROWS = 12
_REPLICATES, _POINTS = 8, 2**14


class Finding(NamedTuple):
    passed: bool | None  # None if the check could not decide
    text: str


@dataclass(frozen=True, repr=False)
class FamilyCheck:
    """True if no check failed. Printing it gives a sentence for each."""

    name: str
    findings: tuple[Finding, ...]

    @property
    def consistent(self) -> bool:
        return all(finding.passed is not False for finding in self.findings)

    def __bool__(self) -> bool:
        return self.consistent

    def __repr__(self) -> str:
        verdict = "is consistent" if self.consistent else "is NOT consistent"
        if self.consistent and any(finding.passed is None for finding in self.findings):
            verdict += " as far as could be checked"
        marks = {True: "ok", False: "FAULT", None: "unsure"}
        lines = (f"  {marks[passed]:6} {text}" for passed, text in self.findings)
        return "\n".join([f"{self.name} {verdict}.", *lines])


def check_family(family: Component, X: Any) -> FamilyCheck:
    """Test a family on a few typical rows X, and say in plain words what is wrong with it.

    Any family's compiled predictive is held against its marginals. For an ``ExponentialFamily``,
    A must also be finite and convex, and the predictives must sum or integrate to one.
    """
    if not isinstance(family, Component):
        raise ValueError(f"family must be a family with its prior's values, not {family!r}")
    table, name = as_table(X, family), type(family).__name__
    try:
        family = family.for_table(table)
    except ValueError as error:
        return FamilyCheck(name, (Finding(False, f"It does not accept X: {error}."),))
    rows = np.random.default_rng(0).permutation(table.values)[:_MOST_ROWS]
    family = fitted_to(rows, Mixture(family), np.zeros(len(rows), dtype=np.int64)).component
    findings = [Finding(True, "It accepts every row of X.")]
    for finding in _findings(family, rows):
        findings.append(finding)
        if finding.passed is False:  # later checks would only echo this fault
            break
    return FamilyCheck(name, tuple(findings))


def _findings(family: Component, rows: Floats) -> Iterator[Finding]:
    if isinstance(family, ExponentialFamily):
        increments = family.increments(rows)
        path = family.parameters + np.cumsum(np.vstack([0 * increments[0], increments]), axis=0)
        points = np.vstack([path, family.parameters + increments])
        yield _finite(family, points)
        yield _convex(family, points)
        yield _normalised(family, rows, path)
    yield _kernel_agrees(family, rows)


def _finite(family: ExponentialFamily, points: Floats) -> Finding:
    finite = np.isfinite(family.normaliser(points))
    if finite.all():
        return Finding(True, "A is finite at the prior and at posteriors.")
    where = np.array2string(points[np.argmin(finite)], precision=4)
    return Finding(
        False,
        f"A is not finite at the posterior (chi, tau) = {where}. Rows add T(x) to chi and a to "
        "tau: check the signs in T, and that chi is in the same order.",
    )


def _convex(family: ExponentialFamily, points: Floats) -> Finding:
    first, second = np.triu_indices(len(points), 1)
    ends, middles = (
        family.normaliser(points),
        family.normaliser((points[first] + points[second]) / 2),
    )
    if (middles <= (ends[first] + ends[second]) / 2 + 1e-9 * (1 + np.abs(ends).max())).all():
        return Finding(True, "A is convex between them.")
    return Finding(
        False,
        "A is not convex, as every log normaliser is. It must be the log of the prior's integral: "
        "check its sign, and that of each term.",
    )


def _normalised(family: ExponentialFamily, rows: Floats, path: Floats) -> Finding:
    sizes = sorted({0, 1, len(rows)})
    whole = (rows == np.round(rows)).all(axis=0)
    totals, errors = _total_probability(family, rows, path[sizes], whole)
    wrong = ~(np.abs(totals - 1) <= 6 * errors + 2e-3)
    if wrong.any() and whole.any():  # rounded measurements, perhaps
        other, other_errors = _total_probability(family, rows, path[sizes], np.zeros_like(whole))
        if (np.abs(other - 1) <= 6 * other_errors + 2e-3).all() and other_errors.max() < 0.02:
            totals, errors, wrong = other, other_errors, np.zeros_like(wrong)
    found = ", ".join(f"{total:.3g} after {k}" for total, k in zip(totals, sizes, strict=True))
    if not wrong.any() and errors.max() < 0.02:
        return Finding(True, f"The predictive has total probability 1 ({found} rows).")
    # In many columns the points can miss most of the probability, and never know it.
    if not wrong.any() or (rows.shape[1] > 3 and (errors[wrong] > 0.02 * totals[wrong]).all()):
        return Finding(
            None,
            "The predictive's total probability could not be measured well. Try fewer columns, "
            "or define support(X) if some values are impossible.",
        )
    advice = "T, log h and A do not belong together, or support(X) admits the wrong values"
    if np.isfinite(totals).all() and totals.min() > 0 and np.ptp(totals) < 0.01 * totals.max():
        advice = f"A constant is astray: log h should be {-np.log(totals.mean()):+.3g} more a row"
    return Finding(False, f"The predictive's total probability is not 1 ({found} rows). {advice}.")


def _total_probability(
    family: ExponentialFamily, rows: Floats, posteriors: Floats, whole: Bools
) -> tuple[Floats, Floats]:
    """Each predictive's integral and its standard error, by quasi-random importance sampling.

    In whole-numbered columns the density is read at the nearest integer, which makes it a sum.
    """
    from scipy.stats import qmc

    normaliser, place = family.normaliser, _proposal(rows, whole)
    totals = np.empty((_REPLICATES, len(posteriors)))
    for replicate, total in enumerate(totals):
        points, log_weights = place(qmc.Sobol(rows.shape[1], seed=replicate).random(_POINTS))
        inside = ~family.outside_support(points).any(axis=1)
        with np.errstate(all="ignore"):
            increments = family.increments(points[inside])
            log_terms = log_weights[inside] + family.log_base(points[inside])
            for k, posterior in enumerate(posteriors):
                gain = normaliser(posterior + increments) - normaliser(posterior[None])
                total[k] = np.nansum(np.exp(log_terms + gain)) / _POINTS
    with np.errstate(all="ignore"):
        return totals.mean(axis=0), totals.std(axis=0, ddof=1) / np.sqrt(_REPLICATES)


def _proposal(rows: Floats, whole: Bools) -> Callable[[Floats], tuple[Floats, Floats]]:
    """From uniforms to points and log weights: the sinh of a logistic, which has heavy tails."""
    centre, scale = np.median(rows, axis=0), rows.std(axis=0)
    scale, stretch = np.where(scale > 0, scale, 1.0), 1 + 2 / rows.shape[1] ** 2

    def place(uniforms: Floats) -> tuple[Floats, Floats]:
        u = np.clip(uniforms, 1e-12, 1 - 1e-12)
        z = np.clip(stretch / 2 * np.log(u / (1 - u)), -25, 25)
        points = centre + scale * np.sinh(z)
        slopes = scale * np.cosh(z) * stretch / (2 * u * (1 - u))
        return np.where(whole, np.round(points), points), np.log(slopes).sum(axis=1)

    return place


def _kernel_agrees(family: Component, rows: Floats) -> Finding:
    """The first row's weight for the cluster of the others, from outside it and from within."""
    rows = np.vstack([rows[:1], rows])
    together = np.zeros(len(rows), dtype=np.int64)
    with_row = family.log_marginals(rows, together)[0]
    expected = with_row - family.log_marginals(rows[1:], together[1:])[0] + np.log(len(rows) - 1)
    found = [
        Partition(rows, Mixture(family), labels).log_weights(0, 1)[0, 0]
        for labels in (together, np.append(UNASSIGNED, together[1:]))
    ]
    if np.allclose(found, expected, rtol=0, atol=1e-7 * (1 + abs(with_row))):
        return Finding(True, "The compiled predictive is the ratio of marginals.")
    return Finding(
        False,
        f"A row's compiled log weight is {found[0]:.6g} inside its cluster and {found[1]:.6g} "
        f"outside it, but the marginals give {expected:.6g}. They must agree, and a row's T and h "
        "must not depend on other rows.",
    )
