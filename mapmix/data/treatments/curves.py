"""Whether a column belongs on a log or logit scale.

Skewness is no evidence of that, since unequal groups are skewed too. So each scale is scored by the
BIC of the best mixture of a few Gaussians on it, with the Jacobian, and the column's own scale
stays unless another is clearly better.
"""

from dataclasses import replace

import numpy as np

from mapmix.arrays import Floats, Ints
from mapmix.data.treatments.scales import CurvedScale

_MOST_ROWS = 300  # as evidence: with more, extra Gaussians would make up for any scale
_CLEAR_GAIN = 5.0  # in log likelihood, less the penalty
_LEAST_SKEW = 0.1  # a row, as gained by one Gaussian: that of a lognormal with a log sd of 0.4
_TIGHT = 0.05  # the share of a column's variance that the others leave unexplained
_POINTS, _MOST_GAUSSIANS, _ITERATIONS = 150, 3, 30
_BENDS = np.array([0.1, 0.3, 1.0])  # in medians; a larger bend makes a gentler curve
_GOLDEN = (5**0.5 - 1) / 2


def log_scales(plain: CurvedScale, x: Floats) -> list[CurvedScale]:
    """For values of at least 0."""
    positive = x[x > 0]
    bends = [*np.median(positive) * _BENDS, *([positive.min() / 10] if x.min() > 0 else [])]
    return [replace(plain, bend=float(bend)) for bend in bends]


def logit_scales(plain: CurvedScale, x: Floats) -> list[CurvedScale]:
    """For values from 0 to 1, or to 100."""
    top = 1.0 if x.max() <= 1 else 100.0
    margins = np.minimum(x, top - x)
    bends = margins[margins > 0].min(initial=top) / (10 if margins.all() else 1), top / 30
    return [replace(plain, bend=float(bend), top=top) for bend in bends]


def best_scale(x: Floats, curves: list[CurvedScale], plain: CurvedScale | None) -> CurvedScale:
    """The best of the curves, or ``plain`` if there is one and none is clearly better."""
    n_rows, scales = min(len(x), _MOST_ROWS), [plain, *curves] if plain else curves
    ranks = np.arange(min(len(x), _POINTS))
    points = np.quantile(x, (ranks + 0.5) / len(ranks), method="inverted_cdf")
    z, slopes = np.swapaxes(
        [each.working(points, (ranks + 0.5) * _GOLDEN % 1) for each in scales], 0, 1
    )
    if len(scales) == 1 or not (spreads := z.std(axis=1)).all():
        return scales[0]
    as_one_gaussian = n_rows * (slopes.mean(axis=1) - np.log(spreads))
    if plain and as_one_gaussian.max() < as_one_gaussian[0] + n_rows * _LEAST_SKEW:
        return plain
    standard = (z - z.mean(axis=1, keepdims=True)) / spreads[:, None]
    fits = [
        n_rows * _mixture_fit(standard, k) - 1.5 * k * np.log(n_rows)
        for k in range(1, _MOST_GAUSSIANS + 1)
    ]
    scores = as_one_gaussian + np.max(fits, axis=0)
    scores[0] += _CLEAR_GAIN if plain else 0.0
    return scales[int(scores.argmax())]


def _mixture_fit(z: Floats, k: int) -> Floats:
    """The mean log likelihood, up to a constant, of k Gaussians on each row of z, by EM."""
    # One start has equal counts, and the other equal widths, which finds small groups far out.
    by_count = z.argsort(axis=1).argsort(axis=1) / z.shape[1]
    by_width = (z - z.min(axis=1, keepdims=True)) / (1.001 * np.ptp(z, axis=1, keepdims=True))
    shares = (k * np.stack([by_count, by_width])).astype(int) == np.arange(k)[:, None, None, None]
    for _ in range(_ITERATIONS if k > 1 else 1):
        sizes = shares.sum(axis=-1, keepdims=True) + 1e-9
        squares = (z - (shares * z).sum(axis=-1, keepdims=True) / sizes) ** 2
        variances = ((shares * squares).sum(axis=-1, keepdims=True) + 1e-3) / sizes
        terms = sizes * np.exp(-squares / variances / 2) / np.sqrt(variances) + 1e-300
        shares = terms / terms.sum(axis=0)
    return np.asarray(np.log(terms.sum(axis=0) / z.shape[1]).mean(axis=-1).max(axis=0))


def lost_relations(recorded: Floats, working: Floats) -> Ints:
    """The columns that are nearly linear in the others, if new scales would loosen that.

    Neighbouring wavelengths of a spectrum are such columns: to curve some is to bend every cluster.
    """
    complete = ~np.isnan(recorded).any(axis=1)
    if not 1 < recorded.shape[1] < complete.sum() / 2:
        return np.arange(0)
    before, after = (_correlations(each[complete]) for each in (recorded, working))
    tight = np.flatnonzero(np.diag(np.linalg.inv(before)) > 1 / _TIGHT)
    log_dets = [np.linalg.slogdet(each[np.ix_(tight, tight)])[1] for each in (before, after)]
    return tight if log_dets[1] > log_dets[0] + 1 else np.arange(0)


def _correlations(X: Floats) -> Floats:
    X = X - X.mean(axis=0)
    X /= np.maximum(np.linalg.norm(X, axis=0), 1e-300)
    return np.asarray(X.T @ X + 1e-10 * np.eye(X.shape[1]))
