"""The linear relaxation of set partitioning over the clusters met so far, solved by HiGHS.

    maximise   sum_S score(S) x_S + sum_K offset(K) z_K
    such that  the x of the clusters that hold a row sum to 1    (its dual is the row's price)
               sum_S x_S = sum_K K z_K,   sum_K z_K = 1,   x, z >= 0

Many sets of prices are optimal for it, and the extreme ones say little about the clusters not yet
met. So the prices are kept in a box about a good guess, and taken from an interior-point solution.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, sparse

from mapmix.arrays import Floats, Ints
from mapmix.inference.map.exact.deadline import Deadline
from mapmix.inference.map.exact.pool import Columns

_OPTIONS = {
    "output_flag": False,
    "run_crossover": "off",
    "presolve": "off",
    "ipm_optimality_tolerance": 1e-9,
    "primal_feasibility_tolerance": 1e-9,
    "dual_feasibility_tolerance": 1e-9,
}


class Solution(NamedTuple):
    shares: Floats  # x
    count_shares: Floats  # z, by K
    prices: Floats  # by tie
    credit: float  # for each cluster: minus the dual of the count
    boxed_in: bool  # whether the box, rather than the columns, stopped the prices


def solve(
    columns: Columns,
    offsets: Floats,
    counts: Ints,
    centre: Floats,
    width: Floats,
    deadline: Deadline,
) -> Solution | None:
    """With K among ``counts``, and prices within ``width`` of ``centre``. None if HiGHS fails.

    No proof rests on the solver's accuracy, since ``upper_bounds`` holds for any prices.
    """
    n_ties, n_columns = len(centre), len(columns.scores)
    # Covering a tie too little or too much, at a cost of ``width``, makes the box.
    slack = sparse.eye_array(n_ties)
    cover = sparse.hstack([sparse.csr_array(columns.members).T, slack, -slack], dtype=float)
    tally = np.append(columns.counts, np.zeros(2 * n_ties))[None]
    # Neighbouring ties are mostly in the same clusters, so differences of rows are sparse.
    differences = slack - sparse.eye_array(n_ties, k=-1)
    matrix = sparse.block_array(
        [[differences @ cover, None], [tally, -counts[None]], [None, np.ones((1, len(counts)))]],
        format="csc",
    )
    gains = [columns.reduced(centre), -width, -width, offsets[counts] - offsets[counts[0]]]
    totals = np.append(differences @ np.ones(n_ties), [0, 1])
    found = _minimise(-np.concatenate(gains), matrix, totals, deadline)
    if found is None:
        return None
    values, duals = found
    count_shares = np.bincount(counts, values[-len(counts) :], len(offsets))
    boxed_in = bool(values[n_columns : -len(counts)].max() > 1e-5)
    prices = centre - differences.T @ duals[:n_ties]
    return Solution(values[:n_columns], count_shares, prices, float(duals[-2]), boxed_in)


def _minimise(
    costs: Floats, matrix: Any, totals: Floats, deadline: Deadline
) -> tuple[Floats, Floats] | None:
    """The x >= 0 of least cost with matrix x = totals, and the duals."""
    import highspy

    lp = highspy.HighsLp()
    lp.num_row_, lp.num_col_ = matrix.shape
    lp.col_cost_, lp.row_lower_, lp.row_upper_ = costs, totals, totals
    lp.col_lower_, lp.col_upper_ = np.zeros(len(costs)), np.full(len(costs), np.inf)
    lp.a_matrix_.start_, lp.a_matrix_.index_ = matrix.indptr, matrix.indices
    lp.a_matrix_.value_ = matrix.data
    for solver in ("ipm", "simplex"):
        highs, seconds = highspy.Highs(), max(deadline.remaining, 0.0)
        for option, value in (_OPTIONS | {"solver": solver, "time_limit": seconds}).items():
            highs.setOptionValue(option, value)
        highs.passModel(lp)
        highs.run()
        deadline.check()
        if highs.getModelStatus() == highspy.HighsModelStatus.kOptimal:
            solution = highs.getSolution()
            return np.array(solution.col_value), np.array(solution.row_dual)
    return None


def upper_bounds(offsets: Floats, total_price: float, best_by_size: Floats) -> Floats:
    """For each K, a log joint that no partition into K clusters exceeds, whatever the prices.

    A partition scores offset(K) + the total price + its clusters' reduced scores. Those lie under
    a concave envelope r of ``best_by_size``, so by Jensen's inequality sum to at most K r(n / K).
    """
    sizes = np.flatnonzero(best_by_size > -np.inf)
    best, steps = best_by_size[sizes], np.diff(sizes)
    blocks = [0]
    if len(steps):
        slopes = np.diff(best) / steps
        blocks = optimize.isotonic_regression(slopes, weights=steps, increasing=False).blocks
    counts = np.arange(1, len(offsets))
    envelope = np.interp(counts[-1] / counts, sizes[blocks], best[blocks], -np.inf, -np.inf)
    return np.append(-np.inf, offsets[1:] + total_price + counts * envelope)
