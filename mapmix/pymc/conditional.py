"""Read a PyMC model as a mixture: the one that its labels follow, given all its other variables."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors

from mapmix.data.table import Table, default_names
from mapmix.models.families.product import Product
from mapmix.models.mixture import Mixture
from mapmix.pymc.components import CollapsedRV


class Conditional:
    """``tensors`` are the tables and then the real fields, in terms of the random variables."""

    def __init__(self, model: Any, labels: Any) -> None:
        likelihoods = _likelihoods(model, labels)
        self.prior, *self.families = (rv.owner.op.template for rv in (labels, *likelihoods))
        fields = [field for rv in (labels, *likelihoods) for field in _fields(rv)]
        self.tensors = [pt.as_tensor(v) for v in (*likelihoods, *fields)]
        self.names = [rv.name for rv in likelihoods]

    def at(self, values: Sequence[Any]) -> tuple[Table, Mixture]:
        """The table and the mixture, given a value for each of ``tensors``."""
        remaining = iter(values)
        tables = [family.table(next(remaining)) for family in self.families]
        prior, pairs = self.prior.with_numbers(remaining), zip(self.families, tables, strict=True)
        parts = [family.with_numbers(remaining).for_table(table) for family, table in pairs]
        if len(parts) == 1:
            return tables[0], Mixture(parts[0], prior)
        # Distributions that share their labels are independent given them, as in a Product.
        edges = np.cumsum([0, *(len(table.columns) for table in tables)])
        positions = [range(first, last) for first, last in pairwise(edges)]
        product = Product(parts, groups=positions, positions=positions)
        return _side_by_side(self.names, tables), Mixture(product, prior)


def _side_by_side(names: list[str], tables: list[Table]) -> Table:
    """A column whose own name is missing or ambiguous is named after its variable."""
    counts = Counter(column for table in tables for column in table.columns)
    columns: list[str] = []
    for name, table in zip(names, tables, strict=True):
        own = table.columns
        if own == default_names(len(own)) or max(counts[column] for column in own) > 1:
            own = (name,) if len(own) == 1 else tuple(f"{name}_{column}" for column in own)
        columns += own
    levels = [each for table in tables for each in table.levels or [()] * len(table.columns)]
    values = np.hstack([table.values for table in tables])
    return Table(values, tuple(columns), tuple(levels) if any(levels) else ())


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
