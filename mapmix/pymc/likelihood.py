"""The logp of a collapsed distribution.

To sample:              log p(X | labels) = the sum over clusters of log f_k, one number
For leave-one-out:      log p(row | the other rows and their partition), a number for each row
"""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.abstract import _logprob

from mapmix.analysis.predictive.prediction import leave_one_out_terms
from mapmix.arrays import Floats, Ints
from mapmix.data.labels import as_labels
from mapmix.data.prepared import PreparedTable
from mapmix.inference.state.partition import Partition
from mapmix.pymc.callers import model_in_call_of
from mapmix.pymc.components import CollapsedRV
from mapmix.pymc.conditional import Conditional
from mapmix.pymc.partitions import PartitionRV
from mapmix.pymc.symbolic_algebra import SYMBOLIC, renumbered


@_logprob.register(CollapsedRV)  # type: ignore[untyped-decorator]
def _logp(op: CollapsedRV, values: Any, rng: Any, size: Any, *inputs: Any, **_: Any) -> Any:
    [X], (labels, *fields) = values, inputs
    if X.ndim != op.ndim_supp:
        raise ValueError(f"{op} scores one table of {op.ndim_supp} dimension(s) at a time")
    if model_in_call_of(pm.compute_log_likelihood):
        # That function scores a copy of the model, with variables of its own.
        model = model_in_call_of(pm.Model.logp, "self")
        return _by_row(model, op.variable_in(model.basic_RVs))
    X = pt.cast(X if X.ndim == 2 else X[:, None], "float64")
    X = pt.specify_shape(X, (None, op.template.n_columns))
    component = op.template.with_tensors(fields)
    logp = component.formula(X, renumbered(labels), SYMBOLIC, **component.hyperparameters).sum()
    return pt.switch(pt.isnan(logp), -np.inf, logp)


def _by_row(model: Any, rv: Any) -> Any:
    labels, rng = rv.owner.inputs[2], np.random.default_rng(0)
    is_sampled = labels in model.free_RVs and isinstance(labels.owner.op, PartitionRV)
    if not is_sampled or len((conditional := Conditional(model, labels)).families) > 1:
        # PyMC builds every variable's logp, so refuse only when this one is evaluated.
        return SYMBOLIC.opaque(_refuse, *model.value_vars)

    def terms(labels: Ints, *values: Any) -> Floats:
        table, mixture = conditional.at(values)
        exact = leave_one_out_terms(Partition(table.values, mixture, as_labels(labels)))
        exact += table.log_jacobians if isinstance(table, PreparedTable) else 0
        return exact - 1e-9 * rng.random()  # partitions recur, and PSIS fails on a tied tail

    inputs = model.replace_rvs_by_values([labels, *conditional.tensors])
    return SYMBOLIC.opaque(terms, *inputs, ndim=1)


def _refuse(*_: Any) -> float:
    raise ValueError(
        "a collapsed distribution has a term for each row only if its labels are sampled from a "
        "mapmix partition prior and are its own. Where several share their labels, use "
        "mm.to_arviz(mm.from_pymc(trace, model)), which scores each whole row"
    )
