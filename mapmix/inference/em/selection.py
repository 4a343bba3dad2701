"""How EM's fits are compared: by BIC = 2 log L - k log n, with eight departures from it.

BIC is a large-sample rule for independent, complete rows from Gaussian clusters. Each departure
answers one way in which real tables fall short of that. ``criterion="plain-bic"`` makes none.

    copied rows                   SelectionRule.discount
    thin components               SelectionRule.trusts
    K before spectral blocks      SelectionRule.models_for_choosing_k
    strong evidence for one more  SelectionRule.passes_over
    few rows                      SelectionRule.falls_back_on_one
    missing cells, and K          SelectionRule.forgives
    missing cells, and blocks     SelectionRule.share_of_penalty
    strong evidence for noise     SelectionRule.prefers_noise
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from mapmix.models.covariance_structure import Block, Structure

CRITERIA = ("bic", "icl", "plain-bic")
FITTED, THIN, COLLAPSED = "fitted", "too few rows", "collapsed"
FEW_ROWS = 30
LEAST_CLUSTER = 2.5  # rows, by soft counts
STRONG_EVIDENCE = 10.0  # in BIC: odds of about 150 to 1
MOST_FORGIVEN = 1.5 * STRONG_EVIDENCE
LEAST_PENALTY = 0.8  # of BIC's: gains by chance do not shrink, and would soon pass a lower one


class Rank(NamedTuple):
    """Larger is better, so that a trusted fit beats any other."""

    trusted: bool
    score: float


@dataclass(frozen=True)
class Trial:
    """How one model did, in the units that EM worked in."""

    n_components: int
    structure: Structure
    status: str
    log_likelihood: float
    n_parameters: int
    bic: float
    icl: float
    n_iter: int
    converged: bool
    fewest_rows: float  # in any component
    rank: Rank
    stray_rows: float = 0.0  # in components of just a row or two, copies included
    noise_rows: float = 0.0

    def is_within(self, margin: float, leader: Trial) -> bool:
        return self.rank > (leader.rank.trusted, leader.rank.score - margin)


def rows_needed(block: Block, n_components: int) -> tuple[int, int]:
    """Distinct rows needed in each component, and in all, for a fit that is not an accident.

    p + 1 rows fix a p-dimensional covariance exactly, and among many rows some p + 1 lie almost
    in a plane. Those make the spurious maxima of the likelihood, so two more are asked for.
    """
    size = len(block.columns)
    in_all = 0 if block.is_diagonal else n_components + size + 2
    if n_components == 1 or "V" not in block.letters:
        return 0, in_all
    own_directions = not block.is_diagonal and "V" in block.letters[1:]
    return 3 + (size if own_directions else 1 if block.letters[1] == "V" else 0), in_all


def has_rows(in_each: Any, in_all: Any, support: list[float]) -> Any:
    """Soft counts are rounded, since a row seldom belongs to a component wholly."""
    return (in_each <= min(support) + 0.5) & (in_all <= sum(support) + 0.5)


def _missing_cells_worth(smaller: Trial, larger: Trial, n_rows: float, seen: float) -> float:
    """How far missing cells may move the difference in BIC between two fits that nearly tie.

    The gain in likelihood is then about the extra penalty. With a share f of the cells ``seen``,
    f^2 of the pairs are, so 1 - f^2 of it is lost on average; half as much again allows for luck.
    """
    return 1.5 * (1 - seen**2) * (larger.n_parameters - smaller.n_parameters) * math.log(n_rows)


@dataclass(frozen=True)
class SelectionRule:
    name: str = "bic"

    @property
    def departs(self) -> bool:
        return self.name != "plain-bic"

    def discount(self, times_copied: float) -> float:
        """What the rows' weights are divided by.

        Copying every row c times multiplies log L by c but adds no evidence, and each row would
        soon pay for a cluster of its own. So the score is the BIC of one copy.
        """
        return times_copied if self.departs else 1.0

    def trusts(self, has_enough_rows: Any) -> Any:
        """A fit with a thin component wins only if there is no other: see ``rows_needed``."""
        return has_enough_rows | (not self.departs)

    def models_for_choosing_k(self, models: tuple[str, ...]) -> tuple[str, ...]:
        """While K is chosen, the blocks of a partition are unconstrained.

        A spectral model for each block makes a component so cheap that, offered at every K, such
        models spend extra components on slight departures from normality.
        """
        return ("VVV",) if self.departs and "VVV" in models else models

    def passes_over(self, best: Trial, one_fewer: Trial, n_rows: float, seen: float) -> bool:
        """For the same reason, a K that leads the one below only narrowly gets no such models.

        A small component gains more by chance where its rows miss cells, so it must lead by more.
        """
        doubt = _missing_cells_worth(one_fewer, best, n_rows, seen) * (best.fewest_rows < FEW_ROWS)
        return self.departs and one_fewer.is_within(STRONG_EVIDENCE + max(doubt, 0), best)

    def falls_back_on_one(self, best: Trial, single: Trial, n_rows: float) -> bool:
        """Among a handful of rows, chance clumps often pass BIC narrowly."""
        return self.departs and n_rows < FEW_ROWS and single.is_within(STRONG_EVIDENCE, best)

    def forgives(self, best: Trial, one_more: Trial, n_rows: float, seen: float) -> bool:
        """Whether missing cells explain why a fit with one more component narrowly loses.

        They shrink a real cluster's gain in likelihood, but not its penalty.
        Gains by chance do not shrink: their marks, a small component or much overlap, get nothing.
        """
        allowance = min(_missing_cells_worth(best, one_more, n_rows, seen), MOST_FORGIVEN)
        return (
            self.departs
            and one_more.is_within(allowance, best)
            and one_more.fewest_rows >= FEW_ROWS
            and best.icl - one_more.icl < allowance + STRONG_EVIDENCE
        )

    def share_of_penalty(self, seen: float) -> float:
        """For choosing blocks at the chosen K. A correlation's gain shrinks with the pairs seen."""
        return max(seen**2, LEAST_PENALTY) if self.departs else 1.0

    def prefers_noise(
        self, noisy: Trial, plain: Trial, n_rows: float, n_columns: int, seen: float
    ) -> bool:
        """Whether the best fit with a noise component beats the best without.

        Heavy tails, or a small cluster, give it a narrow lead in many a sound table. So it needs
        strong evidence, after paying for each side of its box. But a component of one or two rows
        is only outliers, flattered by a Normal density centred on them: noise is their place.
        Missing cells move both scores by chance, so the lead must then be longer.
        """
        if not 0.5 < noisy.noise_rows < n_rows / 2:  # More would be a flat distribution.
            return False
        if not self.departs:
            return noisy.rank > plain.rank
        mostly_strays = plain.stray_rows > noisy.noise_rows / 2
        if mostly_strays and n_rows >= FEW_ROWS and noisy.status == FITTED:
            return True
        needed = STRONG_EVIDENCE + (n_columns - 1) * math.log(n_rows)
        return not plain.is_within(needed / self.share_of_penalty(seen), noisy)

    def notes(self, best: Trial, trials: list[Trial]) -> list[str]:
        """Where the departures bore on the choice, in plain words."""
        leader = max([best, *trials], key=lambda trial: trial.rank)
        top = leader.n_components
        applies = {
            "A component has too few rows for its covariance to be trusted.": best.status == THIN,
            "More clusters scored slightly higher, which so few rows often do by chance.": (
                top > best.n_components
            ),
            "One cluster fewer scored slightly higher, by less than the missing cells may have "
            "cost. The number of clusters is in doubt.": top < best.n_components,
            "Simpler blocks scored higher, by less than the missing cells may have cost.": (
                top == best.n_components and leader.rank.score > best.rank.score + 1
            ),
        }
        return [note for note, true in applies.items() if true]
