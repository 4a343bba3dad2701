"""What the plots of summaries draw, read back from their axes."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex

import mapmix as mm
from mapmix.analysis import plots
from mapmix.analysis.plots.style import cluster_colour

plt.switch_backend("agg")

TRUTH = np.tile([0, 0, 0, 1, 1, 2], 10)
FRAME = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)), columns=["a", "$b^$", "c"])
FRAME[["$b^$", "c"]] += 9 * TRUTH[:, None]
DRAWS = np.tile(TRUTH, (2, 20, 1))
DRAWS[1, :, 0] = 1  # the first row is in doubt
DRAWS[1, :10, 1] = 3


@pytest.fixture(autouse=True)
def _draw_and_close():
    yield
    for number in plt.get_fignums():
        plt.figure(number).canvas.draw()
    plt.close("all")


def sizes_by_colour(ax):
    return {to_hex(c.get_facecolor()[0]).upper(): len(c.get_offsets()) for c in ax.collections}


def test_trace_and_ranks_show_each_chain():
    _, (first, second) = plt.subplots(2)
    assert plots.trace(DRAWS, ax=first) is first
    assert [list(line.get_ydata()) for line in first.lines] == [[3] * 20, [4] * 10 + [3] * 10]
    assert plots.ranks(DRAWS, ax=second) is second
    assert second.patches[0].get_data().values[-5:].max() == 0  # the top ranks are chain 1's
    with pytest.raises(ValueError, match="no log joint"):
        plots.trace(DRAWS, "log_joint")


def test_bars_are_the_posterior_of_the_number_of_clusters():
    assert [bar.get_height() for bar in plots.n_clusters(DRAWS).patches] == [0.75, 0.25]


def test_similarity_is_ordered_by_cluster():
    matrix = plots.similarity(DRAWS[0], TRUTH).images[0].get_array()
    np.testing.assert_array_equal(matrix, np.equal.outer(np.sort(TRUTH), np.sort(TRUTH)))
    assert plots.similarity(DRAWS, max_rows=12).images[0].get_array().shape == (12, 12)


def test_membership_fills_each_bar():
    areas = []
    for band in plots.membership(DRAWS, TRUTH).collections[:3]:
        x, y = band.get_paths()[0].vertices.T
        areas.append(abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2)
    np.testing.assert_allclose(areas, [29.5, 20.5, 10])


def test_uncertainty_enlarges_the_doubtful_row_on_telling_columns():
    ax = plots.uncertainty(DRAWS, TRUTH, X=FRAME)
    assert (ax.get_xlabel(), ax.get_ylabel()) == (r"\$b^\$", "c")
    sizes = ax.collections[0].get_sizes()
    assert sizes[0] > 5 * sizes[1:].max()
    assert plots.uncertainty(DRAWS, X=FRAME["a"]).get_ylabel() == "row"
    with pytest.raises(ValueError, match="pass the table"):
        plots.uncertainty(DRAWS)
    with pytest.raises(ValueError, match="columns: X has no column named"):
        plots.uncertainty(DRAWS, X=FRAME, columns=["a", "z"])


def test_a_cluster_has_one_colour_everywhere():
    expected = {cluster_colour(k): size for k, size in enumerate([30, 20, 10])}
    panels = plots.estimates({"other": 2 - TRUTH, "VI": TRUTH}, X=FRAME)
    holes = FRAME.mask(np.eye(60, 3, dtype=bool))
    for ax in [*panels, plots.pairs(holes, TRUTH)[2, 0], plots.uncertainty(DRAWS, TRUTH, X=FRAME)]:
        assert sizes_by_colour(ax) == expected


def test_large_tables_are_sampled_without_losing_small_clusters():
    labels = np.r_[np.zeros(50_000, int), 1, 1]
    X = np.random.default_rng(1).normal(size=(len(labels), 2))
    shown = sizes_by_colour(plots.pairs(X, labels)[1, 0])
    assert shown[cluster_colour(0)] < 4000
    assert shown[cluster_colour(1)] == 2


def test_tiles_colour_each_partition_by_first_appearance():
    ax = plots.tiles({"$a^$": ["x", "y", "x"], "b": [5, 5, 2]})
    drawn = [[to_hex(cell).upper() for cell in line] for line in ax.images[0].get_array()]
    assert drawn == [[cluster_colour(k) for k in line] for line in ([0, 1, 0], [0, 0, 1])]
    assert [name.get_text() for name in ax.get_yticklabels()] == [r"\$a^\$", "b"]
    assert plots.tiles(np.zeros((900, 2000), int)).images[0].get_array().shape == (300, 1000, 4)
    with pytest.raises(ValueError, match="all of the same rows"):
        plots.tiles({"a": [0, 1], "b": [0]})


def test_shared_blocks_puts_a_block_together():
    family = mm.BlockDiagonalNIW(mu0=0, kappa0=0.1, nu0=2, sigma0=1, blocks=[[0, 2], [1]])
    ax = plots.shared_blocks(mm.sample(FRAME, family, draws=2, chains=1, start=TRUTH, seed=1))
    names = [name.get_text() for name in ax.get_yticklabels()]
    assert abs(names.index("a") - names.index("c")) == 1
    paired = np.isin(names, ["a", "c"])
    np.testing.assert_array_equal(ax.images[0].get_array(), np.equal.outer(paired, paired))


def test_a_line_of_pairs_has_one_scale_however_cells_are_missing():
    X = np.random.default_rng(0).normal(size=(40, 3))
    X[0] = np.nan, 0, 50
    first, second, _ = plots.pairs(X, np.arange(40) % 2)[2]
    assert first.get_ylim() == second.get_ylim()
    assert first.get_ylim()[1] > 50


@pytest.mark.parametrize(("n_values", "step"), [(7, 1), (23, 1), (90, 0.1)])
def test_evenly_spread_steps_make_a_level_histogram(n_values, step):
    column = np.repeat(step * np.arange(n_values), 10)
    [[panel]] = plots.pairs(column, np.zeros(len(column)))
    heights = panel.collections[0].get_paths()[0].vertices[:, 1]
    bars = heights[heights > 0]
    assert np.mean(bars == bars.max()) > 0.85  # the last bin may be only partly filled
    assert len(bars) >= 2 * min(n_values, 10)


def test_pairs_shows_text_as_categories_and_passes_over_names():
    frame = pd.DataFrame({"id": [f"n{i:02}" for i in range(30)], "x": np.arange(30.0)})
    axes = plots.pairs(frame.assign(kind=["low"] * 15 + ["high"] * 15), frame.x > 14)
    assert axes.shape == (2, 2)
    assert [each.get_text() for each in axes[1, 0].get_yticklabels()] == ["high", "low"]
