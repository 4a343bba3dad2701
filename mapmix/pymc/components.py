"""Any family as an observed PyMC distribution, with the clusters' parameters integrated out."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import _support_point
from pymc.distributions.shape_utils import convert_shape
from pymc.pytensorf import extract_obs_data
from pytensor.compile import optdb
from pytensor.graph.basic import Variable
from pytensor.graph.rewriting.basic import in2out, node_rewriter
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.op import RNGConsumerOp

from mapmix.data.labels import as_labels
from mapmix.data.prepared import PreparedTable
from mapmix.data.reading import as_table
from mapmix.data.table import Table
from mapmix.models.arguments import whole_number
from mapmix.models.component import Component
from mapmix.models.mixture import Mixture
from mapmix.pymc.callers import model_in_call_of
from mapmix.pymc.parameters import Given, Template, TemplateRV, starting_value


@dataclass(frozen=True, eq=False)
class ComponentTemplate(Template):
    data: Table  # as it was when the model was built

    @property
    def n_columns(self) -> int:
        return len(self.data.columns)

    def table(self, X: Any) -> Table:
        values = np.array(X, dtype=float, order="C").reshape(len(X), self.n_columns)
        is_same = np.array_equal(values, self.data.values)
        return (
            self.data if is_same else as_table(Table(values, self.data.columns, self.data.levels))
        )


class CollapsedRV(TemplateRV):
    """Inputs: the labels, then the family's real fields."""

    __props__ = (*TemplateRV.__props__, "keeps_labels")
    __str__ = TemplateRV.__str__  # or PyTensor would write one from the properties

    def __init__(self, keeps_labels: bool = False, **properties: Any) -> None:
        super().__init__(**properties)
        self.keeps_labels = keeps_labels  # they come from a trace or are fixed, and are not drawn

    def variable_in(self, rvs: list[Any]) -> Any:
        ours = (rv for rv in rvs if getattr(rv.owner.op, "template", None) is self.template)
        return next(ours, None)

    def _supp_shape_from_params(self, dist_params: Any, param_shapes: Any = None) -> Any:
        n_rows = param_shapes[0][-1] if param_shapes else dist_params[0].shape[-1]
        return (n_rows, self.template.n_columns)[: self.ndim_supp]

    def simulate(self, rng: np.random.Generator, labels: Any, *values: Any) -> Any:
        """A trace holds no cluster's parameters, so they are drawn here.

        They come from their posterior when the observed rows are being replicated under the labels
        that go with them, and otherwise from the prior.
        """
        labels, seen = as_labels(labels), np.empty((0, self.template.n_columns))
        model = self.keeps_labels and model_in_call_of(pm.sample_posterior_predictive)
        if model and (rv := self.variable_in(model.observed_RVs)) is not None:
            seen = self.template.table(extract_obs_data(model.rvs_to_values[rv])).values
            labels = as_labels(labels, len(seen))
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
                values = _read(observed, _as_given(component).example).values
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
        given = _as_given(component)
        labels = labels if isinstance(labels, Variable) else pt.constant(as_labels(labels))
        if labels.ndim != 1 or "int" not in labels.dtype:
            raise ValueError("labels must be a vector of whole numbers, with one entry a row")
        if data is None:
            table, ndim = _unobserved(n_columns, shape)
        else:
            data = starting_value(data) if isinstance(data, Variable) else data
            table, ndim = _read(data, given.example), 1 if np.ndim(data) == 1 else 2
            if (n_labels := len(starting_value(labels))) != len(table.values):
                raise ValueError(f"there are {n_labels} labels for {len(table.values)} rows")
        full = given.example.for_table(table)
        Mixture(full).require_hyperparameters()
        template = ComponentTemplate(full, table)
        inputs = [labels, *given.tensors(full)]
        return CollapsedRV.variable(inputs, ndim, rng, template=template, dtype="float64")


def _as_given(component: Any) -> Given:
    given = component if isinstance(component, Given) else Given(component, {})
    if not isinstance(given.example, Component):
        raise ValueError(f"component must be one such as mm.Normal(...), not {component!r}")
    return given


def _read(data: Any, component: Component) -> Table:
    """A prepared table is kept whole, so that ``from_pymc`` can hand it back."""
    return as_table(data, None if isinstance(data, PreparedTable) else component)


def _unobserved(n_columns: int | None, shape: Any) -> tuple[Table, int]:
    if n_columns is None and shape is None:
        raise ValueError("give observed=, or else n_columns=")
    widths = convert_shape(shape)[1:] if n_columns is None else (n_columns,)
    if len(widths) > 1:
        raise ValueError("the shape must be (row,) or (row, column)")
    width = int(starting_value(pt.as_tensor(widths[0]))) if widths else 1
    table = as_table(np.full((1, whole_number("n_columns", width)), np.nan), allow_missing=True)
    return table, 1 + len(widths)


@_support_point.register(CollapsedRV)  # type: ignore[untyped-decorator]
def _a_draw(op: CollapsedRV, rv: Any, *_: Any) -> Any:
    return rv


@node_rewriter([CollapsedRV])  # type: ignore[untyped-decorator]
def _note_kept_labels(fgraph: Any, node: Any) -> Any:
    """Only the graph that is compiled shows whether the labels are drawn in it."""
    op, upstream = node.op, ancestors(node.op.dist_params(node)[:1])
    if op.keeps_labels or any(v.owner and isinstance(v.owner.op, RNGConsumerOp) for v in upstream):
        return None
    return type(op)(**op._props_dict() | {"keeps_labels": True}).make_node(*node.inputs).outputs


optdb.register(
    "mapmix_note_kept_labels", in2out(_note_kept_labels), "fast_run", "fast_compile", position=0.05
)
