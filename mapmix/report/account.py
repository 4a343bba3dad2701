"""What the terminal and the page both say about a result. Each part is computed when first used."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from mapmix.analysis.diagnostics import Diagnosis, diagnose
from mapmix.analysis.groups.result import Groups, groups_behind
from mapmix.analysis.partitions.draws import Draws, as_draws
from mapmix.analysis.partitions.point_estimates import point_estimate
from mapmix.analysis.profiles.memberships import probabilities_of
from mapmix.analysis.profiles.profile import Profile, profile
from mapmix.analysis.regression import coefficients
from mapmix.arrays import Floats, Ints
from mapmix.data.prepared import PreparedTable
from mapmix.data.subset import Census, marks_of
from mapmix.inference.em.result import BlockMixtureFit
from mapmix.inference.mcmc.posterior import Posterior
from mapmix.models.families.gaussian.regression import Regression
from mapmix.report.content import counted

_MOST_COLUMNS = 30
# The VI and Binder partitions are only set beside the result, so a short search will do.
_FEWEST_DRAWS, _MOST_DRAWS, _LABELS_SEARCHED, _STARTS = 20, 100, 100_000, 2


@dataclass(frozen=True)
class Origin:
    """Where the table came from, as far as the result cannot know it."""

    title: str = ""
    place: str = "row"  # what ``lines`` count
    lines: Sequence[int] | None = None  # each row's; by default its position
    unused: Mapping[str, str] = field(default_factory=dict)  # columns, and why
    notes: Sequence[str] = ()
    command: str = ""
    reworded: Callable[[str], str] = str  # for advice, which names Python's arguments


@dataclass(frozen=True, eq=False)
class Account:
    """``result`` is a Clustering or an EM fit, and ``extra`` has other columns of its rows.

    ``by_number`` has any tables of ``fit_statistics`` and its like.
    """

    result: Any
    extra: Any = None
    origin: Origin = field(default_factory=Origin)
    by_number: Sequence[pd.DataFrame] = ()

    @property
    def data(self) -> PreparedTable:
        data: PreparedTable = self.result.data
        return data

    @property
    def labels(self) -> Ints:
        return np.asarray(self.result.labels)

    @cached_property
    def probabilities(self) -> Floats:
        return probabilities_of(self.result)

    @property
    def groups(self) -> Groups | None:
        return groups_behind(self.result)

    @property
    def em(self) -> BlockMixtureFit | None:
        return self.result if isinstance(self.result, BlockMixtureFit) else None

    @property
    def posterior(self) -> Posterior | None:
        return None if self.em else self.result.posterior

    @property
    def noun(self) -> str:
        return "group" if not self.em and self.result.estimate == "groups" else "cluster"

    @cached_property
    def classes(self) -> dict[int, str]:
        """The known class that each group holds, for those that hold one."""
        held = self.result.classes if self.data.classes else ()
        return {k: str(name) for k, name in enumerate(held) if name is not None}

    @cached_property
    def coefficients(self) -> pd.DataFrame | None:
        """Of each group's regression, if the clusters are regressions."""
        is_regression = self.posterior and isinstance(self.result.model.component, Regression)
        return coefficients(self.result) if is_regression else None

    def traits(self, group: int, count: int) -> list[str]:
        """What sets a group apart. Regressions differ in their lines, first of all."""
        if self.coefficients is None:
            return self.profile.traits(group, count)
        intercept, *slopes, _ = self.coefficients.loc[group]["mean"].items()
        terms = "".join(f" {'-' if b < 0 else '+'} {abs(b):.3g} {name}" for name, b in slopes)
        response = self.data.columns[self.result.model.component.position]
        return [f"follows {response} = {intercept[1]:.4g}{terms}", *self.profile.traits(group, 1)][
            :count
        ]

    @property
    def headline(self) -> str:
        count = counted(self.result.n_clusters, self.noun)
        return f"{count} in {counted(self.census.sizes.sum(), 'row')}"

    @cached_property
    def profile(self) -> Profile:
        return profile(self.result, self.extra, most=_MOST_COLUMNS)

    @cached_property
    def census(self) -> Census:
        """Of the whole table, even if the result holds only a subset."""
        if self.data.subset:
            return self.data.subset.census
        cells = self.data.given.values[:, list(self.data.screen.kept)]
        marks = marks_of(self.labels, self.probabilities, self.result.outliers, cells)
        return Census.of(marks, self.result.n_clusters)

    @property
    def n_doubtful(self) -> int:
        return self.census.doubtful

    @property
    def lines(self) -> Ints:
        lines, subset = self.origin.lines, self.data.subset
        places = subset.positions if subset else np.arange(len(self.labels))
        return np.array([lines[place] for place in places]) if lines else places

    @property
    def used(self) -> list[str]:
        return [self.data.given.columns[j] for j in self.data.screen.kept]

    @property
    def unused(self) -> dict[str, str]:
        """The columns that were not clustered on, and why."""
        screen, names = self.data.screen, self.data.given.columns
        reasons = dict.fromkeys(screen.constant, "constant")
        reasons |= dict.fromkeys(screen.dependent, "follows from other columns")
        reasons |= self.data.treatments.unused if self.data.treatments else {}
        return {**self.origin.unused, **{names[j]: why for j, why in reasons.items()}}

    @property
    def notes(self) -> list[str]:
        """But for doubts about the chains, and unused columns, which have their own places."""
        data, chosen = self.data, self.data.treatments
        said: list[Any] = [each.doubt for each in (self.posterior, self.groups) if each]
        said += [*data.screen.notes(data.given.columns), chosen and chosen.unused_note]
        own = (note for note in self.result.notes if note not in said)
        return list(map(self.origin.reworded, own))

    @cached_property
    def diagnosis(self) -> Diagnosis:
        return diagnose(self.result)

    @cached_property
    def draws(self) -> Draws:
        count = np.clip(_LABELS_SEARCHED // len(self.data.values), _FEWEST_DRAWS, _MOST_DRAWS)
        return as_draws(self.posterior).thinned(int(count))

    @cached_property
    def vi(self) -> Ints:
        return self.least_loss("vi")

    def least_loss(self, loss: str) -> Ints:
        """The modelled rows' labels."""
        if self.result.estimate == loss:
            return self.data.to_used_rows(self.result)
        most = int(self.draws.n_clusters.max())
        return point_estimate(self.draws, loss, max_clusters=most, starts=_STARTS).labels
