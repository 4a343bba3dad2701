"""What ``separability`` returns, and how it reads in a terminal or a notebook."""

import html
import textwrap
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mapmix.analysis.separability.formulas import formula
from mapmix.arrays import Floats, Ints
from mapmix.data.prepared import PreparedTable
from mapmix.inference.results import Result
from mapmix.models.geometry import Quadratic
from mapmix.models.mixture import Mixture

_MOST_PAIRS_SHOWN = 20
_MOST_TERMS_SHOWN = 6
_KEY = (
    "A function is positive on the first cluster and negative on the second. Its margin is the "
    "gap between their scores, as a share of the distance between their mean scores."
)


@dataclass(frozen=True, eq=False)
class Witness:
    """Weighted rows of two clusters with the same mean of T, which no function linear in T parts.

    ``rows`` and ``weights`` each hold an array for either cluster. Rows count from 0, and each
    cluster's weights sum to 1.
    """

    rows: tuple[Ints, Ints]
    weights: tuple[Floats, Floats]


@dataclass(frozen=True, eq=False, repr=False)
class PairSeparation:
    """The verdict on two clusters.

    Attributes
    ----------
    clusters
        Their names.
    features
        The names of the function's arguments: the table's columns, in most families.
    ranges
        For each cluster, the least and the greatest value of each feature.
    family
        The simplest family that separates them, such as "linear", "elliptic" or "quadratic".
    function
        Positive at every row of the first cluster and negative at every row of the second; the
        nearest rows score 1 and -1. Call it on an array of rows, in the data's units.
    margin
        The gap between the two clusters' scores under this function, as a share of the distance
        between their mean scores: near 0 if they nearly touch, and at most 1.
    witness
        The proof, if they are not separable.
    tied
        Whether they share a repeated row. The theorem is silent on those.
    simplest
        False if the next simpler family could be neither confirmed nor ruled out.
    """

    clusters: tuple[Any, Any]
    features: tuple[str, ...]
    ranges: tuple[Floats, Floats]
    family: str | None = None
    function: Quadratic | None = None
    margin: float | None = None
    witness: Witness | None = None
    tied: bool = False
    simplest: bool = True

    @property
    def separable(self) -> bool | None:
        """None if the pair is too large, or too close, to decide."""
        if self.function is not None:
            return True
        return None if self.witness is None else False

    @property
    def verdict(self) -> str:
        if self.family is not None:
            return self.family if self.simplest else f"{self.family} or simpler"
        return "undecided" if self.witness is None else "tied" if self.tied else "not separable"

    def describe(self, most_terms: int | None = None) -> str:
        """The function, rescaled and rounded for reading, or the witness."""
        if self.function is not None:
            return formula(self.function, self.features, np.vstack(self.ranges), most_terms)
        if self.witness is None:
            return "neither a function nor a witness was found"
        first, second = (_listed(rows, most_terms) for rows in self.witness.rows)
        if self.tied:
            return f"{first} and {second} are equal; the theorem covers only distinct rows"
        return f"{first} and {second} can be weighted to the same mean of T"

    def __repr__(self) -> str:
        margin = "" if self.margin is None else f", margin {self.margin:.3g}"
        first, second = self.clusters
        return f"{first} | {second}: {self.verdict}{margin}; {self.describe(_MOST_TERMS_SHOWN)}"


@dataclass(frozen=True, eq=False, repr=False)
class Separability(Result):
    """A ``PairSeparation`` for each pair of clusters. Index it by two cluster names.

    ``labels`` gives each row's position in ``names``, or -1 if it was not modelled, and ``model``
    has nothing left out.
    """

    pairs: tuple[PairSeparation, ...]
    names: tuple[Any, ...]
    labels: Ints
    model: Mixture
    data: PreparedTable

    @property
    def separable(self) -> bool | None:
        """Whether every pair is. None if no pair fails but one is undecided."""
        answers = {pair.separable for pair in self.pairs}
        return False if False in answers else None if None in answers else True

    @property
    def verdict(self) -> str:
        """One sentence on the whole partition."""
        if not self.pairs:
            return "Separable: there is only one cluster."
        verdicts = [pair.verdict for pair in self.pairs]
        counts = ", ".join(f"{verdicts.count(each)} {each}" for each in sorted(set(verdicts)))
        opening = {True: "Separable", False: "Not separable", None: "Undecided"}[self.separable]
        family = type(self.model.component).__name__
        return f"{opening} under {family}. Pairs of the {len(self.names)} clusters: {counts}."

    def tightest(self, count: int) -> list[PairSeparation]:
        """Pairs that are not separated, then those of least margin."""
        return sorted(self.pairs, key=lambda pair: pair.margin or 0.0)[:count]

    def to_frame(self) -> Any:
        """A pandas table with a line for each pair."""
        return _frame(self.pairs, None)

    def __getitem__(self, names: tuple[Any, Any]) -> PairSeparation:
        """The pair's record, with its function positive on the cluster named first."""
        for pair in self.pairs:
            if pair.clusters == names:
                return pair
            if pair.clusters == names[::-1]:
                return _reversed(pair)
        raise KeyError(names)

    def __bool__(self) -> bool:
        return bool(self.separable)

    def _shown(self) -> tuple[Any, str]:
        many = len(self.pairs) > _MOST_PAIRS_SHOWN
        frame = _frame(self.tightest(_MOST_PAIRS_SHOWN) if many else self.pairs, _MOST_TERMS_SHOWN)
        frame["margin"] = ["" if np.isnan(each) else f"{each:.3g}" for each in frame["margin"]]
        note = f"These are the {len(frame)} tightest pairs; .to_frame() has all. " if many else ""
        return frame.drop(columns="separable").astype(str), note + _KEY

    def __repr__(self) -> str:
        if not self.pairs:
            return self.verdict
        frame, note = self._shown()
        cells = [list(frame.columns), *frame.to_numpy().tolist()]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines = ["  ".join(map(str.ljust, line, widths, strict=True)).rstrip() for line in cells]
        return "\n".join([self.verdict, *lines, *textwrap.wrap(note, 90)])

    def _repr_html_(self) -> str:
        heading = f"<p><strong>{html.escape(self.verdict)}</strong></p>"
        if not self.pairs:
            return heading
        frame, note = self._shown()
        return f"{heading}{frame.to_html(index=False, border=0)}<p><small>{note}</small></p>"


def _reversed(pair: PairSeparation) -> PairSeparation:
    function, witness = pair.function, pair.witness
    return replace(
        pair,
        clusters=pair.clusters[::-1],
        ranges=pair.ranges[::-1],
        function=function and Quadratic(function.centre, 0.0, 0 * function.linear) - function,
        witness=witness and Witness(witness.rows[::-1], witness.weights[::-1]),
    )


def _frame(pairs: Any, most_terms: int | None) -> Any:
    import pandas as pd

    lines = [(*p.clusters, p.separable, p.verdict, p.margin, p.describe(most_terms)) for p in pairs]
    columns = ["first", "second", "separable", "boundary", "margin", "function or witness"]
    return pd.DataFrame(lines, columns=columns).astype({"margin": float})


def _listed(rows: Ints, most: int | None) -> str:
    shown = ", ".join(map(str, np.sort(rows)[:most]))
    more = f" and {len(rows) - most} more" if most and len(rows) > most else ""
    return f"row {shown}" if len(rows) == 1 else f"rows {{{shown}{more}}}"
