"""What the sampler returns."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from mapmix.arrays import Floats, Ints
from mapmix.data.prepared import PreparedTable
from mapmix.inference.mcmc.latent import Latent
from mapmix.inference.results import Estimate, Result, result_of
from mapmix.models.mixture import Mixture

# Past this R-hat the chains are plainly in different places, whatever the run length.
_PLAIN_DISAGREEMENT = 1.2


@dataclass(frozen=True, eq=False, repr=False)
class Posterior(Result):
    """Draws of the partition. Labels number each draw's clusters in order of first appearance.

    Attributes
    ----------
    labels
        (chain, stored draw, row), in a small integer type. Draws 0, thin, 2 thin, ... are stored.
    n_clusters, log_joint, entropy, largest_share
        (chain, draw), for every draw. Entropy is that of the clusters' shares of the rows, in nats.
    best_visited
        The best-scoring partition after any sweep of any chain, tuning included.
    model
        The model, with learned hyperparameters filled in.
    data
        The table. Its missing cells, which ``imputed`` lists as (row, column), are filled in to
        suit ``best_visited``; each draw has values of its own for them.
    latent
        (chain, stored draw, entry): the missing cells, then any structure that was sampled, such
        as each column's block. ``state`` gives the table and model that go with one draw.
    last_labels, last_latent
        Where each chain stopped, from which ``sample_more`` goes on.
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
    latent: Floats
    last_labels: Ints
    last_latent: Floats
    thin: int
    tune: int
    moves: str
    split_merges: float
    acceptance: float
    interrupted: bool

    def row_labels(self) -> Ints:
        return self.best_visited.labels

    @property
    def structures(self) -> Ints:
        """(chain, stored draw, entry): the sampled structure. There may be no entries."""
        return self.latent[..., len(self.imputed) :].astype(np.int64)

    @property
    def best_state(self) -> Latent:
        has_structure = self.latent.shape[-1] > len(self.imputed)
        return Latent(self.data.values, self.model, self.imputed, has_structure)

    def state(self, chain: int, stored_draw: int) -> Latent:
        """One draw's completed table ``.X`` and its ``.model``."""
        return self.best_state.at(self.latent[chain, stored_draw])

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
            lines.append(f"  clusters: mean {self.n_clusters.mean():.2f}, 90% in {low} to {high}")
        lines.append(f"  best visited: {self.best_visited!r}")
        if self.interrupted:
            lines.append("  Interrupted: these are the draws made so far.")
        if warning := self.warning:
            lines.append(f"  {warning}")
        return "\n".join(lines)


class HoldsPosterior(Result):
    """A result that rests on a sample, and whose ``posterior`` is None if none was needed."""

    if TYPE_CHECKING:

        @property
        def posterior(self) -> Posterior | None: ...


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
