"""The search's winner, put back in the user's units and column positions."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from mapmix.arrays import Floats, Ints
from mapmix.data.labels import NO_CLUSTER
from mapmix.inference.em.problem import EMFit, EMProblem
from mapmix.inference.em.result import BlockMixtureFit, labels_from
from mapmix.inference.em.scaling import ScaledTable
from mapmix.inference.em.search.block_scores import EXACT_UP_TO, BlockScorer
from mapmix.inference.em.search.blocks import BlockMerge, agglomerate, quick_among
from mapmix.inference.em.search.space import ModelSpace
from mapmix.inference.em.selection import FITTED, Rank, Trial
from mapmix.inference.em.steps.tiles import layout_of
from mapmix.models.block_mixture import BlockMixture, Noise
from mapmix.models.covariance_structure import Structure, describe, make_structure


def report(
    data: ScaledTable,
    space: ModelSpace,
    problem: EMProblem,
    best: EMFit,
    trials: list[Trial],
    keep_order: bool,
) -> BlockMixtureFit:
    back = np.argsort(layout_of(best.structure).order)
    means = best.mixture.means[:, back] * data.scaling.scale + data.scaling.centre
    covariances = best.mixture.covariances[:, back][:, :, back] * np.outer(
        data.scaling.scale, data.scaling.scale
    )
    weights, noise = np.exp(best.mixture.log_weights), None
    if problem.noise_widths is not None:
        noise = Noise(1 - float(weights.sum()), data.box * data.scaling.scale + data.scaling.centre)
        weights /= weights.sum()
    model = BlockMixture(weights, means, covariances, best.structure, noise)
    path = _path(problem, best, space.models) if space.models and not space.partition else []
    return _assemble(data, problem, best, trials, model, path, keep_order)


def report_identical_rows(data: ScaledTable, problem: EMProblem) -> BlockMixtureFit:
    """With no column that varies there is one cluster, and nothing to fit."""
    only = Trial(1, (), FITTED, 0.0, 0, 0.0, 0.0, 0, True, 1.0, Rank(True, 0.0))
    model = BlockMixture(np.ones(1), np.empty((1, 0)), np.empty((1, 0, 0)), ())
    return _assemble(data, problem, only, [only], model, [], True)


def _assemble(
    data: ScaledTable,
    problem: EMProblem,
    best: Trial,
    trials: list[Trial],
    model: BlockMixture,
    path: list[BlockMerge],
    keep_order: bool,
) -> BlockMixtureFit:
    table, order = data.table, np.arange(len(model.weights))
    labels = labels_from(model.evaluate(table.given.values.take(table.positions, axis=1))[0])
    if not keep_order:
        # Largest first, but any that no row prefers last, so that labels have no gap.
        order = np.lexsort((model.means[:, 0], -model.weights.round(6), ~np.isin(order, labels)))
    intercepts, slopes = _all_columns_from_kept(data)
    structure, block_of_column = _in_table(best.structure, data), np.full(len(intercepts), -1)
    for index, block in enumerate(structure):
        block_of_column[list(block.columns)] = index
    trials = sorted(trials, key=lambda trial: trial.rank, reverse=True)
    best, *trials = _in_users_terms([best, *trials], data)
    fit = BlockMixtureFit(
        data=table,
        weights=model.weights[order],
        means=intercepts + model.means[order] @ slopes,
        covariances=slopes.T @ model.covariances[order] @ slopes,
        block_of_column=block_of_column,
        block_models=tuple(block.model for block in structure),
        labels=np.where(labels == NO_CLUSTER, labels, np.argsort(order)[labels]),
        log_likelihood=best.log_likelihood,
        n_parameters=best.n_parameters,
        bic=best.bic,
        icl=best.icl,
        n_iter=best.n_iter,
        converged=best.converged,
        standardize=data.standardize,
        equal_weights=problem.equal_weights,
        criterion=problem.criterion.name,
        notes=(*_notes(data, best), *problem.criterion.notes(best, trials)),
        merges=_as_linkage(path, data),
        merge_gains=np.array([merge.gain for merge in path]),
        noise=model.noise,
        **_table(trials, data),
    )
    return (
        replace(fit, notes=(*fit.notes, outlier_note(int(fit.outliers.sum()))))
        if fit.noise
        else fit
    )


def outlier_note(count: int) -> str:
    return (
        f"Outliers ({count:,}) went to a noise component, and play no part in the "
        "clusters' means and covariances. Each keeps the label of its nearest cluster."
    )


def _in_users_terms(trials: list[Trial], data: ScaledTable) -> list[Trial]:
    """The scores for the table's own units, with every row at its full weight."""
    shift, log_n = data.log_jacobian, math.log(data.weights.sum() * data.copies)
    restored = []
    for trial in trials:
        log_likelihood = data.copies * (trial.log_likelihood + shift)
        bic = 2 * log_likelihood - trial.n_parameters * log_n
        icl = bic + data.copies * (trial.icl - trial.bic)
        restored.append(replace(trial, log_likelihood=log_likelihood, bic=bic, icl=icl))
    return restored


def _in_table(structure: Structure, data: ScaledTable) -> Structure:
    kept = data.table.screen.kept
    return make_structure(([kept[j] for j in columns], model) for columns, model in structure)


def _all_columns_from_kept(data: ScaledTable) -> tuple[Floats, Floats]:
    """Intercepts and slopes that give every column from the kept ones; NaN if unknown."""
    table, kept = data.table, list(data.table.screen.kept)
    size = len(table.given.columns)
    intercepts, slopes = np.zeros(size), np.eye(size)[kept]
    rows = table.given.values[table.used if len(kept) < size else slice(0)]
    for column in data.table.screen.constant:
        intercepts[column] = np.fmax.reduce(rows[:, column])
    for column in data.table.screen.dependent:
        complete = rows[~np.isnan(rows[:, [*kept, column]]).any(axis=1)]
        design = np.column_stack(
            [(complete[:, kept] - data.scaling.centre) / data.scaling.scale, np.ones(len(complete))]
        )
        solution = np.full(len(kept) + 1, np.nan)
        if len(complete) > len(kept):
            solution[:] = np.linalg.lstsq(design, complete[:, column])[0]
        slopes[:, column] = solution[:-1] / data.scaling.scale
        intercepts[column] = solution[-1] - data.scaling.centre @ slopes[:, column]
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
    nodes = {frozenset([j]): column for j, column in enumerate(data.table.screen.kept)}
    for index, merge in enumerate(path):
        nodes[merge.left | merge.right] = len(data.table.given.columns) + index
    pairs = [(nodes[merge.left], nodes[merge.right]) for merge in path]
    return np.array(pairs, dtype=np.int64).reshape(-1, 2)


def _table(trials: list[Trial], data: ScaledTable) -> dict[str, Any]:
    return {
        "tried_n_components": np.array([t.n_components for t in trials]),
        "tried_models": tuple(
            t.structure[0].model if len(t.structure) == 1 else "blocks" for t in trials
        ),
        "tried_structures": tuple(describe(_in_table(t.structure, data)) for t in trials),
        "tried_log_likelihood": np.array([t.log_likelihood for t in trials]),
        "tried_n_parameters": np.array([t.n_parameters for t in trials]),
        "tried_bic": np.array([t.bic for t in trials]),
        "tried_icl": np.array([t.icl for t in trials]),
        "tried_status": tuple(
            "stopped early" if t.status == FITTED and not t.converged else t.status for t in trials
        ),
    }


def _notes(data: ScaledTable, best: Trial) -> tuple[str, ...]:
    notes = list(data.table.notes)
    if data.n_missing:
        notes.append(f"Missing cells ({data.n_missing:,}) were taken to be missing at random.")
    if data.n_empty:
        notes.append(f"Wholly empty rows ({data.n_empty:,}) have no cluster: their label is -1.")
    if data.weighting.relative:
        notes.append(
            "The weights were taken as relative. They are worth "
            f"{data.weights.sum():,.0f} independent rows, for which the model was chosen."
        )
    elif data.copies > 1:
        notes.append(
            f"Rows are copied or weighted {data.copies:.3g} times over. Copies are no evidence of "
            "more clusters, so the model was chosen by the BIC of one copy."
        )
    if not best.converged:
        notes.append(f"EM stopped after {best.n_iter} iterations, before it had converged.")
    return tuple(notes)
