"""Any family as an observed PyMC distribution, with the clusters' parameters integrated out.

logp(X | labels, hyperparameters) = the sum over clusters of log f_k, by the family's ``formula``
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import _support_point
from pymc.distributions.shape_utils import convert_shape
from pymc.logprob.abstract import _logprob
from pytensor.compile import SharedVariable, optdb
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.rewriting.basic import in2out, node_rewriter
from pytensor.graph.traversal import ancestors, graph_inputs
from pytensor.tensor.random.op import RNGConsumerOp

from mapmix.data.table import Table, as_labels, as_table
from mapmix.models.arguments import whole_number
from mapmix.models.component import Component
from mapmix.models.mixture import Mixture
from mapmix.pymc.parameters import Given, Template, TemplateRV, starting_value
from mapmix.pymc.symbolic_algebra import SYMBOLIC


@dataclass(frozen=True, eq=False)
class ComponentTemplate(Template):
    columns: tuple[str, ...]

    def table(self, X: Any) -> Table:
        values = np.array(X, dtype=float, order="C").reshape(len(X), len(self.columns))
        return Table(values, self.columns)


class CollapsedRV(TemplateRV):
    """Inputs: the labels, the rows observed (perhaps none), then the family's real fields."""

    __props__ = (*TemplateRV.__props__, "posterior")
    __str__ = TemplateRV.__str__  # or PyTensor would write one from the properties

    def __init__(self, posterior: bool = False, **properties: Any) -> None:
        super().__init__(**properties)
        self.posterior = posterior

    def _supp_shape_from_params(self, dist_params: Any, param_shapes: Any = None) -> Any:
        n_rows = param_shapes[0][-1] if param_shapes else dist_params[0].shape[-1]
        return (n_rows, len(self.template.columns))[: self.ndim_supp]

    def simulate(self, rng: np.random.Generator, labels: Any, observed: Any, *values: Any) -> Any:
        labels = as_labels(labels)
        seen = self.template.table(observed if self.posterior else observed[:0]).values
        component = self.template.with_numbers(values)
        densities = component.draw_parameters(seen, labels[: len(seen)], labels.max() + 1, rng)
        rows = densities.simulate(labels, rng)
        return rows if self.ndim_supp == 2 else rows[:, 0]


class Collapsed(pm.Distribution):  # type: ignore[misc]
    """``Collapsed(name, labels, component, observed=X)``: rows from any family, given their labels.

    X is a table, or a vector for one column. With nothing observed, give ``n_columns``.
    """

    rv_type = CollapsedRV
    leading_arguments = ("labels",)

    def __new__(cls, name: str, labels: Any, component: Any, **keywords: Any) -> Any:
        if (observed := keywords.get("observed")) is not None:
            keywords["data"] = observed
            if not isinstance(observed, Variable):
                values = as_table(observed, getattr(component, "example", component)).values
                keywords["observed"] = values[:, 0] if np.ndim(observed) == 1 else values
        return super().__new__(cls, name, labels, component, **keywords)

    @classmethod
    def dist(
        cls,
        labels: Any,
        component: Any,
        *,
        data: Any = None,
        n_columns: int | None = None,
        shape: Any = None,
        rng: Any = None,
    ) -> Any:
        given = component if isinstance(component, Given) else Given(component, {})
        if not isinstance(given.example, Component):
            raise ValueError(f"component must be one such as mm.Normal(...), not {component!r}")
        labels = labels if isinstance(labels, Variable) else pt.constant(as_labels(labels))
        if labels.ndim != 1 or "int" not in labels.dtype:
            raise ValueError("labels must be a vector of whole numbers, with one entry a row")
        if data is None:
            table, observed, ndim = _unobserved(n_columns, shape)
        else:
            table, observed, ndim = _observed(data, given.example)
            if (n_labels := len(starting_value(labels))) != len(table.values):
                raise ValueError(f"there are {n_labels} labels for {len(table.values)} rows")
        full = given.example.for_table(table)
        Mixture(full).require_hyperparameters()
        template = ComponentTemplate(full, table.columns)
        inputs = [labels, observed, *given.tensors(full)]
        return CollapsedRV.variable(inputs, ndim, rng, template=template, dtype="float64")


def _observed(data: Any, component: Component) -> tuple[Table, Any, int]:
    """The table, the same as a tensor, and the number of dimensions that the user gave it."""
    if isinstance(data, Variable):
        return as_table(starting_value(data)), data, data.ndim
    table = as_table(data, component)
    return table, pt.constant(table.values), 1 if np.ndim(data) == 1 else 2


def _unobserved(n_columns: int | None, shape: Any) -> tuple[Table, Any, int]:
    if n_columns is None and shape is None:
        raise ValueError("give observed=, or else n_columns=")
    widths = convert_shape(shape)[1:] if n_columns is None else (n_columns,)
    if len(widths) > 1:
        raise ValueError("the shape must be (row,) or (row, column)")
    width = int(starting_value(pt.as_tensor(widths[0]))) if widths else 1
    table = as_table(np.full((1, whole_number("n_columns", width)), np.nan), allow_missing=True)
    return table, pt.constant(table.values[:0]), 1 + len(widths)


@_logprob.register(CollapsedRV)  # type: ignore[untyped-decorator]
def _logp(op: CollapsedRV, values: Any, rng: Any, size: Any, *inputs: Any, **_: Any) -> Any:
    [X], (labels, _observed_rows, *fields) = values, inputs
    if X.ndim != op.ndim_supp:
        raise ValueError(f"{op} scores one table of {op.ndim_supp} dimension(s) at a time")
    X = pt.cast(X if X.ndim == 2 else X[:, None], "float64")
    X = pt.specify_shape(X, (None, len(op.template.columns)))
    # Formulas assume no empty cluster, which labels from pm.Categorical, say, may leave.
    labels = labels - labels.min()
    labels = (pt.cumsum(pt.cast(SYMBOLIC.sizes(labels) > 0, "int64")) - 1)[labels]
    component = op.template.with_tensors(fields)
    logp = component.formula(X, labels, SYMBOLIC, **component.hyperparameters).sum()
    return pt.switch(pt.isnan(logp), -np.inf, logp)


@_support_point.register(CollapsedRV)  # type: ignore[untyped-decorator]
def _a_draw(op: CollapsedRV, rv: Any, *_: Any) -> Any:
    return rv


@node_rewriter([CollapsedRV])  # type: ignore[untyped-decorator]
def _condition_on_observed_rows(fgraph: Any, node: Any) -> Any:
    """Make ``pm.sample_posterior_predictive`` draw clusters' parameters from their posterior.

    A trace does not hold those parameters, so they must be drawn here: from the prior when
    simulating forwards, and given the observed rows when replaying a trace. A replay is known by
    its graph, in which no label is drawn and some input is an argument of the compiled function.
    """
    op, inputs = node.op, node.op.dist_params(node)
    drawn = any(v.owner and isinstance(v.owner.op, RNGConsumerOp) for v in ancestors(inputs[:1]))
    replayed = any(not isinstance(v, Constant | SharedVariable) for v in graph_inputs(inputs))
    if op.posterior or drawn or not replayed:
        return None
    return type(op)(**op._props_dict() | {"posterior": True}).make_node(*node.inputs).outputs


optdb.register(
    "mapmix_condition_on_observed_rows",
    in2out(_condition_on_observed_rows),
    "fast_run",
    "fast_compile",
    position=0.05,
)
