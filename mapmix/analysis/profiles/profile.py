"""How each group differs from the others, on the columns that were used and on any more.

Each replicate draws every row's group, then reweights the rows by the Bayesian bootstrap. So an
interval holds both the doubt about membership and that of having only these rows.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from mapmix.analysis.partitions.uncertainty import check_level
from mapmix.analysis.profiles.memberships import Memberships
from mapmix.analysis.profiles.variables import (
    SHARE,
    Variable,
    other_variables,
    others,
    used_variables,
)
from mapmix.analysis.profiles.wording import estimate_and_interval, item_name, trait
from mapmix.arrays import Floats, Ints, Seed
from mapmix.inference.results import result_of
from mapmix.models.arguments import whole_number
from mapmix.seeds import generator

_FEWEST_DRAWS, _MOST_DRAWS, _CELLS_READ = 40, 400, 10_000_000
_LEAST_CONTRAST = 0.2  # Cliff's delta: a small effect, and the least worth a mention


@dataclass(frozen=True, eq=False, repr=False)
class Profile:
    """Each group's mean, median or shares on each column, in the user's units.

    Attributes
    ----------
    table
        A line for each column, level and group: the ``statistic``, its ``estimate``, ``lower`` and
        ``upper``; its value among the ``others`` and ``overall``; the ``contrast`` with the others
        (Cliff's delta); the ``rows`` that have a value; the column's ``sd``, ``least`` and
        ``most``; and whether it was ``used`` in the fit.
    sizes
        For each group: the ``rows`` labelled with it, their ``certainty`` (mean probability of it),
        and its ``share`` with ``lower`` and ``upper``.
    left_out
        Columns that are not described: empty ones, text such as names, and any past ``most``.
    """

    table: pd.DataFrame
    sizes: pd.DataFrame
    level: float
    left_out: tuple[str, ...]

    def wide(self, value: str = "estimate") -> pd.DataFrame:
        """A line for each column and level, and one of ``table``'s values for each group."""
        index = pd.MultiIndex.from_frame(self.table.query("group == 0")[["column", "level"]])
        values = self.table[value].to_numpy().reshape(len(index), len(self.sizes))
        return pd.DataFrame(values, index, self.sizes.index)

    def traits(self, group: int, count: int = 3, *, used: bool = True) -> list[str]:
        """What sets a group apart, strongest first: on the columns used, or else on the others."""
        own = [line for line in self._telling if line.group == group and line.used == used]
        return list(map(trait, own[:count]))

    @cached_property
    def _telling(self) -> list[Any]:
        """The lines worth a mention, strongest first, at most one a group and column."""
        lines = self.table
        is_clear = (lines.others < lines.lower) | (lines.upper < lines.others)
        lines = lines[is_clear & (lines.contrast.abs() >= _LEAST_CONTRAST)]
        # What a group has says more than what it lacks.
        lacks = (lines.statistic == SHARE) & (lines.contrast < 0)
        order = np.argsort(-lines.contrast.abs() * np.where(lacks, 0.5, 1.0), kind="stable")
        return list(lines.iloc[order].drop_duplicates(["group", "column"]).itertuples())

    def _shown(self) -> pd.DataFrame:
        cells = [
            f"{x} ({ends})" if ends else x
            for x, ends in map(estimate_and_interval, self.table.itertuples())
        ]
        names = [item_name(line) for line in self.table.query("group == 0").itertuples()]
        sizes = [f"{x.rows:,.0f} ({x.share:.0%})" for x in self.sizes.itertuples()]
        grid = np.reshape([*sizes, *cells], (-1, len(sizes)))
        return pd.DataFrame(grid, ["rows", *names], self.sizes.index)

    def __repr__(self) -> str:
        return f"{self._shown()!r}\n\nIn brackets, {100 * self.level:g}% intervals."

    def _repr_html_(self) -> str:
        return (
            f"{self._shown().to_html(border=0)}<p>In brackets, {100 * self.level:g}% intervals.</p>"
        )


def profile(
    result: Any,
    frame: Any = None,
    *,
    most: int | None = None,
    outliers: bool = False,
    level: float = 0.95,
    seed: Seed = 0,
) -> Profile:
    """Describe each group: means, medians for skewed amounts, and shares for each level.

    Parameters
    ----------
    result
        Of ``mm.cluster``, ``mm.find_groups`` or ``mm.fit_block_mixture``, or a fitted estimator.
    frame
        Other columns of the same rows, in the same order. It may hold the fitted ones too. Text,
        booleans, pandas categories and columns of two values get shares, and dates are in years.
    most
        Describe only so many of the columns used, and of the others: those that differ most.
    outliers
        Whether they take part. One wild value can make a mean, so by default they count only in
        the groups' sizes.

    Examples
    --------
    >>> import mapmix as mm
    >>> profile(mm.fit_block_mixture(mm.datasets.load("faithful"), 2)).wide().round().to_numpy()
    array([[ 4.,  2.],
           [80., 54.]])
    """
    check_level(level)
    result, rng = result_of(result), generator(seed)
    placed = Memberships.of(result)
    core = ~result.outliers[placed.rows] | outliers
    core |= ~np.isin(placed.labels, placed.labels[core])  # a group that has nothing else
    members = placed.among(core)
    used = used_variables(members.data, members.rows)
    more = [] if frame is None else other_variables(frame, members.data, members.rows)
    most = None if most is None else whole_number("most", most)
    chosen = [each for some in (used, more) for each in _most_telling(some, members, most)]
    cells = len(members.rows) * max(len(used[:most]), members.n_groups)
    count = int(np.clip(_CELLS_READ // cells, _FEWEST_DRAWS, _MOST_DRAWS))
    labels = list(placed.draws(count, rng))
    weights = [placed.bootstrap_weights(rng) for _ in range(count)]
    sizes = _sizes(placed, labels, weights, level)
    labels, weights = [each[core] for each in labels], [each[core] for each in weights]
    lines = []
    for each in chosen:
        draws = labels if each.used else list(members.draws_given(each, count, rng))
        lines.append(_lines(each, members, draws, weights, level, rng))
    everyone = Variable("", True, np.zeros(len(members.rows), np.int64), np.zeros(1), False)
    empty = _lines(everyone, members, labels[:1], weights[:1], level, rng)[:0]
    table = pd.concat(lines or [empty], ignore_index=True)
    left_out = tuple(each.name for each in (*used, *more) if each not in chosen)
    return Profile(table, sizes, level, left_out)


def _most_telling(some: list[Variable], members: Memberships, most: int | None) -> list[Variable]:
    """Each group's strongest contrast first, then each group's second, and so on."""
    some = [each for each in some if each.can_be_described]
    if most is None or len(some) <= most:
        return some
    strengths = []
    for each in some:
        masses = each.masses(members.labels, members.weights, members.n_groups)
        # Many columns may part a group perfectly, so ties go to the larger difference.
        centres = each.statistics(np.vstack([masses, masses.sum(axis=0)]))[:, 0]
        apart = abs(centres[:-1] - centres[-1]) / (each.spread or 1.0)
        strengths.append(abs(each.contrasts(masses)).max(axis=1) + 0.01 * apart)
    in_turn = np.argsort(-np.nan_to_num(strengths), axis=0, kind="stable").ravel()
    return [some[j] for j in np.sort(pd.unique(in_turn)[:most])]


def _lines(
    variable: Variable,
    members: Memberships,
    labels: list[Ints],
    weights: list[Floats],
    level: float,
    rng: np.random.Generator,
) -> pd.DataFrame:
    n_groups, n_values = members.n_groups, len(variable.values)
    masses, replicates = np.zeros((n_groups, n_values)), []
    for drawn, weight in zip(labels, weights, strict=True):
        masses += variable.masses(drawn, members.weights, n_groups) / len(labels)
        resampled = variable.masses(drawn, weight, n_groups)
        if (
            variable.is_category
        ):  # One row's worth of prior: a level that a group lacks may be rare.
            resampled += rng.gamma(1 / n_values, size=masses.shape)
        replicates.append(variable.statistics(resampled))
    estimate = variable.statistics(masses)
    lower, upper = _interval(np.array(replicates), estimate, level)
    by_group = {
        "group": np.arange(n_groups)[:, None],
        "estimate": estimate,
        "lower": lower,
        "upper": upper,
        "others": variable.statistics(others(masses)),
        "overall": variable.statistics(masses.sum(axis=0, keepdims=True)),
        "contrast": variable.contrasts(masses),
        "rows": masses.sum(axis=1, keepdims=True),
    }
    levels, statistics = np.repeat(variable.items, n_groups, axis=0).T
    least, most = (np.nan, np.nan) if variable.is_category else variable.values[[0, -1]]
    return pd.DataFrame(
        {"column": variable.name, "level": levels, "statistic": statistics}
        | {name: np.broadcast_to(x, estimate.shape).T.ravel() for name, x in by_group.items()}
        | {"sd": variable.spread, "least": least, "most": most, "used": variable.used}
    )


def _interval(replicates: Floats, estimate: Floats, level: float) -> tuple[Floats, Floats]:
    """A replicate in which a group has no value tells nothing, and counts as the estimate."""
    replicates = np.where(np.isnan(replicates), estimate, replicates)
    # A further replicate falls between these two at the stated rate.
    rank = max(1, int((len(replicates) + 1) * (1 - level) / 2))
    lower, upper = np.sort(replicates, axis=0)[[rank - 1, -rank]]
    return np.minimum(lower, estimate), np.maximum(upper, estimate)


def _sizes(
    members: Memberships, labels: list[Ints], weights: list[Floats], level: float
) -> pd.DataFrame:
    def totals(groups: Ints, weight: Any) -> Floats:
        return np.bincount(groups, weight, members.n_groups).astype(float)

    sizes, own = totals(members.labels, members.weights), members.certainty
    drawn = [
        totals(each, weight) / weight.sum() for each, weight in zip(labels, weights, strict=True)
    ]
    lower, upper = _interval(np.array(drawn), sizes / sizes.sum(), level)
    with np.errstate(invalid="ignore"):
        certainty = totals(members.labels, members.weights * own) / sizes
    subset = members.data.subset
    columns = {
        "rows": subset.census.sizes if subset else totals(members.labels, None).astype(np.int64),
        "share": sizes / sizes.sum(),
        "lower": lower,
        "upper": upper,
        "certainty": certainty,
    }
    return pd.DataFrame(columns).rename_axis("group")
