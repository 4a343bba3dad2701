"""A Bayesian mixture with its weights and cluster parameters integrated out."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mapmix.data.labels import as_labels
from mapmix.data.levels import Levels
from mapmix.data.prepared import PreparedTable
from mapmix.data.table import Table
from mapmix.data.treatments.plan import Treatments
from mapmix.models.component import Component
from mapmix.models.families.gaussian.normal_inverse_wishart import NormalInverseWishart
from mapmix.models.hyperpriors import Values
from mapmix.models.priors.partition_priors import CRP, PartitionPrior

OF_PRIOR = "partition_prior_"


@dataclass(frozen=True)
class Mixture:
    """A family for the rows of a cluster, and a prior on the partition into clusters.

    A model that ``mm.cluster`` chose may have ``treatments``. Any table that it meets goes through
    them, and its family is for the working values.

    >>> import mapmix as mm
    >>> model = mm.Mixture(mm.Normal(mu0=0, psi0=9, sigma0=1), mm.CRP(alpha=1))
    >>> round(model.log_joint([-3.1, -2.7, 3.0], labels=[0, 0, 1]), 3)
    -8.105
    """

    component: Component = field(default_factory=NormalInverseWishart)
    partition_prior: PartitionPrior = field(default_factory=CRP)
    treatments: Treatments | None = field(default=None, repr=False, compare=False)

    def __post_init__(self) -> None:
        for name, kind, example in (
            ("component", Component, "mm.NormalInverseWishart()"),
            ("partition_prior", PartitionPrior, "mm.CRP()"),
        ):
            if not isinstance(value := getattr(self, name), kind):
                raise ValueError(f"{name} must be one such as {example}, not {value!r}")

    def categories(self, columns: tuple[str, ...]) -> dict[int, Levels]:
        return self.component.categories(columns)

    def sets_columns_aside(self, n_columns: int) -> bool:
        return self.component.sets_columns_aside(n_columns)

    def for_table(self, table: Table) -> Mixture:
        """This model, checked against the table and with its values at the table's full width."""
        return replace(self, component=self.component.for_table(table))

    def with_values(self, values: Values) -> Mixture:
        """As the component's, except that "partition_prior_alpha" and the like go to the prior."""
        of_prior = {k.removeprefix(OF_PRIOR): float(v) for k, v in values.items() if OF_PRIOR in k}
        own = {name: value for name, value in values.items() if OF_PRIOR not in name}
        prior = replace(self.partition_prior, **of_prior) if of_prior else self.partition_prior
        component = self.component.with_values(own) if own else self.component
        return Mixture(component, prior, self.treatments)

    def filled_with(self, values: Values) -> Mixture:
        """``with_values``, checked, for a model that is to last."""
        model = self.with_values(values)
        return replace(model, component=model.component.checked())

    def require_hyperparameters(self) -> None:
        if left_out := self.component.left_out:
            raise ValueError(
                f"the model has no value for {', '.join(left_out)}: give them, or use the model "
                "that mm.learn(X, model) returns, or a result's .model"
            )

    def log_joint(self, X: Any, labels: Any) -> float:
        """log p(partition) + the sum over clusters of log f_k(rows), with every constant."""
        self.require_hyperparameters()
        table, model = table_and_model(X, self, allow_missing=False)
        labels = as_labels(table.to_used_rows(labels), len(table.values))
        marginals = model.component.log_marginals(table.values, labels)
        if not np.array_equal(table.constraints.enforced(labels), labels):
            return -np.inf
        log_prior = self.partition_prior.log_probability(table.constraints.of_units(labels))
        return log_prior + float(marginals.sum())


def as_mixture(model: Mixture | Component | None) -> Mixture:
    """None is the default model, and a bare component gets the default partition prior."""
    if isinstance(model, Mixture):
        return model
    if model is None or isinstance(model, Component):
        return Mixture() if model is None else Mixture(model)
    raise ValueError(f"model must be an mm.Mixture, not {model!r}")


def table_and_model(
    X: Any, model: Mixture | Component | None, *, keep_empty_rows: bool = True, **options: Any
) -> tuple[PreparedTable, Mixture]:
    """The way in for every Bayesian method: ``prepare_table``, and the model checked against it.

    Empty rows are kept by default, since the partition prior can seat them.
    """
    model = as_mixture(model)
    options |= {"keep_empty_rows": keep_empty_rows, "treatments": model.treatments}
    table, component = model.component.prepared(X, **options)
    # With every row in its place, so that an error has the user's row number.
    return table, replace(model, component=component).for_table(table.with_all_rows())
