"""The table of estimates, and the plots that need a fitted model."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from enumeration import all_partitions, log_joints
from scipy import integrate

import mapmix as mm
from mapmix.analysis import plots

plt.switch_backend("agg")

X = pd.DataFrame(
    {
        "$u": [-2.1, -1.7, -0.4, 0.1, 0.6, 1.9, 2.4, 4.0],
        "v": [1.2, 0.4, -1.0, -0.3, -1.5, 1.1, 2.2, -0.6],
    }
)
MODEL = mm.Mixture(mm.NormalInverseWishart(mu0=0, kappa0=0.1, nu0=2, sigma0=0.5))
ALTERNATE = np.arange(8) % 2


@pytest.fixture(scope="module")
def post():
    yield mm.sample(X, MODEL, draws=200, seed=1, progress=False)
    plt.close("all")


@pytest.mark.slow
def test_each_estimate_wins_its_own_column(post):
    comparison = mm.compare_estimates(post, {"<mine>": ALTERNATE})
    table, scores = comparison.table, log_joints(X, MODEL)
    assert list(table.index) == ["best visited", "MAP", "VI", "Binder", "<mine>"]
    np.testing.assert_array_equal(comparison.estimates["MAP"], all_partitions(8)[scores.argmax()])
    assert table.log_joint["MAP"] == pytest.approx(scores.max())
    assert table.separable["MAP"]
    assert table.expected_vi["VI"] == table.expected_vi.min()
    assert table.expected_binder["Binder"] == table.expected_binder.min()
    assert not table.in_ball["<mine>"]
    assert "&lt;mine&gt;" in comparison._repr_html_()
    assert max(map(len, repr(comparison).splitlines())) <= 80
    titles = [ax.get_title() for ax in plots.estimates(comparison)]
    assert titles == [f"{name}, K = {k}" for name, k in table.n_clusters.items()]


def test_given_estimates_take_the_place_of_searches(post):
    comparison = mm.compare_estimates(post, {"MAP": np.zeros(8), "VI": ALTERNATE}, level=0.01)
    assert comparison.distances.loc["MAP", "VI"] == comparison.distances.loc["VI", "MAP"] == 1
    assert comparison.table.log_joint["VI"] == pytest.approx(MODEL.log_joint(X, ALTERNATE))
    assert comparison.verdict.startswith("The MAP is 1 bits from the VI estimate")
    assert comparison.table.in_ball["MAP"] == (comparison.ball.radius >= 1)
    with pytest.raises(ValueError, match="dict of names"):
        mm.compare_estimates(post, ALTERNATE)


def test_prior_of_the_number_of_clusters_is_drawn(post):
    # Under CRP(1), P(K = k) is the Stirling number of the first kind over 8!.
    heights = plots.n_clusters(post).lines[0].get_ydata()
    np.testing.assert_allclose(heights[:3] * 40320, [5040, 13068, 13132])


@pytest.mark.slow
def test_density_curve_is_the_columns_marginal(post):
    ax = plots.density(post, "v")
    grid, heights = ax.lines[0].get_data()
    simulated = mm.posterior_predictive(post, 1, tables=500, seed=2).X[:, 0, 1]
    inside = np.mean((grid[0] < simulated) & (simulated < grid[-1]))
    assert integrate.trapezoid(heights, grid) == pytest.approx(inside, abs=4 * 0.4 / np.sqrt(500))
    ax = plots.density(post, ["v", "$u"])
    ax.figure.canvas.draw()
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("v", r"\$u")


def test_a_remote_row_does_not_flatten_the_density():
    rows = np.append(np.random.default_rng(3).normal(size=60), 1e6)
    ax = plots.density(mm.sample(rows, MODEL, draws=10, chains=1, seed=3, progress=False))
    assert ax.get_xlim()[1] < 5
    assert ax.get_xlabel() == "x0 (1 remote not shown)"
