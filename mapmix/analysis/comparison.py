"""The MAP partition set against what the whole posterior says."""

import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from mapmix.analysis.partitions.draws import as_draws
from mapmix.analysis.partitions.losses import expected_loss, partition_distance
from mapmix.analysis.partitions.point_estimates import point_estimate
from mapmix.analysis.partitions.uncertainty import CredibleBall, check_level, credible_ball
from mapmix.analysis.predictive.fitted import as_fit
from mapmix.analysis.separability.separation import MOST_CLUSTERS, separability
from mapmix.arrays import Ints, Seed
from mapmix.data.labels import NO_CLUSTER, as_labels
from mapmix.data.prepared import PreparedTable
from mapmix.inference.map.search import find_map
from mapmix.inference.mcmc.posterior import Posterior
from mapmix.inference.results import Result
from mapmix.models.mixture import Mixture

_FIRST = ("best visited", "MAP", "VI", "Binder")
_ANSWERS = {True: "yes", False: "no", None: "undecided"}


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Result):
    """Several clusterings of one table, judged by one posterior.

    Attributes
    ----------
    estimates
        Each one's labels, by name.
    table
        A line for each: n_clusters, log_joint, expected_vi, expected_binder, separable (None if
        undecided) and in_ball.
    distances
        The variation of information between each pair, in bits.
    ball
        The credible ball around the VI estimate.
    warning
        The posterior's, if its chains plainly disagree.
    caveat
        What the log joints and separability take as given, if cells or blocks were sampled.
    """

    estimates: dict[str, Ints]
    table: pd.DataFrame
    distances: pd.DataFrame
    ball: CredibleBall
    warning: str | None
    model: Mixture
    data: PreparedTable
    caveat: str | None = None

    def row_labels(self) -> Ints:
        return self.estimates["MAP"]

    @property
    def verdict(self) -> str:
        """How the MAP stands to the rest of the posterior, in a sentence or two."""
        apart, ball = self.distances.loc["MAP", "VI"], f"{100 * self.ball.level:g}% credible ball"
        if apart == 0:
            text = f"The MAP is the VI estimate, whose {ball} has"
        else:
            side = "inside" if self.table.in_ball["MAP"] else "outside"
            text = f"The MAP is {apart:.3g} bits from the VI estimate, {side} its {ball}, which has"
        text += f" a radius of {self.ball.radius:.3g} bits."
        return " ".join(filter(None, (text, self.caveat, self.warning)))

    def _shown(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        table = self.table
        columns = {
            "K": table.n_clusters,
            "log joint": table.log_joint.map("{:.2f}".format),
            "expected VI": table.expected_vi.map("{:.4f}".format),
            "expected Binder": table.expected_binder.map("{:.5f}".format),
            "separable": [_ANSWERS[answer] for answer in table.separable],
            "in ball": table.in_ball.map(_ANSWERS),
        }
        return pd.DataFrame(columns), self.distances.map("{:.3f}".format)

    def __repr__(self) -> str:
        table, distances = (frame.to_string() for frame in self._shown())
        verdict = textwrap.fill(self.verdict, 80)
        return f"{table}\n\nDistances (variation of information, bits)\n{distances}\n\n{verdict}"

    def _repr_html_(self) -> str:
        table, distances = (frame.to_html(border=0) for frame in self._shown())
        heading = "<p>Distances (variation of information, bits)</p>"
        return f"{table}{heading}{distances}<p>{escape(self.verdict)}</p>"


def compare_estimates(
    posterior: Any,
    estimates: Mapping[str, Any] | None = None,
    *,
    level: float = 0.95,
    seed: Seed = 0,
) -> Comparison:
    """Compare the best visited partition, the MAP, and the VI and Binder estimates.

    ``estimates`` adds named clusterings of your own. One named "MAP", "VI" or "Binder" is used in
    place of a search. ``level`` is that of the credible ball.

    >>> import mapmix as mm
    >>> post = mm.sample([0.1, 0.2, 0.3, 9.1, 9.2], mm.Normal(mu0=5, psi0=25, sigma0=0.1), seed=1)
    >>> compare_estimates(post, {"mine": [0, 0, 1, 1, 1]}).table.in_ball.to_dict()
    {'best visited': True, 'MAP': True, 'VI': True, 'Binder': True, 'mine': False}
    """
    check_level(level)
    posterior = as_fit(posterior).posterior
    model, data, draws = posterior.model, posterior.data, as_draws(posterior)
    if not isinstance(estimates, Mapping | None):
        raise ValueError('estimates must be a dict of names and clusterings, as in {"MAP": best}')
    given = {"best visited": posterior.best_visited, **(estimates or {})}
    found = {
        str(name): as_labels(data.to_used_rows(each), draws.n_rows) for name, each in given.items()
    }
    for name in ("VI", "Binder"):
        if name not in found:
            found[name] = point_estimate(draws, name.lower(), seed=seed).labels
    scores = {name: model.log_joint(data, labels) for name, labels in found.items()}
    if "MAP" not in found:
        # From the best of the others, so that nothing in the table can outscore it.
        start = found[max(scores, key=scores.__getitem__)]
        found["MAP"] = data.to_used_rows(find_map(data, model, start=start, seed=seed))
        scores["MAP"] = model.log_joint(data, found["MAP"])
    found = {name: found[name] for name in _FIRST} | found
    ball = credible_ball(posterior, found["VI"], level=level)
    lines: dict[bytes, dict[str, Any]] = {}  # the estimates often coincide
    for name, labels in found.items():
        if labels.tobytes() not in lines:
            lines[labels.tobytes()] = {
                "n_clusters": int(labels.max()) + 1,
                "log_joint": scores[name],
                "expected_vi": expected_loss(draws, labels, "vi"),
                "expected_binder": expected_loss(draws, labels, "binder"),
                "separable": _separable(posterior, labels),
                "in_ball": ball.contains(data.to_all_rows(labels, NO_CLUSTER)),
            }
    names = list(found)
    table = pd.DataFrame([lines[labels.tobytes()] for labels in found.values()], names)
    apart = np.array([[partition_distance(a, b) for a in found.values()] for b in found.values()])
    distances = pd.DataFrame(apart, names, names)
    found = {name: data.to_all_rows(labels, NO_CLUSTER) for name, labels in found.items()}
    return Comparison(
        found, table, distances, ball, posterior.warning, model, data, _caveat(posterior)
    )


def _caveat(posterior: Posterior) -> str | None:
    sampled = {"missing cells": len(posterior.imputed), "blocks": "blocks" in posterior.latent}
    if not any(sampled.values()):
        return None
    held = " and ".join(name for name, count in sampled.items() if count)
    return (
        f"Log joints and separability hold the {held} at values that suit the best visited "
        "partition, and so favour it."
    )


def _separable(posterior: Posterior, labels: Ints) -> bool | None:
    if labels.max() >= MOST_CLUSTERS:
        return None
    return separability(posterior.data, labels, posterior.model).separable
