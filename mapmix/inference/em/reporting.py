"""The search's winner, put back in the user's units and column positions."""

from typing import Any

import numpy as np

from mapmix.arrays import Floats, Ints
from mapmix.inference.em.problem import EMFit, EMProblem
from mapmix.inference.em.result import BlockMixtureFit, evaluate_mixture, labels_from
from mapmix.inference.em.scaling import ScaledTable
from mapmix.inference.em.search.block_scores import EXACT_UP_TO, BlockScorer
from mapmix.inference.em.search.blocks import BlockMerge, agglomerate, quick_among
from mapmix.inference.em.search.space import ModelSpace
from mapmix.inference.em.selection import FITTED, Rank, Trial
from mapmix.inference.em.steps.tiles import layout_of
from mapmix.models.covariance_structure import Structure, describe, make_structure


def report(
    data: ScaledTable,
    problem: EMProblem,
    space: ModelSpace,
    best: EMFit,
    trials: list[Trial],
    keep_order: bool,
) -> BlockMixtureFit:
    back = np.argsort(layout_of(best.structure).order)
    means = best.mixture.means[:, back] * data.scale
    covariances = best.mixture.covariances[:, back][:, :, back] * np.outer(data.scale, data.scale)
    searched = bool(space.models) and space.partition is None
    path = _path(problem, best, space.models) if searched else []
    parameters = np.exp(best.mixture.log_weights), means, covariances
    return _assemble(data, problem, best, trials, parameters, path, keep_order)


def report_identical_rows(data: ScaledTable, problem: EMProblem) -> BlockMixtureFit:
    """With no column that varies there is one cluster, and nothing to fit."""
    only = Trial(1, (), FITTED, 0.0, 0, 0.0, 0.0, 0, True, 1.0, Rank(True, 0.0))
    parameters = np.ones(1), np.empty((1, 0)), np.empty((1, 0, 0))
    return _assemble(data, problem, only, [only], parameters, [], True)


def _assemble(
    data: ScaledTable,
    problem: EMProblem,
    best: Trial,
    trials: list[Trial],
    parameters: tuple[Floats, Floats, Floats],
    path: list[BlockMerge],
    keep_order: bool,
) -> BlockMixtureFit:
    weights, means, covariances = parameters
    intercepts, slopes = _all_columns_from_kept(data)
    means, covariances = intercepts + means @ slopes, slopes.T @ covariances @ slopes
    structure = _in_table(best.structure, data)
    by_row = evaluate_mixture(data.table.values, structure, weights, means, covariances)
    order = np.arange(len(weights))
    if (
        not keep_order
    ):  # Largest first, but any that no row prefers last, so that labels have no gap.
        unused = ~np.isin(order, labels_from(by_row[:, :-1]))
        order = np.lexsort((parameters[1][:, 0], -weights.round(6), unused))
    block_of_column = np.full(len(data.table.columns), -1)
    for index, block in enumerate(structure):
        block_of_column[list(block.columns)] = index
    shift = data.log_jacobian
    return BlockMixtureFit(
        columns=data.table.columns,
        constant_columns=data.screen.constant,
        dependent_columns=data.screen.dependent,
        weights=weights[order],
        means=means[order],
        covariances=covariances[order],
        block_of_column=block_of_column,
        block_models=tuple(block.model for block in structure),
        labels=labels_from(by_row[:, order]),
        log_likelihood=best.log_likelihood + shift,
        n_parameters=best.n_parameters,
        bic=best.bic + 2 * shift,
        icl=best.icl + 2 * shift,
        n_iter=best.n_iter,
        converged=best.converged,
        standardize=data.standardize,
        equal_weights=problem.equal_weights,
        criterion=problem.criterion.name,
        notes=(*_notes(data, best), *problem.criterion.notes(best, trials)),
        merges=_as_linkage(path, data),
        merge_gains=np.array([merge.gain for merge in path]),
        **_table(trials, data, shift),
    )


def _in_table(structure: Structure, data: ScaledTable) -> Structure:
    kept = data.screen.kept
    return make_structure(([kept[j] for j in columns], model) for columns, model in structure)


def _all_columns_from_kept(data: ScaledTable) -> tuple[Floats, Floats]:
    """Intercepts and slopes that give every column from the centred kept ones; NaN if unknown."""
    values, kept = data.table.values, list(data.screen.kept)
    intercepts, slopes = np.zeros(values.shape[1]), np.zeros((len(kept), values.shape[1]))
    intercepts[kept], slopes[:, kept] = data.centre, np.eye(len(kept))
    rows = values[data.used] if kept and len(kept) < values.shape[1] else values
    for column in data.screen.constant:
        intercepts[column] = np.fmax.reduce(rows[:, column])
    for column in data.screen.dependent:
        complete = rows[~np.isnan(rows[:, [*kept, column]]).any(axis=1)]
        design = np.column_stack(
            [(complete[:, kept] - data.centre) / data.scale, np.ones(len(complete))]
        )
        solution = np.full(len(kept) + 1, np.nan)
        if len(complete) > len(kept):
            solution[:] = np.linalg.lstsq(design, complete[:, column])[0]
        slopes[:, column], intercepts[column] = solution[:-1] / data.scale, solution[-1]
    return intercepts, slopes


def _path(problem: EMProblem, best: EMFit, models: tuple[str, ...]) -> list[BlockMerge]:
    """The hierarchical search at the final responsibilities, joining the chosen blocks last."""
    size = problem.values.shape[1]
    models = models if size <= EXACT_UP_TO else tuple(quick_among(models))
    scorer = BlockScorer(problem, problem.moments_of(best), models)
    blocks = [frozenset(block.columns) for block in best.structure]
    levels = [*([frozenset([j]) for j in sorted(block)] for block in blocks), blocks]
    return [step for level in levels for step in agglomerate(scorer, level, True)]


def _as_linkage(path: list[BlockMerge], data: ScaledTable) -> Ints:
    nodes = {frozenset([j]): column for j, column in enumerate(data.screen.kept)}
    for index, merge in enumerate(path):
        nodes[merge.left | merge.right] = len(data.table.columns) + index
    pairs = [(nodes[merge.left], nodes[merge.right]) for merge in path]
    return np.array(pairs, dtype=np.int64).reshape(-1, 2)


def _table(trials: list[Trial], data: ScaledTable, shift: float) -> dict[str, Any]:
    trials = sorted(trials, key=lambda trial: trial.rank, reverse=True)
    return {
        "tried_n_components": np.array([t.n_components for t in trials]),
        "tried_models": tuple(
            t.structure[0].model if len(t.structure) == 1 else "blocks" for t in trials
        ),
        "tried_structures": tuple(describe(_in_table(t.structure, data)) for t in trials),
        "tried_log_likelihood": np.array([t.log_likelihood for t in trials]) + shift,
        "tried_n_parameters": np.array([t.n_parameters for t in trials]),
        "tried_bic": np.array([t.bic for t in trials]) + 2 * shift,
        "tried_icl": np.array([t.icl for t in trials]) + 2 * shift,
        "tried_status": tuple(
            "stopped early" if t.status == FITTED and not t.converged else t.status for t in trials
        ),
    }


def _notes(data: ScaledTable, best: Trial) -> tuple[str, ...]:
    notes = list(data.screen.notes(data.table.columns))
    missing = np.isnan(data.table.values)
    empty = missing.all(axis=1)
    if missing[~empty].any():
        count = int(missing[~empty].sum())
        notes.append(f"Missing cells ({count:,}) were taken to be missing at random.")
    if empty.any():
        notes.append(
            f"Wholly empty rows ({int(empty.sum()):,}) have no cluster: their label is -1."
        )
    if not best.converged:
        notes.append(f"EM stopped after {best.n_iter} iterations, before it had converged.")
    return tuple(notes)
