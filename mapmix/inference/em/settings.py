"""The user's settings, checked and turned into what the search needs."""

from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np

from mapmix.data.positions import as_blocks, block_positions
from mapmix.data.table import check_width
from mapmix.inference.em.problem import MOST_COVARIANCE_ENTRIES
from mapmix.inference.em.search.space import ModelSpace
from mapmix.inference.em.steps.iterate import Stopping
from mapmix.models.arguments import whole_number
from mapmix.models.covariance_structure import MODELS, UNIVARIATE_MODELS, make_structure


def read_stopping(tol: Any, max_iter: Any) -> Stopping:
    if not isinstance(tol, Real) or not float(tol) >= 0:
        raise ValueError(f"tol must be a number, at least 0; it is {tol!r}")
    return Stopping(float(tol), whole_number("max_iter", max_iter, 1))


def read_n_components(n_components: Any) -> list[int] | None:
    if n_components is None:
        return None
    several = isinstance(n_components, Iterable) and not isinstance(n_components, str)
    counts = {
        whole_number("n_components", k, 1) for k in (n_components if several else [n_components])
    }
    if not counts:
        raise ValueError("n_components is an empty range")
    return sorted(counts)


def possible_counts(counts: list[int] | None, n_distinct: int) -> list[int] | None:
    if counts and counts[0] > n_distinct:
        raise ValueError(f"n_components={counts[0]} exceeds the {n_distinct} distinct rows")
    return counts and [k for k in counts if k <= n_distinct]


def check_size(n_components: int, n_columns: int) -> None:
    check_width(n_columns)
    entries = n_components * n_columns**2
    if entries > MOST_COVARIANCE_ENTRIES:
        raise ValueError(
            f"{n_components:,} components in {n_columns:,} columns need about "
            f"{entries * 100 / 1e9:.0f} GB; components times columns squared may be at most "
            f"{MOST_COVARIANCE_ENTRIES:,}"
        )


def read_noise(noise: Any, init: Any) -> bool | None:
    """None leaves it to the criterion, unless starting labels have put every row in a cluster."""
    if noise is not None and not isinstance(noise, bool | np.bool_):
        raise ValueError(f"noise must be True, False or None, not {noise!r}")
    return None if noise is None and init is None else bool(noise)


def read_model_space(
    blocks: Any, covariance: Any, names: tuple[str, ...], kept: tuple[int, ...]
) -> ModelSpace:
    """The structures asked for, over positions among the kept columns."""
    models = _read_models(covariance)
    if isinstance(blocks, str):
        if blocks not in ("search", "single"):
            raise ValueError(
                f'blocks must be "search", "single" or lists of columns, not {blocks!r}'
            )
        parts = [list(range(len(kept)))]
    else:
        set_aside = set(range(len(names))) - set(kept)
        given = block_positions(as_blocks("blocks", blocks), names, "blocks", optional=set_aside)
        parts = [[kept.index(j) for j in own if j in kept] for own in given]
    if len(parts) > 1 and covariance is not None and not isinstance(covariance, str):
        if len(models) != len(parts):
            raise ValueError(f"covariance names {len(models)} models for {len(parts)} blocks")
        pairs = [(own, _spelled(m, own)) for own, m in zip(parts, models, strict=True) if own]
        return ModelSpace((make_structure(pairs),))
    parts = [own for own in parts if own]
    grid = tuple(
        dict.fromkeys(make_structure((own, _spelled(m, own)) for own in parts) for m in models)
    )
    if isinstance(blocks, str) and blocks == "search" and len(kept) > 1:
        return ModelSpace(grid, models)
    if len(parts) > 1 and len(models) > 1:
        return ModelSpace(grid, models, tuple(block.columns for block in grid[0]))
    return ModelSpace(grid)


def _read_models(covariance: Any) -> tuple[str, ...]:
    if covariance is None:
        return MODELS
    several = isinstance(covariance, Iterable) and not isinstance(covariance, str)
    models = tuple(covariance) if several else (covariance,)
    if not models or any(model not in MODELS + UNIVARIATE_MODELS for model in models):
        raise ValueError(
            f"covariance must be among {', '.join(MODELS)}, or E or V for a single column; "
            f"it is {covariance!r}"
        )
    return tuple(map(str, models))


def _spelled(model: str, columns: list[int]) -> str:
    if model in UNIVARIATE_MODELS and len(columns) > 1:
        raise ValueError(
            f"covariance {model!r} is for a single column, not a block of {len(columns)}"
        )
    return model
