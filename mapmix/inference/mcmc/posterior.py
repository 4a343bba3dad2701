"""What the sampler returns."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from mapmix.arrays import Floats, Ints
from mapmix.data.labels import as_labels
from mapmix.data.prepared import PreparedTable
from mapmix.inference.mcmc.chain import Best
from mapmix.inference.mcmc.convergence import Mixing, mixing, monitored
from mapmix.inference.mcmc.latent import CELLS, Latent, stacked, typical, typical_of_fewest
from mapmix.inference.mcmc.sweeps import QUANTITIES
from mapmix.inference.results import Estimate, Result, result_of
from mapmix.inference.state.partition import Partition
from mapmix.models.hyperpriors import Values
from mapmix.models.mixture import Mixture

# Past this R-hat the chains are plainly in different places, whatever the run length.
_PLAIN_DISAGREEMENT = 1.2
_MOST_RESCORED, _CELLS_RESCORED = 4000, 500_000  # draws, and draws times cells


@dataclass(frozen=True, eq=False, repr=False)
class Posterior(Result):
    """Draws of the partition. Labels number each draw's clusters in order of first appearance.

    Attributes
    ----------
    labels
        (chain, stored draw, row), in a small integer type. Draws 0, thin, 2 thin, ... are stored.
    n_clusters, log_joint, entropy, largest_share
        (chain, draw), for every draw. The log joint is under the draw's own hyperparameters.
        Entropy is that of the clusters' shares of the rows, in nats.
    latent
        Whatever else was drawn, by name, each of shape (chain, stored draw, ...): hyperparameters,
        and the missing "cells". ``state`` gives the table and model that go with one draw.
    model
        One fixed prior: the hyperparameters that were drawn are at typical values of theirs.
    best_visited
        The best partition that the chains met, scored under ``model``.
    data
        The table. Its missing cells, which ``imputed`` lists as (row, column), are filled in to
        suit ``best_visited``; each draw has values of its own for them.
    stated
        The model as it was given; None if the draws come from another sampler.
    originals
        If many rows were copies, each row's position among those that the chains ran on.
    last_labels, last_latent
        Where each chain stopped, from which ``sample_more`` goes on.
    stride, tune
        The sweeps from one draw to the next, and those discarded before the first.
    moves, split_merges, acceptance
        The kind of sweep, its mean number of split-merge proposals, and the share accepted.
    """

    labels: NDArray[Any]
    n_clusters: Ints
    log_joint: Floats
    entropy: Floats
    largest_share: Floats
    best_visited: Estimate
    model: Mixture
    data: PreparedTable
    imputed: Ints
    latent: Values
    stated: Mixture | None = None
    originals: Ints | None = None
    last_labels: Ints = field(default_factory=lambda: np.empty((0, 0), np.int64))
    last_latent: Values = field(default_factory=dict)
    thin: int = 1
    stride: int = 1
    tune: int = 0
    moves: str = "auto"
    split_merges: float = 1.0
    acceptance: float = np.nan
    interrupted: bool = False

    @classmethod
    def from_draws(
        cls, data: PreparedTable, model: Mixture, labels: NDArray[Any], latent: Values
    ) -> Posterior:
        """Another sampler's draws on a complete table. ``latent`` sets fields of ``model``."""
        labels = np.array([[as_labels(draw) for draw in chain] for chain in labels])
        quantities = np.empty((len(QUANTITIES), *labels.shape[:2]))
        for place in np.ndindex(labels.shape[:2]):
            own = model.with_values({name: draws[place] for name, draws in latent.items()})
            shares = np.bincount(labels[place]) / labels.shape[2]
            score = Partition(data.values, own, labels[place]).log_joint
            quantities[:, *place] = len(shares), score, -shares @ np.log(shares), shares.max()
        top = np.unravel_index(quantities[1].argmax(), labels.shape[:2])
        best = Best(quantities[1][top], labels[top], {})
        small = labels.astype(np.min_scalar_type(-labels.max() - 1))
        named = dict(zip(QUANTITIES, quantities, strict=True))
        return cls.assembled(data, model, named, small, latent, best, np.random.default_rng(0))

    @classmethod
    def assembled(
        cls,
        data: PreparedTable,
        model: Mixture,
        quantities: dict[str, Floats],
        labels: NDArray[Any],
        latent: Values,
        best: Best,
        rng: np.random.Generator,
        **details: Any,
    ) -> Posterior:
        """Fix the hyperparameters at typical values, and find the best partition under those."""
        imputed, scores = (
            details.pop("imputed", np.empty((0, 2), np.int64)),
            quantities["log_joint"],
        )
        best_labels, best_score = best.labels, best.log_joint
        if latent.keys() - {CELLS}:
            # Chains that disagree have no typical value in common, so the best one speaks for all.
            chain = int(scores.mean(axis=1).argmax()) if scores.size else None
            if chain is None:
                model = model.filled_with(typical(stacked([best.parts])))
            else:
                own = {name: draws[chain] for name, draws in latent.items()}
                model = model.filled_with(typical_of_fewest(own, labels[chain]))
            stored_scores = scores[:, :: details.get("thin", 1)]
            best_labels = _best_under(model, data, best_labels, labels, stored_scores)
        if latent:
            state = Latent(data.values, model, imputed, constraints=data.constraints)
            state, best_labels = state.most_probable(best_labels, rng)
            data = replace(data, values=state.X)
            best_score = state.partition(best_labels).log_joint
        return cls(
            labels=labels,
            n_clusters=quantities["n_clusters"].astype(np.int64),
            log_joint=scores,
            entropy=quantities["entropy"],
            largest_share=quantities["largest_share"],
            best_visited=Estimate(best_labels, best_score, model, data=data),
            model=model,
            data=data,
            imputed=imputed,
            latent=latent,
            **details,
        )

    def row_labels(self) -> Ints:
        return self.best_visited.labels

    @property
    def hyperparameters(self) -> Values:
        """The draws of those that were sampled, by name: (chain, stored draw, ...)."""
        return {name: draws for name, draws in self.latent.items() if name != CELLS}

    def state(self, chain: int, stored_draw: int) -> Latent:
        """One draw's completed table ``.X`` and its ``.model``."""
        parts = {name: draws[chain, stored_draw] for name, draws in self.latent.items()}
        return Latent(self.data.values, self.model, self.imputed).at(parts)

    @cached_property
    def mixing(self) -> dict[str, Mixing]:
        """R-hat and the effective sample size of each quantity that ``mm.diagnose`` looks at."""
        return {name: mixing(draws) for name, draws in self.monitored.items()}

    @property
    def monitored(self) -> dict[str, Floats]:
        return dict(monitored({name: getattr(self, name) for name in QUANTITIES}, self.latent))

    @property
    def notes(self) -> tuple[str, ...]:
        """What a reader of the draws should know, in plain words."""
        notes = ["Interrupted: these are the draws made so far."] if self.interrupted else []
        return (*notes, *self.data.notes, *self.remarks, *filter(None, [self.doubt]))

    @property
    def remarks(self) -> tuple[str, ...]:
        """How the rows were counted."""
        if self.originals is None:
            return ()
        copies = len(self.originals) - self.originals.max() - 1
        return (f"Copies of other rows ({copies:,}) were counted once, and go with those.",)

    @property
    def doubt(self) -> str | None:
        """Plain words if the chains have not converged."""
        if warning := self.warning:
            return f"Not converged. {warning}"
        if all(each.passes(len(self.n_clusters)) for each in self.mixing.values()):
            return None
        return "Not converged, so probabilities are rough: mm.diagnose says why."

    @property
    def warning(self) -> str | None:
        """Plain words if the chains plainly disagree. ``mm.diagnose`` looks more closely."""
        if self.log_joint.shape[0] < 2 or self.log_joint.shape[1] < 20:
            return None
        for draws in (self.n_clusters, self.log_joint):
            within, between = draws.var(axis=1).mean(), draws.mean(axis=1).var(ddof=1)
            if between > (_PLAIN_DISAGREEMENT**2 - 1) * within + 1e-2:
                by_chain = zip(self.n_clusters.mean(1), self.log_joint.mean(1), strict=True)
                places = "; ".join(f"{k:.1f} clusters at {score:.1f}" for k, score in by_chain)
                return (
                    f"The chains disagree (mean K and log joint: {places}), so the draws do not "
                    "yet weigh the partitions rightly. Run longer with mm.sample_more(post), or "
                    "report the MAP from mm.find_map, which does not need them to agree."
                )
        return None

    def __repr__(self) -> str:
        chains, draws = self.n_clusters.shape
        rows, columns = self.data.values.shape
        lines = [f"Posterior: {chains} chain(s) x {draws} draws; {rows} rows x {columns} column(s)"]
        if draws:
            low, high = np.quantile(self.n_clusters, [0.05, 0.95], method="nearest")
            lines.append(f"clusters: mean {self.n_clusters.mean():.2f}, 90% in {low} to {high}")
        return "\n  ".join([*lines, f"best visited: {self.best_visited!r}", *self.notes])


def _best_under(
    model: Mixture, data: PreparedTable, best: Ints, draws: NDArray[Any], scores: Floats
) -> Ints:
    """Of ``best`` and the stored draws; only the highest-scoring, if they are many and large."""
    count = int(np.clip(_CELLS_RESCORED // data.values.size, 8, _MOST_RESCORED))
    highest = np.unravel_index(np.argsort(-scores, axis=None)[:count], scores.shape)
    partition = Partition(data.values, model, best, constraints=data.constraints)
    top = partition.log_joint
    for labels in draws[highest]:
        partition.assign(labels.astype(np.int64))
        if partition.log_joint > top:
            best, top = partition.labels, partition.log_joint
    return best


class HoldsPosterior(Result):
    """A result that rests on a sample, and whose ``posterior`` is None if none was needed."""

    if TYPE_CHECKING:

        @property
        def posterior(self) -> Posterior | None: ...

        @property
        def probabilities(self) -> Floats: ...


def draws_behind(source: Any) -> Any:
    """The posterior on which a result or an estimator rests. Anything else is returned as it is."""
    result = result_of(source)
    if not isinstance(result, HoldsPosterior):
        return result
    if result.posterior is None:
        raise ValueError("no column varies, so there is one cluster and nothing was sampled")
    return result.posterior


def posterior_of(source: Any) -> Posterior:
    if not isinstance(posterior := draws_behind(source), Posterior):
        raise ValueError(
            "this needs the chains, the data and the model, so pass a result of mm.cluster or a "
            f"result of mm.sample, not {type(source).__name__}"
        )
    return posterior
