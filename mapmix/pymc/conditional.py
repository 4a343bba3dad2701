"""Read a PyMC model as a mixture: the one that its labels follow, given all its other variables."""

from collections.abc import Sequence
from itertools import islice, pairwise
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors

from mapmix.data.reading import as_table
from mapmix.data.table import Table
from mapmix.models.component import Component
from mapmix.models.families.product import Product
from mapmix.models.mixture import Mixture
from mapmix.pymc.components import CollapsedRV


class Conditional:
    """``tensors`` are the tables and hyperparameters, in terms of the model's value variables."""

    def __init__(self, model: Any, labels: Any) -> None:
        likelihoods = _likelihoods(model, labels)
        self.prior, *self.families = (rv.owner.op.template for rv in (labels, *likelihoods))
        inputs = [_fields(labels), *([model.rvs_to_values[rv], *_fields(rv)] for rv in likelihoods)]
        self.counts = [len(each) for each in inputs]
        self.tensors = model.replace_rvs_by_values([pt.as_tensor(v) for vs in inputs for v in vs])

    def at(self, values: Sequence[Any]) -> tuple[Table, Mixture]:
        """The table and the mixture, given a value for each of ``tensors``."""
        remaining = iter(values)
        of_prior, *of_families = (list(islice(remaining, count)) for count in self.counts)
        tables, parts = [], []
        for family, (X, *fields) in zip(self.families, of_families, strict=True):
            tables.append(as_table(family.table(X)))
            parts.append(family.with_numbers(fields).for_table(tables[-1]))
        table, component = _side_by_side(tables, parts)
        return table, Mixture(component, self.prior.with_numbers(of_prior))


def _side_by_side(tables: list[Table], parts: list[Component]) -> tuple[Table, Component]:
    """Distributions that share their labels are independent given them, as in a Product."""
    if len(parts) == 1:
        return tables[0], parts[0]
    edges = np.cumsum([0, *(len(table.columns) for table in tables)])
    positions = [range(first, last) for first, last in pairwise(edges)]
    columns = tuple(name for table in tables for name in table.columns)
    whole = Table(np.hstack([table.values for table in tables]), columns)
    return whole, Product(parts, groups=positions, positions=positions)


def _fields(rv: Any) -> Sequence[Any]:
    return list(rv.owner.op.dist_params(rv.owner)[1:])


def _likelihoods(model: Any, labels: Any) -> list[Any]:
    """The collapsed distributions on these labels. Any other term that uses them is refused."""
    others = [rv for rv in model.basic_RVs if rv is not labels]
    found = []
    for term in (*others, *model.potentials):
        inputs = list(term.owner.inputs) if term in others else [term]
        if term in others and isinstance(term.owner.op, CollapsedRV) and inputs[2] is labels:
            found.append(term)
            del inputs[2]
        if labels in ancestors(inputs, blockers=others):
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
