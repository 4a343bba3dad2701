"""To a PyMC model from one of mapmix's, and from its trace back to a ``Posterior``."""

from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.logprob.utils import replace_rvs_by_values
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import graph_inputs

from mapmix.arrays import Floats, Seed
from mapmix.data.prepared import PreparedTable
from mapmix.inference.mcmc.pilot import pilot_fit, unfitted
from mapmix.inference.mcmc.posterior import Posterior
from mapmix.inference.mcmc.sampling import piloted_chain
from mapmix.models.component import Component
from mapmix.models.hyperpriors import Hypermodel, Values
from mapmix.models.mixture import OF_PRIOR, Mixture, table_and_model
from mapmix.pymc.components import Collapsed
from mapmix.pymc.conditional import Conditional
from mapmix.pymc.parameters import UNCOMPILED, Given, real_fields, starting_value
from mapmix.pymc.partitions import PartitionRV, RandomPartition
from mapmix.pymc.symbolic_algebra import SYMBOLIC
from mapmix.seeds import generator

_STARTS = 4  # as many as PyMC usually has chains


def to_pymc(X: Any, model: Mixture | Component | None = None, seed: Seed = None) -> Any:
    """A ``pm.Model`` of the rows of X, on which plain ``pm.sample()`` works.

    Its partition is "labels" and its observed variable "X". Hyperparameters that ``model`` leaves
    out get the hyperpriors of ``mm.sample``. They are recorded with each draw under their own
    names, as are "n_clusters", "entropy" and "largest_share".

    >>> import mapmix as mm
    >>> family = mm.NormalInverseWishart(mu0=[3.5, 70], nu0=5)
    >>> mm.to_pymc(mm.datasets.load("faithful"), family, seed=1).free_RVs
    [kappa0_standard, sigma0_standard, labels]
    """
    table, model = table_and_model(X, model, allow_missing=False)
    table.constraints.refuse("a PyMC model")
    latent, rng, n_rows = unfitted(table.values, model), generator(seed), len(table.values)
    pilots = [piloted_chain(latent, chain, _STARTS, True, rng) for chain in range(_STARTS)]
    starts = [pilot.partition.labels for pilot in pilots]
    example = (pilot_fit(table.values, model, rng).model if latent.values else model).component
    with pm.Model(coords={"row": range(n_rows), "column": table.columns}, model=None) as built:
        family = Given(example, _hyperpriors(latent.hypermodel, real_fields(example)))
        prior = model.partition_prior
        labels: Any = RandomPartition("labels", prior, shape=n_rows, dims="row", starts=starts)
        Collapsed("X", labels, family, observed=table, dims=("row", "column"))
        shares = SYMBOLIC.sizes(labels) / n_rows
        pm.Deterministic("n_clusters", labels.max() + 1)
        pm.Deterministic("entropy", -(shares * SYMBOLIC.log(shares)).sum())
        pm.Deterministic("largest_share", shares.max())
    return built


def _hyperpriors(hypermodel: Hypermodel, examples: Values) -> Values:
    """The left-out real fields, from standard Normals so that NUTS never meets the data's units."""
    values = hypermodel.start()
    for name, prior in hypermodel.priors.items():
        standard = pm.Normal(f"{name}_standard", shape=np.shape(prior.location))
        normal = standard * np.float64(prior.scale) + np.float64(prior.location)
        values[name] = pt.exp(normal) if prior.positive else normal
    found = hypermodel.hyperparameters(values, SYMBOLIC)
    drawn = {
        name: pm.Deterministic(name, x) for name, x in found.items() if isinstance(x, Variable)
    }
    return {
        name: pt.diag(x) if x.ndim < np.ndim(examples[name]) else x for name, x in drawn.items()
    }


def from_pymc(trace: Any, pymc_model: Any = None, *, labels: str | None = None) -> Posterior:
    """The draws of ``pm.sample`` as a ``Posterior``, each with its own hyperparameters.

    ``pymc_model`` may be left out inside ``with pymc_model:``. ``labels`` names the partition, if
    the model has several. Distributions that share it become the parts of a ``Product``.
    """
    model, draws = _checked(trace, pymc_model)
    partition = _partition(model, labels)
    conditional = Conditional(model, partition)
    # A trace holds each free variable on its own scale, so those values replace the variables.
    values = {rv: rv.type(name=rv.name) for rv in model.free_RVs}
    tensors = replace_rvs_by_values(conditional.tensors, rvs_to_values=model.rvs_to_values | values)
    n_tables, free = len(conditional.families), set(values.values())
    sources = [free.intersection(graph_inputs([tensor])) for tensor in tensors]
    if any(sources[:n_tables]):
        raise ValueError("a Posterior is of one table, and here the rows are not observed")
    inputs = list(set().union(*sources))
    if lacking := [v.name for v in (partition, *inputs) if v.name not in draws]:
        raise ValueError(f"the trace has no draws of {', '.join(lacking)}; is it of this model?")

    def drawn(variable: Any) -> Any:
        return draws[variable.name].transpose("chain", "draw", ...).to_numpy()

    shape, arguments = drawn(partition).shape[:2], [drawn(v).astype(v.dtype) for v in inputs]
    evaluate = pytensor.function(inputs, tensors, mode=UNCOMPILED)
    table, mixture = conditional.at(evaluate(*(each[0, 0] for each in arguments)))
    names = [OF_PRIOR + name for name in real_fields(mixture.partition_prior)]
    names += real_fields(mixture.component)
    fields = zip(names, tensors[n_tables:], sources[n_tables:], strict=True)
    varying = {name: tensor for name, tensor, source in fields if source}
    evaluate = pytensor.function(inputs, list(varying.values()), mode=UNCOMPILED)
    by_draw = [evaluate(*(each[place] for each in arguments)) for place in np.ndindex(shape)]
    latent = {
        name: _compact(mixture, name, np.reshape(values, shape + values[0].shape))
        for name, values in zip(varying, zip(*by_draw, strict=True), strict=True)
    }
    data = table if isinstance(table, PreparedTable) else PreparedTable.of(table)
    mixture = replace(mixture, treatments=data.treatments)
    return Posterior.from_draws(data, mixture, drawn(partition), latent)


def _checked(trace: Any, model: Any) -> tuple[Any, Any]:
    """The model and the draws, if they go together."""
    if not isinstance(model := model or pm.Model.get_context(error_if_none=False), pm.Model):
        raise ValueError("give the pm.Model that was sampled: mm.from_pymc(trace, pymc_model)")
    if not hasattr(trace, "posterior"):
        raise ValueError(f"trace must be what pm.sample returns, not {type(trace).__name__}")
    for group in ("observed_data", "constant_data"):
        for name, then in getattr(getattr(trace, group, None), "data_vars", {}).items():
            now = model.rvs_to_values.get(model[name], model[name]) if name in model else None
            if now is not None and not np.array_equal(
                np.ravel(then), np.ravel(starting_value(now)), equal_nan=True
            ):
                raise ValueError(
                    f"the model's {name!r} is not what it was when the trace was drawn"
                )
    return model, trace.posterior


def _partition(model: Any, name: str | None) -> Any:
    found = {rv.name: rv for rv in model.free_RVs if isinstance(rv.owner.op, PartitionRV)}
    if not found:
        raise ValueError("the model samples no labels from a partition prior of mapmix.pymc")
    if name not in found and (name is not None or len(found) > 1):
        raise ValueError(f"labels must name one of the model's partitions: {', '.join(found)}")
    return found[name] if name else found.popitem()[1]


def _compact(model: Mixture, name: str, draws: Floats) -> Floats:
    """Diagonal matrices as vectors, as ``mm.sample`` keeps them, if the family can expand those."""
    if draws.ndim != 4 or np.count_nonzero(draws) != np.count_nonzero(draws.diagonal(0, 2, 3)):
        return draws
    diagonals = draws.diagonal(0, 2, 3).copy()
    expanded = real_fields(model.with_values({name: diagonals[0, 0]}).component)[name]
    return diagonals if np.array_equal(expanded, draws[0, 0]) else draws
