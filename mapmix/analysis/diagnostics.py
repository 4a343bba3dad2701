"""Can the draws be trusted? The chains' mixing, as a table and in plain words."""

from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from mapmix.analysis.groups.result import Groups, groups_behind
from mapmix.arrays import Floats
from mapmix.inference.mcmc.convergence import (
    HIGHEST_R_HAT,
    LEAST_DRAWS,
    Mixing,
    least_ess,
    without_rounding_error,
)
from mapmix.inference.mcmc.posterior import Posterior, posterior_of

_LEAST_PROPOSALS = 50
_WORDS = {
    "n_clusters": "the number of clusters",
    "log_joint": "the log joint",
    "entropy": "the entropy",
    "largest_share": "the largest cluster's share",
}


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis:
    """``table`` has a row for each quantity: mean, sd, r_hat, ess_bulk, ess_tail and a note."""

    table: pd.DataFrame
    converged: bool
    verdict: str

    def __repr__(self) -> str:
        return f"{self.table.round(3).to_string()}\n\n{self.verdict}"

    def _repr_html_(self) -> str:
        return f"{self.table.round(3).to_html()}<p>{escape(self.verdict)}</p>"


def diagnose(post: Any) -> Diagnosis:
    """Check the chains with ArviZ, and say in plain words what to do.

    A result that reports groups is judged on those: two halves of its chains, grouped apart, must
    agree. ``diagnose(result.posterior)`` judges the clusters, which the table describes.
    """
    groups = groups_behind(post)
    if groups is not None and groups.posterior is None:
        raise ValueError("these groups come from an EM fit, which has no chains to diagnose")
    post = posterior_of(post)
    rows = {name: _row(draws, post.mixing[name]) for name, draws in post.monitored.items()}
    table = pd.DataFrame.from_dict(rows, orient="index")
    problem = _problem(table, *post.n_clusters.shape) or _untested_stillness(table, post)
    if groups is not None:
        return Diagnosis(table, *_judge_groups(groups, table, post, problem is None))
    return Diagnosis(table, problem is None, problem or _reassurance(table, len(post.n_clusters)))


def _judge_groups(
    groups: Groups, table: pd.DataFrame, post: Posterior, clusters_converged: bool
) -> tuple[bool, str]:
    longer, (n_chains, n_draws) = "Run longer with a larger draws=.", post.n_clusters.shape
    if n_draws < LEAST_DRAWS or groups.agreement is None:
        return False, f"{n_draws} draws a chain are too few to judge. {longer}"
    if stillness := _untested_stillness(table, post):
        return False, stillness
    if groups.doubt:
        return False, f"{groups.doubt} {longer}"
    if clusters_converged:
        return True, f"{groups.agreement} {_reassurance(table, n_chains)}"
    if n_chains == 1:
        return False, f"{groups.agreement} But they are of one chain, which has not mixed. {longer}"
    return True, (
        f"{groups.agreement} The clusters that make them up have not converged (R-hat up to "
        f"{min(table.r_hat.max(), 99):.2f}), so statements about clusters are rough."
    )


def _row(draws: Floats, mixing: Mixing) -> dict[str, Any]:
    import arviz as az

    tail = np.nan
    if not mixing.note:
        with np.errstate(all="ignore"):
            tail = az.ess(without_rounding_error(draws), method="tail", prob=(0.05, 0.95))
    mean, sd = (draws.mean(), draws.std()) if draws.size else (np.nan, np.nan)
    row = {"mean": mean, "sd": sd, "r_hat": mixing.r_hat, "ess_bulk": mixing.ess}
    return row | {"ess_tail": float(tail), "note": mixing.note}


def _in_words(quantity: str) -> str:
    return _WORDS.get(quantity, quantity)


def _problem(table: pd.DataFrame, n_chains: int, n_draws: int) -> str | None:
    longer = "Run longer with mm.sample_more(post)."
    if n_draws < LEAST_DRAWS:
        return f"{n_draws} draws a chain are too few to judge. {longer}"
    worst, r_hat = _in_words(table.r_hat.idxmax()), table.r_hat.max()
    if r_hat > 1.1:
        how = "each is stuck at its own value" if r_hat > 1e3 else f"R-hat {r_hat:.2f}"
        return (
            f"The chains disagree about {worst} ({how}), so posterior probabilities cannot be "
            f"trusted yet. {longer} The MAP partition from mm.find_map does not need them to agree."
        )
    if r_hat > HIGHEST_R_HAT:
        return (
            f"The chains nearly agree, but R-hat for {worst} is {r_hat:.3f}, above "
            f"{HIGHEST_R_HAT}. Probabilities are rough. {longer}"
        )
    if (ess := table.ess_bulk.min()) < (wanted := least_ess(n_chains)):
        return (
            f"The chains agree, but hold only {ess:.0f} effective draws of "
            f"{_in_words(table.ess_bulk.idxmin())}, where {wanted} are advised. {longer}"
        )
    return None


def _untested_stillness(table: pd.DataFrame, post: Posterior) -> str | None:
    """Chains that never move agree perfectly, which means something only if they were pushed."""
    proposals = post.split_merges * post.n_clusters.size
    if (table.note[["n_clusters", "entropy"]] != "constant").any() or proposals >= _LEAST_PROPOSALS:
        return None
    advice = 'moves="auto"' if post.moves == "gibbs" else "a larger draws="
    return (
        "No chain left its start, and too few splits and merges were proposed to tell certainty "
        f"from being stuck. Run longer, with {advice}."
    )


def _reassurance(table: pd.DataFrame, n_chains: int) -> str:
    if (table.note == "constant").all():
        return "Every draw of every chain has the same clusters and score: the chains saw no doubt."
    subject = "The chains agree" if n_chains > 1 else "The two halves of the only chain agree"
    verdict = (
        f"{subject} (R-hat at most {table.r_hat.max():.3f}), with at least "
        f"{table.ess_bulk.min():.0f} effective draws of each quantity."
    )
    if table.note["n_clusters"] == "constant":
        verdict += f" Every draw has {table['mean']['n_clusters']:.0f} cluster(s)."
    return verdict
