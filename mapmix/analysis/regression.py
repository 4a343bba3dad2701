"""What a mixture of regressions says: each group's coefficients, and the response of new rows."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from mapmix.analysis.cluster_summaries import coefficient_frame, line_summary
from mapmix.analysis.groups.result import groups_behind
from mapmix.analysis.partitions.uncertainty import central_interval, check_level
from mapmix.analysis.predictive import seating
from mapmix.analysis.predictive.fitted import Fit, as_fit
from mapmix.arrays import Bools, Floats, Seed
from mapmix.data.chunks import Chunks, is_chunked
from mapmix.data.matching import find_columns
from mapmix.data.prepared import PreparedTable
from mapmix.data.reading import Cells
from mapmix.inference.results import result_of
from mapmix.models.families.gaussian.regression import Lines, Regression
from mapmix.seeds import generator

_BATCH = 5000  # rows whose simulated responses are held at once
_RESPONSES_A_DRAW = 4


def coefficients(
    result: Any, estimate: Any = None, *, level: float = 0.95, seed: Seed = 0
) -> pd.DataFrame:
    """Each group's intercept, slopes and residual sd: posterior means with credible intervals.

    The intervals cover the doubt about which rows belong. The arguments are ``cluster_summary``'s.

    >>> import mapmix as mm
    >>> X = mm.datasets.load("faithful")
    >>> one_line = mm.cluster(X, mm.Regression("waiting"), n_clusters=1, draws=100, seed=1)
    >>> coefficients(one_line).loc[0].index.tolist()
    ['intercept', 'eruptions', 'residual sd']
    """
    _regression(as_fit(result))
    check_level(level)
    return coefficient_frame(*line_summary(result, estimate, level, None, seed))


def predict_response(result: Any, X: Any, *, level: float = 0.95, seed: Seed = 0) -> Any:
    """The posterior predictive mean of each new row's response, and a central interval for it.

    A new row's group is unknown, so this averages over the groups' lines. X needs only the
    covariates, which are matched by name; missing ones are integrated out. One wild response can
    make a mean, so clusters that are mostly the result's outliers count only in the interval.
    For a Dask table, the three columns come as a Dask array.
    """
    check_level(level)
    if is_chunked(X):
        ask = partial(_as_array, result_of(result), level, int(generator(seed).integers(2**63)))
        ask((chunks := Chunks.of(X)).head(1), 0)  # A mistake is reported now, and not by a worker.
        return chunks.mapped(ask).as_array(float, 3)
    fit = as_fit(result)
    data, position = fit.posterior.data, _regression(fit).position
    rows = _without_response(X, data, position)
    common_seed, groups = generator(seed).integers(2**63), groups_behind(result)
    outliers = groups.outliers[data.rows] if groups else np.zeros(len(data.rows), bool)
    found = [
        _predicted(fit, batch, outliers, level, np.random.default_rng(common_seed))
        for batch in np.split(rows, range(_BATCH, len(rows), _BATCH))
    ]
    index = X.index if isinstance(X, pd.DataFrame) else None
    return pd.DataFrame(np.vstack(found), index, ["mean", "lower", "upper"])


def _as_array(result: Any, level: float, seed: Seed, rows: Any, first: int) -> Floats:
    return np.asarray(predict_response(result, rows, level=level, seed=seed))


def _without_response(X: Any, data: PreparedTable, position: int) -> Floats:
    """New rows as the model sees them, with NaN for the response."""
    cells, own = Cells.of(X), data.unreduced
    if cells.columns != data.columns:
        at = own.columns.index(data.columns[position])
        needed = own.positions[:at] + own.positions[at + 1 :]
        places = find_columns(cells, data.given.columns, needed)
        grid = np.insert(cells.grid[:, places].astype(object), at, np.nan, axis=1)
        X = pd.DataFrame(grid, columns=own.columns)
    return np.where(np.arange(len(data.columns)) == position, np.nan, data.match(X).values)


def _predicted(
    fit: Fit, rows: Floats, outliers: Bools, level: float, rng: np.random.Generator
) -> Floats:
    means, responses, rows_fitted = [], [], fit.posterior.data.rows
    for draw in fit.spread(fit.affordable(None, at_most=500)):
        sizes = np.bincount(fit.labels(draw))
        weights = seating.draw_weights(fit.prior(draw), sizes, rng)
        if subset := fit.posterior.data.subset:  # which has more than their share of rare clusters
            weights[: len(sizes)] *= (
                np.bincount(fit.labels(draw), subset.weights[rows_fitted]) / sizes
            )
            weights /= weights.sum()
        wild = np.bincount(fit.labels(draw), outliers) / sizes
        typical = weights.copy()
        typical[np.flatnonzero(wild > max(0.5, wild.min()))] = 0
        lines = fit.densities(draw, len(weights), rng)
        assert isinstance(lines, Lines)
        covariates = np.delete(rows, lines.position, axis=1)
        if np.isnan(covariates).any():
            covariates = lines.covariates.simulate(np.zeros(len(rows), np.int64), rng, covariates)
        heights = lines.heights(covariates)
        labels = rng.choice(len(weights), (_RESPONSES_A_DRAW, len(rows)), p=weights)
        means.append(heights @ typical / typical.sum())
        responses.append(
            rng.normal(heights[np.arange(len(rows)), labels], lines.deviations[labels])
        )
    return np.column_stack([np.mean(means, axis=0), *central_interval(np.vstack(responses), level)])


def _regression(fit: Fit) -> Regression:
    if not isinstance(family := fit.posterior.model.component, Regression):
        raise ValueError(f"this needs a fit of mm.Regression, not of {type(family).__name__}")
    return family
