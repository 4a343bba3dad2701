"""Hyperpriors for the Normal-inverse-Wishart families. In standardised columns,

    mu0       ~ Normal(0, 1 / n)                    with more freedom it locks onto a tiny cluster
    1/kappa0  ~ LogNormal(median 8, log sd 1) + 2   means lie about three cluster widths from mu0
    nu0 - 2   ~ LogNormal(median 5, log sd 1)       variances differ by a factor of about two
    sigma0_jj ~ LogNormal(median 1/4, log sd 2) + floor_j (1 + ties_j / nu0)

with sigma0 diagonal. Above kappa0 = 1/2 the clusters' means could coincide, and one Gaussian would
be read as many. Below nu0 = 2 the clusters' covariances would have no finite variance. The last
term keeps a cluster of all a column's tied rows from being narrower than its rounding floor.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mapmix.arrays import Floats, Ints
from mapmix.data.scales import column_scales
from mapmix.models.algebra import NUMPY, Algebra
from mapmix.models.families.gaussian.wishart_steps import (
    LEAST_NU0,
    LEAST_RATIO,
    LOG_EXCESS_NU0,
    LOG_EXCESS_RATIO,
    LOG_VARIANCE,
    LOG_VARIANCE_SD,
    Fixed,
    Scratch,
    Summary,
    redraw,
    summarise,
)
from mapmix.models.hyperpriors import TRIES, Hypermodel, Hyperprior, Step, Values


def floored(drawn: Values, stated_nu0: Any, floor: Any, ties: Any) -> Values:
    """With nu0 and sigma0, where they were drawn, raised by their least values."""
    found = dict(drawn)
    if "nu0" in found:
        found["nu0"] = LEAST_NU0 + found["nu0"]
    if "sigma0" in found:
        found["sigma0"] = found["sigma0"] + (1 + ties / found.get("nu0", stated_nu0)) * floor
    return found


def scratch_for(summary: Summary) -> Scratch:
    n_clusters, d, widest = summary.scatters.shape
    return Scratch(
        np.empty((n_clusters, d, widest)),
        np.empty((n_clusters, d)),
        np.empty((n_clusters, len(summary.edges) - 1)),
        np.empty((2, widest, widest)),
        np.empty(d),
        np.empty(TRIES),
    )


class WishartHypermodel(Hypermodel):
    """For a family with the fields mu0, kappa0, nu0 and sigma0, independent between ``blocks``."""

    def __init__(self, family: Any, X: Floats, blocks: Sequence[Sequence[int]]) -> None:
        self.family, self.blocks, self.scales = family, blocks, column_scales(X)
        spread, d = self.scales.spread, X.shape[1]
        priors = {
            "mu0": Hyperprior(self.scales.centre, spread / np.sqrt(len(X)), positive=False),
            "kappa0": Hyperprior(LOG_EXCESS_RATIO, 1.0),
            "nu0": Hyperprior(LOG_EXCESS_NU0, 1.0),
            "sigma0": Hyperprior(LOG_VARIANCE + 2 * np.log(spread), LOG_VARIANCE_SD),
        }
        self.priors = {name: prior for name, prior in priors.items() if name in family.left_out}
        self.is_free = np.array([name in self.priors for name in priors])
        self.floor = self.scales.floor * (family.sigma0 is None)
        given = np.zeros(d) if family.sigma0 is None else family.sigma0
        self.given_sigma0 = given / spread / (spread[:, None] if given.ndim == 2 else spread)
        self.n_rows = float(len(X))
        self._layouts: dict[Any, tuple[Ints, Ints, Floats]] = {}

    def hyperparameters(self, values: Values, algebra: Algebra = NUMPY) -> Values:
        found = {name: values[name] for name in self.priors}
        if "kappa0" in found:
            found["kappa0"] = 1 / (LEAST_RATIO + found["kappa0"])
        return floored(found, self.family.nu0, self.floor * self.scales.spread**2, self.scales.ties)

    def given(self, X: Floats, labels: Ints) -> Step:
        return self.given_blocks(self.scales.standardise(X), labels, self.blocks)

    def given_blocks(self, rows: Floats, labels: Ints, blocks: Sequence[Sequence[int]]) -> Step:
        family, centre, spread = self.family, self.scales.centre, self.scales.spread
        order, edges, given_sigma0 = self._layout(tuple(map(tuple, blocks)))
        summary = summarise(rows.take(order, axis=1), labels, edges)
        scratch = scratch_for(summary)
        fixed = Fixed(
            self.is_free, given_sigma0, self.floor[order], self.scales.ties[order], self.n_rows
        )
        back = np.argsort(order)

        def step(values: Values, rng: np.random.Generator) -> Values:
            mu0 = ((values.get("mu0", family.mu0) - centre) / spread)[order]
            variances = (values.get("sigma0", 0.0) / spread**2)[order]
            kappa0 = family.kappa0 or 1 / (LEAST_RATIO + values["kappa0"])
            nu0 = family.nu0 or LEAST_NU0 + values["nu0"]
            kappa0, nu0 = redraw(summary, fixed, scratch, mu0, kappa0, nu0, variances, rng)
            new = {"mu0": centre + spread * mu0[back], "sigma0": variances[back] * spread**2}
            new |= {"kappa0": 1 / kappa0 - LEAST_RATIO, "nu0": nu0 - LEAST_NU0}
            return values | {name: new[name] for name in self.priors}

        return step

    def _layout(self, blocks: tuple[tuple[int, ...], ...]) -> tuple[Ints, Ints, Floats]:
        """The columns block after block, where the blocks start, and a given sigma0's blocks."""
        if blocks not in self._layouts:
            order, edges = np.concatenate(blocks), np.cumsum([0, *map(len, blocks)])
            sigma0, given = np.zeros((len(order), max(map(len, blocks)))), self.given_sigma0
            for first, own in zip(edges, map(list, blocks), strict=False):
                block = given[np.ix_(own, own)] if given.ndim == 2 else np.diag(given[own])
                sigma0[first : first + len(own), : len(own)] = block
            self._layouts = {blocks: (order, edges, sigma0)}
        return self._layouts[blocks]
