"""From the fields that an older format saved to those that the classes have now.

A step changes, in place, the fields of one saved class. It runs on files older than the format
that it names, after the values in those fields have been brought up to date and rebuilt.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mapmix.data.labels import NO_CLUSTER
from mapmix.data.prepared import PreparedTable
from mapmix.data.screening import ColumnScreen
from mapmix.data.table import Table
from mapmix.models.mixture import Mixture

FORMAT_VERSION = 2

Fields = dict[str, Any]
Step = Callable[[Fields], None]
_STEPS: list[tuple[int, tuple[str, ...], Step]] = []


def migrate(class_name: str, fields: Fields, saved_format: int) -> None:
    for to_format, class_names, step in _STEPS:
        if saved_format < to_format and class_name in class_names:
            step(fields)


def _step(to_format: int, *class_names: str) -> Callable[[Step], Step]:
    """Steps run in the order in which they are written."""

    def register(step: Step) -> Step:
        _STEPS.append((to_format, class_names, step))
        return step

    return register


@_step(2, "MapEstimate", "Certificate", "Separability", "Comparison")
def _prepare_the_table(fields: Fields) -> None:
    fields["data"] = PreparedTable.of(fields["data"])


@_step(2, "Comparison")
def _name_the_estimates(fields: Fields) -> None:
    """Format 1 saved a frame's cells without its names."""
    names = list(fields["estimates"])
    columns = ["n_clusters", "log_joint", "expected_vi", "expected_binder", "separable", "in_ball"]
    fields["table"] = pd.DataFrame(fields["table"], names, columns).infer_objects()
    fields["distances"] = pd.DataFrame(fields["distances"], names, names)


@_step(2, "Diagnosis")
def _name_the_quantities(fields: Fields) -> None:
    names = ["n_clusters", "log_joint", "entropy", "largest_share"]
    columns = ["mean", "sd", "r_hat", "ess_bulk", "ess_tail", "note"]
    fields["table"] = pd.DataFrame(fields["table"], names, columns).infer_objects()


@_step(2, "ExactPosterior")
def _stand_in_for_the_rows(fields: Fields) -> None:
    """Format 1 did not save them."""
    fields["data"] = None


@_step(2, "Posterior")
def _prepare_the_completed_table(fields: Fields) -> None:
    completed, observed = fields["data"], fields["data"].values.copy()
    observed[*fields["imputed"].T] = np.nan
    data = replace(PreparedTable.of(replace(completed, values=observed)), values=completed.values)
    fields.update(data=data, best_visited=replace(fields["best_visited"], data=data))


@_step(2, "Posterior")
def _name_the_latent_parts(fields: Fields) -> None:
    """Format 1 held the missing cells and then any blocks in one vector, and drew nothing else."""
    n_cells, model = len(fields["imputed"]), fields["model"]
    for name in ("latent", "last_latent"):
        cells, blocks = np.split(fields[name], [n_cells], axis=-1)
        parts = {"cells": cells, "blocks": blocks.astype(np.int64)}
        fields[name] = {key: part for key, part in parts.items() if part.shape[-1]}
    if "blocks" in fields["latent"]:
        model = replace(model, component=replace(model.component, blocks=None))
    fields["stated"] = model


@_step(2, "Clustering")
def _join_the_parts_of_the_table(fields: Fields) -> None:
    """Format 1 did not save the cells that were set aside, so they come back as missing."""
    columns, screen, post = fields.pop("columns"), fields.pop("screen"), fields["posterior"]
    used = fields["labels"] != NO_CLUSTER
    given = Table(np.full((len(used), len(columns)), np.nan), columns)
    if post is None:
        fields.update(data=PreparedTable.of(given, screen, used), model=Mixture())
        return
    given.values[np.ix_(used, screen.kept)] = post.data.observed
    data = PreparedTable.of(replace(given, levels=post.data.levels), screen, used)
    data = replace(data, values=post.data.values)
    post = replace(post, data=data, best_visited=replace(post.best_visited, data=data))
    fields.update(data=data, model=post.model, posterior=post)
    fields["best"] = replace(fields["best"], data=data)


@_step(2, "BlockMixtureFit")
def _stand_in_for_the_fitted_table(fields: Fields) -> None:
    """Format 1 saved the columns' names but no cells, so all come back as missing."""
    columns, used = fields.pop("columns"), fields["labels"] != NO_CLUSTER
    kept = tuple(np.flatnonzero(fields["block_of_column"] >= 0).tolist())
    screen = ColumnScreen(kept, fields.pop("constant_columns"), fields.pop("dependent_columns"))
    given = Table(np.full((len(used), len(columns)), np.nan), columns)
    fields["data"] = PreparedTable.of(given, screen, used)
