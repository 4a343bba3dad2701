"""Where EM starts. Every start is a set of Moments, which suits any covariance structure.

Fresh starts cut Ward's tree of the rows in several views: scaled columns find round clusters,
and sphered columns find thin, parallel or tilted ones. Further starts split a component of a fit
with one fewer, or merge two of a fit with one more. None of this is random.
"""

from dataclasses import dataclass

import numpy as np

from mapmix.arrays import Bools, Floats, Ints
from mapmix.data.screening import centre_and_spread
from mapmix.inference.em.pool import EXTREME_ROWS
from mapmix.inference.em.problem import EMFit, EMProblem
from mapmix.inference.em.scaling import ScaledRows
from mapmix.inference.em.steps.state import Moments, empty_moments
from mapmix.inference.em.steps.tiles import evaluate, layout_of, tile_rows, with_noise
from mapmix.inference.seeding import spread_centres

SAMPLE_ROWS = 2000  # starts are built and compared on no more than about this many
NEIGHBOURS = 5  # a row starts as noise if it is far from having so many


def roughly_completed(values: Floats) -> Floats:
    """A rough completion, for starts only: regression on the row's other cells."""
    missing = np.isnan(values)
    filled = np.where(missing, 0.0, values)
    if not missing.any():
        return filled
    scale = np.sqrt((filled**2).mean(axis=0)) + 1e-300
    filled /= scale
    for _ in range(10):
        centred = filled - filled.mean(axis=0)
        precision = np.linalg.inv(centred.T @ centred / len(values) + 0.02 * np.eye(len(scale)))
        filled -= 0.7 * missing * (centred @ precision) / np.diag(precision) / _damping(missing)
    return np.asarray(filled * scale)


def _damping(missing: np.ndarray) -> Floats:
    """A row's cells are updated together, which converges only if each goes part of the way."""
    return np.asarray(np.maximum(missing.sum(axis=1, keepdims=True), 1), dtype=float)


def moments_from_labels(
    filled: Floats,
    weights: Floats,
    labels: Ints,
    cell_variances: Floats | None = None,
    n_components: int | None = None,
) -> Moments:
    """``labels`` take every value from 0 to their largest. Rows labelled -1 are left out."""
    moments = empty_moments(n_components or int(labels.max()) + 1, filled.shape[1])
    for k in range(len(moments.counts)):
        members = np.flatnonzero(labels == k)
        rows, own_weights = filled[members], weights[members]
        moments.counts[k], moments.support[k] = own_weights.sum(), len(members)
        moments.means[k] = own_weights @ rows / moments.counts[k]
        rows -= moments.means[k]
        moments.scatter[k] = (rows.T * own_weights) @ rows
        if cell_variances is not None:
            moments.scatter[k] += np.diag(own_weights @ cell_variances[members])
    return moments


def softened(moments: Moments) -> Moments:
    """One row's worth of the pooled covariance in each scatter, so that small clusters can grow."""
    pooled = moments.scatter.sum(axis=0) / moments.support.sum()
    return moments._replace(scatter=moments.scatter + pooled)


@dataclass(frozen=True, eq=False)
class Starts:
    """A sample of the rows. ``views`` and ``trees`` leave out those that start as noise."""

    sample: EMProblem
    filled: Floats
    scaled: Floats
    inliers: Bools
    views: tuple[Floats, ...]
    trees: tuple[Floats, ...]

    def cut(self, tree: Floats, n_components: int) -> Ints:
        from scipy.cluster.hierarchy import fcluster

        # Cut by the order of the merges, since tied heights would skip some numbers of clusters.
        ranked = np.column_stack([tree[:, :2], np.arange(len(tree)), tree[:, 3]])
        return np.asarray(fcluster(ranked, len(tree) - n_components + 0.5, "distance") - 1)

    def from_labels(self, labels: Ints, among: Bools | None = None) -> Moments:
        """``labels`` are of the rows marked in ``among``, which by default are the inliers."""
        of_all = np.full(len(self.filled), -1)
        of_all[self.inliers if among is None else among] = np.unique(labels, return_inverse=True)[1]
        weights, variances = self.sample.weights, self.sample.cell_variances
        return softened(moments_from_labels(self.filled, weights, of_all, variances))

    def fresh(self, n_components: int) -> list[Moments]:
        if n_components == 1:
            return [self.from_labels(np.zeros(self.inliers.sum(), dtype=np.int64))]
        return [self.from_labels(self.cut(tree, n_components)) for tree in self.trees]

    def random(self, n_components: int, seed: int) -> Moments:
        """Each row goes to the nearest of some centres drawn as in k-means++, in a random view."""
        rng = np.random.default_rng(seed)
        view = self.views[rng.integers(len(self.views))]
        distances = [((view - c) ** 2).sum(axis=1) for c in spread_centres(view, n_components, rng)]
        return self.from_labels(np.argmin(distances, axis=0))

    def splits(self, fit: EMFit, how_many: int) -> list[Moments]:
        """Starts with one more component: the most promising cuts, and the worst-fitted rows."""
        own = self.sample
        rows, places = tile_rows(own.values, own.weights, own.cell_variances)
        rows = with_noise(rows, own.noise_widths)
        by_row = evaluate(rows, layout_of(fit.structure), fit.mixture)[places]
        labels, new = by_row[:, :-1].argmax(axis=1), fit.n_components
        is_noise = by_row[:, :-1].sum(axis=1) < 0.5
        labels[is_noise] = -1
        worst = np.flatnonzero(is_noise) if is_noise.any() else by_row[:, -1].argmin(keepdims=True)
        cuts = [(np.inf, worst)]
        for k in range(fit.n_components):
            members = np.flatnonzero(labels == k)
            if len(members) >= 4:
                cuts += [(gain, members[side]) for gain, side in _cuts(self.scaled[members])]
        cuts.sort(key=lambda cut: -cut[0])
        everyone = np.arange(len(labels))
        split = [np.where(np.isin(everyone, rows), new, labels) for _, rows in cuts[: how_many + 1]]
        return [self.from_labels(each[each >= 0], each >= 0) for each in split]


def _cuts(rows: Floats) -> list[tuple[float, Ints]]:
    """Two ways to cut a cluster: across its longest axis, and where it looks most like two."""
    sphered = _sphered(rows, 1.0)
    if sphered.shape[1] == 0:
        return []
    directions = np.column_stack([sphered, _invariant_coordinates(sphered)])
    order = np.argsort(directions, axis=0, kind="stable")
    left = np.arange(1, len(rows))[:, None]
    right = len(rows) - left
    # The gain in log likelihood from giving each side of a cut its own mean and weight.
    between = np.take_along_axis(directions, order, axis=0).cumsum(axis=0)[:-1] ** 2 / left / right
    gains = -len(rows) / 2 * np.log(np.maximum(1 - between, 1e-12))
    gains += 0.7 * (left * np.log(left / len(rows)) + right * np.log(right / len(rows)))
    chosen = dict.fromkeys([int(gains.max(axis=0).argmax()), 0])
    return [(gains[:, j].max(), order[: gains[:, j].argmax() + 1, j]) for j in chosen]


def merges(moments: Moments, how_many: int) -> list[Moments]:
    """Starts with one fewer component: the pairs that lose least by Ward's rule, sphered."""
    counts, means = moments.counts, moments.means
    pooled = moments.scatter.sum(axis=0) / counts.sum()
    scale = np.sqrt(np.diag(pooled)) + 1e-150
    precision = np.linalg.inv(pooled / np.outer(scale, scale) + 1e-3 * np.eye(len(scale)))
    a, b = np.triu_indices(len(counts), 1)
    apart, harmonic = means[a] - means[b], counts[a] * counts[b] / (counts[a] + counts[b])
    losses = harmonic * ((apart / scale) @ precision * (apart / scale)).sum(axis=1)
    starts = []
    for pair in np.argsort(losses, kind="stable")[:how_many]:
        i, j = a[pair], b[pair]
        merged = Moments(*(np.delete(array, j, axis=0) for array in moments))
        merged.counts[i] += counts[j]
        merged.support[i] += moments.support[j]
        merged.means[i] -= apart[pair] * counts[j] / merged.counts[i]
        merged.scatter[i] += moments.scatter[j] + harmonic[pair] * np.outer(
            apart[pair], apart[pair]
        )
        starts.append(merged)
    return starts


def prepare_starts(problem: EMProblem, standardize: bool, n_components: int) -> Starts:
    from scipy.cluster.hierarchy import ward

    sample = _sample(problem, max(SAMPLE_ROWS, 4 * n_components))
    filled = roughly_completed(sample.values)
    inliers = np.ones(len(filled), dtype=bool)
    if problem.noise_widths is not None and len(filled) > 2 * max(NEIGHBOURS, n_components):
        inliers = ~_isolated(filled)
    scaled = _bounded(filled[inliers])
    views = [scaled, *([] if standardize else [filled[inliers]])]
    if 1 < scaled.shape[1] < len(scaled) / 2:
        sphered = _sphered(scaled, 1.0)
        # Clusters flatten the distribution, so they show where its kurtosis is lowest.
        flattest = _invariant_coordinates(sphered)[:, : max(1, sphered.shape[1] // 3)]
        views += [_sphered(scaled, 0.5), sphered, flattest]
    trees = tuple(ward(view) for view in views if view.shape[1])
    return Starts(sample, filled, _bounded(filled), inliers, tuple(views), trees)


def _isolated(filled: Floats) -> Bools:
    """Rows unusually far from their neighbours, after Byers & Raftery (1998). Under half are."""
    from scipy.spatial.distance import pdist, squareform

    centre, spread = centre_and_spread(filled[:, (varies := np.ptp(filled, axis=0) > 0)])
    distances = squareform(pdist((filled[:, varies] - centre) / spread))
    reach = np.log(np.partition(distances, NEIGHBOURS)[:, NEIGHBOURS] + 1e-300)
    excess = reach - np.median(reach)
    return np.asarray(excess > 3 * np.median(np.abs(excess)))  # two standard deviations


def _sample(problem: EMProblem, size: int) -> EMProblem:
    if problem.n_rows <= 1.5 * size:
        return problem
    problem = problem.on(problem.pool) if problem.pool else problem
    n_rows, offsets = len(problem.values), problem.values - np.nanmedian(problem.values, axis=0)
    # Rows are sorted, so evenly spaced ones are a stratified sample.
    targets = (np.arange(size) + 0.5) * problem.weights.sum() / size
    copies = np.bincount(np.searchsorted(problem.weights.cumsum(), targets), minlength=n_rows)
    extremes = np.argsort(np.nanmax(np.abs(offsets), axis=1))[-EXTREME_ROWS:]
    weights = copies * problem.weights.sum() / size
    weights[extremes] = problem.weights[extremes]
    kept, variances = weights > 0, problem.cell_variances
    variances = None if variances is None else variances[kept]
    return problem.on(ScaledRows(problem.values[kept], weights[kept], variances))


def tame_range(filled: Floats) -> tuple[Floats, Floats]:
    """Each column's limits, beyond which a cell is wild."""
    low, high = np.quantile(filled, [0.02, 0.98], axis=0)
    reach = np.where(high > low, 3 * (high - low), np.inf)
    return low - reach, high + reach


def _bounded(filled: Floats) -> Floats:
    """Standardised columns, with wild cells drawn in so that they do not flatten the others."""
    clipped = np.clip(filled, *tame_range(filled))
    scale = clipped.std(axis=0)
    return np.asarray((clipped - clipped.mean(axis=0)) / np.where(scale > 0, scale, 1))


def _sphered(rows: Floats, power: float) -> Floats:
    """Principal components, longest first, each divided by a power of its standard deviation."""
    centred = rows - rows.mean(axis=0)
    variances, axes = np.linalg.eigh(centred.T @ centred / len(rows))
    kept = np.flatnonzero(variances > max(1e-10 * variances[-1], 1e-24))[::-1][: len(rows) // 2]
    return np.asarray(centred @ axes[:, kept] / variances[kept] ** (power / 2))


def _invariant_coordinates(sphered: Floats) -> Floats:
    """Sphered rows on the axes of their fourth moments, lowest kurtosis first."""
    fourth = (sphered.T * (sphered**2).sum(axis=1)) @ sphered
    return np.asarray(sphered @ np.linalg.eigh(fourth)[1])
