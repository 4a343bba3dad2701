"""The PyMC step for labels: sweeps of ``mm.sample``'s kernel, at the current hyperparameters."""

from typing import Any, ClassVar

import numpy as np
import pymc as pm
from pymc.step_methods.compound import BlockedStep, Competence
from pymc.util import get_random_generator, get_value_vars_from_user_vars
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import graph_inputs

from mapmix.arrays import Ints
from mapmix.data.labels import as_labels
from mapmix.inference.mcmc.pilot import pilot_fit
from mapmix.inference.mcmc.sampling import MOVES
from mapmix.inference.mcmc.sweeps import QUANTITIES, run_sweeps
from mapmix.inference.state.partition import Partition
from mapmix.models.arguments import whole_number
from mapmix.pymc.conditional import Conditional
from mapmix.pymc.parameters import UNCOMPILED
from mapmix.pymc.partitions import PartitionRV

# PyMC's own work for a draw takes about as long as visiting this many rows.
ROWS_A_DRAW = 5000
MOST_SWEEPS = 30


class CollapsedGibbs(BlockedStep):  # type: ignore[misc]
    """Gibbs and split-merge moves on one vector of labels. ``pm.sample`` picks it by itself.

    ``sweeps`` is the number made for each draw: by default up to 30, and fewer for more rows.
    ``moves`` is as in ``mm.sample``, but every row is always redrawn. Set them with
    ``pm.sample(collapsed_gibbs={"sweeps": 5})``.
    """

    name = "collapsed_gibbs"
    default_blocked = False
    stats_dtypes_shapes: ClassVar[Any] = {name: (np.float64, []) for name in QUANTITIES}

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
        self.conditional = Conditional(model, labels)
        tensors = model.replace_rvs_by_values(self.conditional.tensors)
        self.is_constant = all(isinstance(v, Constant) for v in graph_inputs(tensors))
        options = {"mode": UNCOMPILED} if self.is_constant else compile_kwargs or {}
        self.evaluate = model.compile_fn(
            tensors, inputs=model.value_vars, on_unused_input="ignore", **options
        )
        self.starts, self.started = labels.owner.op.template.starts, False
        self._values: list[Any] = []
        self._partition: Partition | None = None
        # Meets any bad value, and compiles the kernel, once and before the chains' processes fork.
        self._sweep(initial_point or model.initial_point(), 0)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_partition": None}  # pickling would lose its memory alignment

    def setup_chain(self, rng: Any, *_: Any, **__: Any) -> None:
        self.rng, self.started = get_random_generator(rng, copy=False), False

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
        table, model = self.conditional.at(self.evaluate(point))
        return pilot_fit(table.values, model, self.rng).labels

    def _sweep(self, point: dict[str, Any], sweeps: int) -> Any:
        partition, stored = self._partition_at(point), np.array([sweeps - 1])
        return run_sweeps(partition, self.moves, sweeps, self.rng, stored=stored)

    def _partition_at(self, point: dict[str, Any]) -> Partition:
        """Built afresh only if a hyperparameter has moved, or pm.set_data has changed the rows."""
        labels, kept = point[self.vars[0].name], self._partition
        values = self._values if kept and self.is_constant else self.evaluate(point)
        same = map(np.array_equal, values, self._values, strict=True)
        if kept and (values is self._values or all(same)):
            kept.assign(labels)
            return kept
        (table, model), self._values = self.conditional.at(values), values
        self._partition = Partition(table.values, model, as_labels(labels, len(table.values)))
        return self._partition
