"""The model when none is named: Normal clusters of any shape, beside independent categories.

Every kind of number is put on a scale that suits a Gaussian, and keeps its correlations with the
others. So any table needs one of only three kernels: that of each family, or of their product.
"""

from collections.abc import Collection
from typing import Any

import numpy as np

from mapmix.data.prepared import PreparedTable, prepare_table
from mapmix.data.reading import Cells
from mapmix.data.reduction import reduce_if_wide
from mapmix.data.resampling import as_numbers
from mapmix.data.treatments.choosing import (
    Kinds,
    choose_treatments,
    kinds_by_position,
    read_columns,
)
from mapmix.data.treatments.kinds import IGNORE
from mapmix.data.treatments.plan import Treatments
from mapmix.data.weights import fills_a_grid
from mapmix.models.component import Component
from mapmix.models.families.categorical_dirichlet import CategoricalDirichlet
from mapmix.models.families.gaussian.normal_inverse_wishart import NormalInverseWishart
from mapmix.models.families.product import Product
from mapmix.models.mixture import Mixture
from mapmix.models.priors.partition_priors import PartitionPrior


def table_and_chosen_model(
    X: Any, prior: PartitionPrior, kinds: Kinds = None, **options: Any
) -> tuple[PreparedTable, Mixture]:
    """As ``table_and_model``, with each column treated as its kind requires."""
    X = X.given if isinstance(X, PreparedTable) else X
    read = read_columns(X, kinds)
    if reduced := reduce_if_wide(read.table, read.free_numbers):
        return reduced, Mixture(NormalInverseWishart(), prior).for_table(reduced)
    treatments = choose_treatments(read)
    table = prepare_table(X, treatments=treatments, **options)
    # A model of plain measurements is an ordinary one, and suits any table of that width.
    is_ordinary = treatments.are_plain and not (
        treatments.levels or treatments.unused or treatments.have_codes
    )
    model = Mixture(_family(treatments), prior, None if is_ordinary else treatments)
    return table, model.for_table(table.with_all_rows())


def with_ignored(X: Any, kinds: Kinds, positions: Collection[int]) -> Kinds:
    """These columns of a frame are not used, unless ``kinds`` names them."""
    if not positions:
        return kinds
    ignored: dict[str | int, str] = dict.fromkeys(positions, IGNORE)
    if isinstance(kinds, str):
        return {j: ignored.get(j, kinds) for j in range(X.shape[1])}
    return {**ignored, **(kinds or {})}


def with_identifiers_ignored(X: Any, kinds: Kinds) -> Kinds:
    """Serial numbers and names are known by having no repeats, so are found before resampling.

    A histogram has neither, though its bins may run 1, 2, 3 as row numbers do.
    """
    values, asked = as_numbers(X), kinds_by_position(kinds, Cells.of(X).columns)
    ignored = [j for j in asked if asked[j] == IGNORE]
    if isinstance(kinds, str) or fills_a_grid(np.delete(values, ignored, axis=1)):
        return kinds
    found: dict[str | int, str] = {
        j: why
        for j, why in read_columns(X, kinds).unused.items()
        if why == "identifier" or (why == "free text" and np.diff(np.sort(values[:, j])).all())
    }
    return {**(kinds or {}), **found}


def _family(treatments: Treatments) -> Component:
    modelled, names = treatments.modelled, treatments.names
    keys = names if len(set(names)) == len(names) else range(len(names))
    numbers = tuple(key for key, each in zip(keys, modelled, strict=True) if not each.is_category)
    if len(numbers) == len(modelled):
        return NormalInverseWishart()
    categorical = CategoricalDirichlet(levels=[levels for levels in treatments.levels if levels])
    if not numbers:
        return categorical
    categories = tuple(key for key in keys if key not in numbers)
    return Product({numbers: NormalInverseWishart(), categories: categorical})
