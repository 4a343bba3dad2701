"""The PyMC step for labels: sweeps of ``mm.sample``'s kernel, at the current hyperparameters."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.step_methods import STEP_METHODS
from pymc.step_methods.compound import BlockedStep, Competence, StepMethodState
from pymc.step_methods.state import dataclass_state
from pymc.util import get_random_generator, get_value_vars_from_user_vars
from pytensor.graph.traversal import ancestors

from mapmix.arrays import Floats, Ints
from mapmix.data.table import Table, as_labels, as_table
from mapmix.inference.mcmc.chain import QUANTITIES, run_sweeps
from mapmix.inference.mcmc.learning import prepare
from mapmix.inference.mcmc.sampling import MOVES
from mapmix.inference.state.partition import Partition
from mapmix.models.arguments import whole_number
from mapmix.models.component import Component
from mapmix.models.families.product import Product
from mapmix.models.mixture import Mixture
from mapmix.pymc.checks import check_label_free_quantities
from mapmix.pymc.components import CollapsedRV
from mapmix.pymc.parameters import starting_value
from mapmix.pymc.partitions import PartitionRV

# PyMC's own work for a draw takes about as long as visiting this many rows.
ROWS_A_DRAW = 5000
MOST_SWEEPS = 30


@dataclass_state
class CollapsedGibbsState(StepMethodState):  # type: ignore[misc]
    started: bool


class CollapsedGibbs(BlockedStep):  # type: ignore[misc]
    """Gibbs and split-merge moves on one vector of labels. ``pm.sample`` picks it by itself.

    ``sweeps`` is the number made for each draw: by default up to 30, and fewer for more rows.
    ``moves`` is as in ``mm.sample``. Set them with ``pm.sample(collapsed_gibbs={"sweeps": 5})``.
    """

    name = "collapsed_gibbs"
    default_blocked = False
    stats_dtypes_shapes: ClassVar[Any] = {name: (np.float64, []) for name in QUANTITIES}
    _state_class = CollapsedGibbsState

    def __init__(
        self,
        vars: Any,
        *,
        sweeps: int | None = None,
        moves: str = "auto",
        model: Any = None,
        rng: Any = None,
        initial_point: Any = None,
        compile_kwargs: Any = None,
        blocked: bool = False,
    ) -> None:
        model = pm.modelcontext(model)
        self.vars = get_value_vars_from_user_vars(vars, model)
        labels = model.values_to_rvs[self.vars[0]]
        if len(self.vars) > 1 or not isinstance(labels.owner.op, PartitionRV):
            raise ValueError("CollapsedGibbs samples one variable, with a mapmix partition prior")
        if moves not in MOVES:
            raise ValueError(f"moves must be one of {', '.join(map(repr, MOVES))}, not {moves!r}")
        self.sweeps = None if sweeps is None else whole_number("sweeps", sweeps)
        self.moves, self.rng = MOVES[moves], get_random_generator(rng)
        self.conditional = _Conditional(model, labels, compile_kwargs or {})
        self.starts, self.started = labels.owner.op.template.starts, False
        # Meets any bad value, and compiles the kernel, once and before the chains' processes fork.
        self._sweep(initial_point or model.initial_point(), 0)

    @staticmethod
    def competence(var: Any, has_grad: bool) -> Any:
        ours = isinstance(getattr(var.owner, "op", None), PartitionRV)
        return Competence.IDEAL if ours else Competence.INCOMPATIBLE

    def step(self, point: dict[str, Any]) -> tuple[dict[str, Any], list[dict[str, float]]]:
        name = self.vars[0].name
        if not self.started:
            point, self.started = point | {name: self._start(point)}, True
        sweeps = self.sweeps or min(-(-ROWS_A_DRAW // len(point[name])), MOST_SWEEPS)
        record = self._sweep(point, sweeps)
        stats = dict(zip(QUANTITIES, record.quantities[-1].tolist(), strict=True))
        return point | {name: record.labels[0]}, [stats]

    def _start(self, point: dict[str, Any]) -> Ints:
        """A good partition of this chain's own, unless the user chose the initial labels."""
        labels = as_labels(point[self.vars[0].name])
        if self.starts:
            chosen = not np.array_equal(labels, self.starts[0])
            return labels if chosen else self.starts[self.rng.integers(len(self.starts))]
        if labels.any():
            return labels
        self.conditional.update(point)
        return prepare(self.conditional.X, self.conditional.model, self.rng).starts[0]

    def _sweep(self, point: dict[str, Any], sweeps: int) -> Any:
        partition = self.conditional.partition(point, point[self.vars[0].name])
        return run_sweeps(partition, self.moves, sweeps, self.rng, stored=np.array([sweeps - 1]))


class _Conditional:
    """The mixture that the labels follow, given everything else in a PyMC model."""

    X: Floats
    model: Mixture

    def __init__(self, model: Any, labels: Any, compile_kwargs: dict[str, Any]) -> None:
        likelihoods = _likelihoods(model, labels)
        self.prior = labels.owner.op.template
        self.families = [rv.owner.op.template for rv in likelihoods]
        groups = [_inputs(labels)[1:]]
        groups += [[model.rvs_to_values[rv], *_inputs(rv)[2:]] for rv in likelihoods]
        self.ends = np.cumsum([len(group) for group in groups])
        tensors = model.replace_rvs_by_values([pt.as_tensor(v) for group in groups for v in group])
        free = set(model.value_vars)
        self.varying = [i for i, v in enumerate(tensors) if free & set(ancestors([v]))]
        self.values = [
            None if i in self.varying else starting_value(v) for i, v in enumerate(tensors)
        ]
        self.evaluate: Any = self.varying and model.compile_fn(
            [tensors[i] for i in self.varying],
            inputs=model.value_vars,
            on_unused_input="ignore",
            **compile_kwargs,
        )
        self._partition: Partition | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_partition": None}  # pickling would lose its memory alignment

    def update(self, point: dict[str, Any]) -> None:
        if self._partition is not None and not self.varying:
            return
        if self.varying:
            for i, value in zip(self.varying, self.evaluate(point), strict=True):
                self.values[i] = value
        of_prior, *of_families = (self.values[a:b] for a, b in pairwise([0, *self.ends]))
        tables, parts = [], []
        for family, (X, *values) in zip(self.families, of_families, strict=True):
            tables.append(as_table(family.table(X)))
            parts.append(family.with_numbers(values).for_table(tables[-1]))
        self.X = np.hstack([table.values for table in tables])
        self.model = Mixture(_side_by_side(parts, tables), self.prior.with_numbers(of_prior))
        self._partition = None

    def partition(self, point: dict[str, Any], labels: Ints) -> Partition:
        self.update(point)
        if self._partition is None:
            self._partition = Partition(self.X, self.model, as_labels(labels, len(self.X)))
        else:
            self._partition.assign(labels)
        return self._partition


def _side_by_side(parts: list[Component], tables: list[Table]) -> Component:
    """Distributions that share their labels are independent given them, as in a Product."""
    if len(parts) == 1:
        return parts[0]
    edges = np.cumsum([0, *(len(table.columns) for table in tables)])
    positions = [range(first, last) for first, last in pairwise(edges)]
    return Product(parts, groups=positions, positions=positions)


def _inputs(rv: Any) -> Sequence[Any]:
    return list(rv.owner.op.dist_params(rv.owner))


def _likelihoods(model: Any, labels: Any) -> list[Any]:
    """The collapsed distributions on these labels. Any other term that uses them is refused."""
    others = [rv for rv in model.basic_RVs if rv is not labels]

    def use_labels(tensors: Sequence[Any]) -> bool:
        return labels in ancestors(tensors, blockers=others)

    found = []
    for term in (*others, *model.potentials):
        inputs = list(term.owner.inputs) if term in others else [term]
        if term in others and isinstance(term.owner.op, CollapsedRV) and inputs[2] is labels:
            found.append(term)
            del inputs[2]
        if use_labels(inputs):
            raise ValueError(
                f"{term.name!r} depends on {labels.name!r} in a way that the collapsed step "
                "cannot sample exactly. Labels may be used only, and unchanged, as the labels of "
                "mapmix.pymc distributions, and in Deterministics that no density depends on."
            )
    if not found:
        raise ValueError(
            f"no mapmix.pymc distribution has {labels.name!r} as its labels, so there is no "
            "posterior to sample; pm.sample_prior_predictive draws from the prior"
        )
    return found


STEP_METHODS.append(CollapsedGibbs)
check_label_free_quantities()
