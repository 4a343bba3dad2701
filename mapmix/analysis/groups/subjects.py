"""Where rows belong together, groups are judged by a second posterior, with a row for each subject.

The model takes a cluster's rows to be independent. If subjects have levels of their own, it gives
every few of them a tight cluster, and chance gaps between those would pass for gaps between groups.
So each subject is summarised by its level and its spread, or under a regression by its own line.
Clusters of these summaries are as wide as subjects differ.
"""

import warnings
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from mapmix.arrays import Bools, Floats
from mapmix.data.constraints import Constraints
from mapmix.data.levels import level_values
from mapmix.data.prepared import PreparedTable
from mapmix.data.screening import EXACT
from mapmix.data.treatments.kinds import CATEGORY, MEASUREMENT
from mapmix.inference.mcmc.posterior import Posterior
from mapmix.inference.mcmc.sampling import ChainsDisagreeWarning, sample
from mapmix.models.automatic import table_and_chosen_model
from mapmix.models.families.gaussian.regression import Regression
from mapmix.models.mixture import Mixture, table_and_model

_FEWEST_SWEEPS, _SWEEPS_A_DRAW = 200, 2  # the second for each draw of the fit
_RIDGE = 0.01  # rows' worth of pull towards the common slopes, for a subject that has none
# The share of subjects in which a column must change, or else it is a trait such as sex. A spread
# needs most of them, while a level's share is worth having if a few do.
_CHANGING_NUMBER, _CHANGING_LEVEL = 0.5, 0.1
_MOST_AXES = 10  # along which spreads are compared
_SAMPLED: WeakKeyDictionary[Posterior, Posterior] = WeakKeyDictionary()


def posterior_of_subjects(fit: Posterior) -> Posterior:
    """The same fit always gives the same draws, which are kept for as long as it is."""
    if fit not in _SAMPLED:
        (table, model), units = _table_and_model(fit), fit.data.constraints
        known = None if units.classes is None else units.of_units(units.classes)
        sweeps = max(_FEWEST_SWEEPS, fit.n_clusters.shape[1] * min(fit.stride, _SWEEPS_A_DRAW))
        length: dict[str, Any] = {"draws": sweeps, "tune": sweeps // 5, "chains": len(fit.labels)}
        rng = np.random.default_rng(fit.log_joint[:, -1].view(np.uint64))
        with warnings.catch_warnings(action="ignore", category=ChainsDisagreeWarning):
            drawn = sample(table, model, known=known, seed=rng, n_jobs=1, progress=False, **length)
        if drawn.interrupted:
            raise KeyboardInterrupt
        _SAMPLED[fit] = drawn
    return _SAMPLED[fit]


def _table_and_model(fit: Posterior) -> tuple[PreparedTable, Mixture]:
    data, family, prior = fit.data, fit.model.component, fit.model.partition_prior
    units, X = data.constraints, data.working(data.observed)
    changing = (pd.DataFrame(X).groupby(data.ids).nunique() > 1).mean().to_numpy()
    is_category = np.array([bool(each) for each in data.levels or [()] * X.shape[1]])
    varies = changing > np.where(is_category, _CHANGING_LEVEL, _CHANGING_NUMBER)
    X = np.where(np.isnan(X), data.values, X)
    if isinstance(family, Regression):
        if not np.delete(varies, family.position).any():  # Only the subjects together make lines.
            return table_and_model(_means(X, units), Mixture(Regression(family.position), prior))
        return table_and_chosen_model(_own_lines(X, family.position, varies, units), prior)
    fixed = units.of_units(X[:, is_category & ~varies])
    shares = [
        X[:, [j]] == level_values(data.levels[j])[1:] for j in np.flatnonzero(is_category & varies)
    ]
    levels = _means(np.hstack([X[:, varies & ~is_category], *shares]), units)
    # Two values, like levels, have no spread apart from their mean.
    measured = X[:, varies & ~is_category & (pd.DataFrame(X).nunique() > 2).to_numpy()]
    spreads = _spreads(_whitened(measured - units.averaged(measured), measured), units, 1)
    # Means of a few rows have few values, but are no ratings: ranks would close their gaps.
    kinds = [CATEGORY] * fixed.shape[1] + [MEASUREMENT] * levels.shape[1]
    summaries = np.hstack([fixed, levels, _means(X[:, ~varies & ~is_category], units), spreads])
    return table_and_chosen_model(summaries, prior, dict(enumerate(kinds)))


def _means(values: Floats, units: Constraints) -> Floats:
    """(subject, column). Means that differ only by rounding, as those of a schedule do, are 0."""
    means = units.of_units(units.averaged(values))
    return np.where(means.std(axis=0) > EXACT * values.std(axis=0), means, 0)


def _own_lines(X: Floats, response: int, varies: Bools, units: Constraints) -> Floats:
    """Each subject's height and slopes, less the common line's; and its spread about them."""
    y, covariates = X[:, [response]], np.delete(X, response, axis=1)
    design = _whitened(covariates - covariates.mean(axis=0), covariates)
    residuals = y - design @ (design.T @ y) / len(y)
    covariates = covariates[:, np.delete(varies, response)]
    within = _whitened(covariates - units.averaged(covariates), covariates)
    products = units.totals(within[:, :, None] * within[:, None]) + _RIDGE * np.eye(len(within.T))
    slopes = np.linalg.solve(products, units.totals(within * residuals)[..., None])[..., 0]
    fitted = units.averaged(residuals) + (within * units.of_rows(slopes)).sum(axis=1, keepdims=True)
    spreads = _spreads(_whitened(residuals - fitted, y), units, 1 + len(within.T))
    return np.hstack([_means(residuals, units), slopes, spreads])


def _whitened(offsets: Floats, values: Floats) -> Floats:
    """With a mean square of 1 along each axis on which they are more than the values' rounding."""
    scales = values.std(axis=0) * len(values) ** 0.5
    axes, lengths, _ = np.linalg.svd(offsets / np.where(scales > 0, scales, 1), full_matrices=False)
    return np.asarray(axes[:, lengths > EXACT] * len(values) ** 0.5)


def _spreads(offsets: Floats, units: Constraints, n_fitted: int) -> Floats:
    """(subject, up to 2): the cube root, which is nearly Normal, of its variance in two subspaces.

    Subjects' scatters differ in shape mostly by multiples of one matrix, their first principal
    component. The subspaces are where that is positive and negative, so a difference in correlation
    shows as well as one in size.
    """
    freedom = units.totals(np.ones(len(offsets))) - n_fitted
    if np.median(freedom) < 1 or not (offsets := offsets[:, :_MOST_AXES]).size:
        return np.empty((len(freedom), 0))
    scatters = units.totals(offsets[:, :, None] * offsets[:, None])[freedom > 0]
    shapes = scatters.reshape(len(scatters), -1) / (scatters.trace(0, 1, 2)[:, None] + EXACT)
    leading = np.linalg.svd(shapes - shapes.mean(axis=0), full_matrices=False)[2][0]
    signs, axes = np.linalg.eigh(leading.reshape(scatters.shape[1:]))
    squares = units.totals((offsets @ axes) ** 2) / np.where(freedom > 0, freedom, np.nan)[:, None]
    sides = [squares[:, side].mean(axis=1) for side in (signs > 0, signs <= 0) if side.any()]
    return np.cbrt(np.column_stack(sides))
