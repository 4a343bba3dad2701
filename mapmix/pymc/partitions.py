"""Partition priors as PyMC distributions on a vector of labels.

Labels count clusters from 0 in order of first appearance. Each partition then has exactly one
vector, so the probabilities sum to one; every other vector has logp -inf.
"""

from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.distribution import _support_point
from pymc.distributions.shape_utils import convert_shape
from pymc.logprob.abstract import _logprob
from pymc.smc.kernels import SMC_KERNEL
from pytensor.compile import SharedVariable, optdb
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.rewriting.basic import in2out, node_rewriter
from pytensor.graph.traversal import graph_inputs

from mapmix.arrays import Ints
from mapmix.data.labels import as_labels
from mapmix.models.priors.partition_priors import (
    CRP,
    MFM,
    FiniteDirichlet,
    Gamma,
    PartitionPrior,
    PitmanYor,
)
from mapmix.pymc.callers import model_in_call_of
from mapmix.pymc.parameters import Given, Template, TemplateRV
from mapmix.pymc.symbolic_algebra import SYMBOLIC, Opaque, renumbered


@dataclass(frozen=True, eq=False)
class PartitionTemplate(Template):
    starts: tuple[Ints, ...]  # good partitions; may be empty


class PartitionRV(TemplateRV):
    """Inputs: the number of rows, then the prior's real fields."""

    def _supp_shape_from_params(self, dist_params: Any, param_shapes: Any = None) -> Any:
        return (dist_params[0],)

    def simulate(self, rng: np.random.Generator, n_rows: Any, *values: Any) -> Any:
        return self.template.with_numbers(values).simulate(int(n_rows), rng)


class RandomPartition(pm.Discrete):  # type: ignore[misc]
    """``RandomPartition(name, prior, shape=n_rows)``: labels from any of mapmix's partition priors.

    ``dims`` may stand for ``shape``. ``starts`` lists partitions from which chains may start; by
    default each chain looks for a good one.
    """

    rv_type = PartitionRV
    leading_arguments = ()

    def __new__(cls, name: str, prior: Any, **keywords: Any) -> Any:
        for key in ("observed", "initval"):
            if not isinstance(keywords.get(key), Variable | str | None):
                keywords[key] = as_labels(keywords[key])
        return super().__new__(cls, name, prior, **keywords)

    @classmethod
    def dist(cls, prior: Any, *, shape: Any = None, starts: Any = (), rng: Any = None) -> Any:
        given = prior if isinstance(prior, Given) else Given(prior, {})
        if not isinstance(given.example, PartitionPrior):
            raise ValueError(f"prior must be one such as mm.CRP(), not {prior!r}")
        if shape is None or len(shape := convert_shape(shape)) != 1:
            raise ValueError("labels are a vector: give shape=<the number of rows>, or one dim")
        inputs = [pt.cast(shape[0], "int64"), *given.tensors(given.example)]
        template = PartitionTemplate(given.example, tuple(map(as_labels, starts)))
        return PartitionRV.variable(inputs, 1, rng, template=template, dtype="int64")


@_support_point.register(PartitionRV)  # type: ignore[untyped-decorator]
def _first_start(op: PartitionRV, rv: Any, rng: Any, size: Any, n_rows: Any, *_: Any) -> Any:
    starts = op.template.starts
    return pt.constant(starts[0]) if starts else pt.zeros((n_rows,), "int64")


@_logprob.register(PartitionRV)  # type: ignore[untyped-decorator]
def _logp(
    op: PartitionRV, values: Any, rng: Any, size: Any, _: Any, *fields: Any, **__: Any
) -> Any:
    [labels] = values
    if labels.ndim != 1:
        raise ValueError(f"{op} scores one vector of labels at a time")
    model = model_in_call_of(SMC_KERNEL.__init__)
    if model and labels in model.value_vars:
        raise ValueError(
            "pm.sample_smc moves labels as if they were measurements, and its evidence is then "
            "far off. Use pm.sample for draws, and mm.log_evidence(X, model) for the evidence"
        )
    n_rows, sizes = labels.shape[0], SYMBOLIC.sizes(renumbered(labels))
    prior = op.template.with_tensors(fields)
    log_v, s, conditions = _log_v(op.template.example, prior, n_rows, sizes.shape[0])
    cohesions = SYMBOLIC.log_rising(1 - s, pt.maximum(sizes - 1, 0))
    logp = pt.switch(SYMBOLIC.opaque(_in_order, labels), log_v + cohesions.sum(), -np.inf)
    return check_parameters(logp, *conditions, msg=f"the parameters of {op} are out of range")


def _in_order(labels: Ints) -> bool:
    return np.array_equal(labels, as_labels(labels))


@node_rewriter([Opaque])  # type: ignore[untyped-decorator]
def _allow_any_numbering(fgraph: Any, node: Any) -> Any:
    """A step for other variables holds the labels in shared memory, and needs only the partition.

    It may run before our own step has renumbered the user's initial labels.
    """
    sources = [v for v in graph_inputs(node.inputs) if not isinstance(v, Constant)]
    held = sources and all(isinstance(v, SharedVariable) for v in sources)
    if node.op.function is _in_order and held:
        return [pt.constant(1.0, dtype="float64")]
    return None


optdb.register(
    "mapmix_any_numbering", in2out(_allow_any_numbering), "fast_run", "fast_compile", position=-1
)


def _log_v(example: PartitionPrior, prior: Any, n: Any, k: Any) -> tuple[Any, Any, list[Any]]:
    """log V_n(K) and the discount s, as in ``partition_priors``, and the parameters' ranges."""
    if type(example) in (CRP, PitmanYor) and not isinstance(prior.alpha, Gamma):
        alpha, s = prior.alpha, pt.as_tensor(prior.s, dtype="float64")
        log_v = pt.log(alpha + s * pt.arange(1, k)).sum() - SYMBOLIC.log_rising(alpha + 1, n - 1)
        return log_v, s, [s >= 0, s < 1, alpha > -s]
    if type(example) is FiniteDirichlet:
        return _dirichlet_log_v(prior.m, prior.gamma, n, k), prior.s, [prior.gamma > 0]
    if type(example) is MFM:
        m, log_pmf = _prior_on_m(prior, k)
        log_v = _log_sum_exp(log_pmf + _dirichlet_log_v(m, prior.gamma, n, k))
        return log_v, prior.s, [prior.gamma > 0, prior.mean_m > 1, prior.mean_m <= 1000]
    return SYMBOLIC.opaque(partial(_fixed_log_v, example), n, k), example.s, []


def _log_sum_exp(terms: Any) -> Any:
    """PyTensor 2's own underflows unless the graph happens to be optimised."""
    shift = pt.maximum(terms.max(), np.float64(-1e300))  # finite even if every term is -inf
    return shift + pt.log(pt.exp(terms - shift).sum())


def _dirichlet_log_v(m: Any, gamma: Any, n: Any, k: Any) -> Any:
    choices = SYMBOLIC.log_rising(pt.maximum(m - k, 0) + 1, k)
    log_v = k * pt.log(gamma) + choices - SYMBOLIC.log_rising(m * gamma, n)
    return pt.switch(k <= m, log_v, -np.inf)


def _prior_on_m(prior: Any, k: Any) -> tuple[Any, Any]:
    if prior.m_weights is not None:
        weights = np.array(prior.m_weights) / sum(prior.m_weights)
        return pt.constant(np.flatnonzero(weights) + 1), np.log(weights[weights > 0])
    # The terms fall faster than a negative binomial's with mean K mean_m; this covers its tail.
    n_terms = pt.cast(pt.clip(prior.mean_m, 1, 1000) * (2 * k + 60), "int64")
    m = k + pt.arange(n_terms)
    return m, (m - 1) * pt.log1p(-1 / prior.mean_m) - pt.log(prior.mean_m)


def _fixed_log_v(prior: PartitionPrior, n_rows: Any, n_clusters: Any) -> float:
    return _remembered_log_v(prior, int(n_rows), int(n_clusters))


@lru_cache(maxsize=1024)
def _remembered_log_v(prior: PartitionPrior, n_rows: int, n_clusters: int) -> float:
    return float(prior.log_v(n_rows, np.array([n_clusters]))[0])
