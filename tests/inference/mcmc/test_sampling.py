"""What mm.sample promises besides exactness, and its agreement with long independent runs."""

import _thread
import threading
from dataclasses import replace

import numpy as np
import pytest
from enumeration import all_partitions, log_joints
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import mapmix as mm
from mapmix.inference.mcmc import runner
from mapmix.inference.mcmc.sampling import ChainsDisagreeWarning

FAITHFUL = mm.datasets.load("faithful")
NIW = mm.NormalInverseWishart
MODEL = NIW([3.5, 71], 0.1, 1, [0.15, 36])
LINE = np.array([-2.1, -1.7, -0.4, 0.1, 0.6, 1.9, 2.4, 4.0])
PLANE = np.column_stack([LINE, [1.2, 0.4, -1.0, -0.3, -1.5, 1.1, 2.2, -0.6]])


def mean_and_error(draws):
    batches = draws.reshape(20, -1).mean(axis=1)
    return batches.mean(), batches.std(ddof=1) / np.sqrt(20)


@pytest.mark.parametrize(
    ("X", "component", "discount", "log_evidence", "mean_k"),
    [
        (LINE, NIW(0, 0.1, 2, 0.5), 0, -20.409295659777882, 3.94432506693403),
        (LINE, NIW(0, 0.1, 2, 0.5), 0.25, -19.590821862533623, 5.115298260946511),
        (PLANE, NIW(0, 0.1, 1, [[1, 0.2], [0.2, 0.8]]), 0, -35.19290493372679, 4.376823785739563),
        (PLANE, NIW(0, 0.1, 1, [[1, 0.2], [0.2, 0.8]]), 0.25, -34.14692940662346, 5.33803267820913),
    ],
)
def test_independent_enumerations(X, component, discount, log_evidence, mean_k):
    model = mm.Mixture(component, mm.PitmanYor(1, discount))
    scores = log_joints(X, model)
    assert special.logsumexp(scores) == pytest.approx(log_evidence, abs=1e-9)
    assert special.softmax(scores) @ (all_partitions(8).max(axis=1) + 1) == pytest.approx(mean_k)
    mean, error = mean_and_error(mm.sample(X, model, draws=10_000, seed=0).n_clusters)
    assert abs(mean - mean_k) < 4.5 * error


@pytest.mark.parametrize(
    ("name", "component", "discount", "mean_k", "its_error"),
    [
        ("galaxies", NIW(20_000, 0.01, 2, 2e6), 0, 6.668183, 0.0089),
        ("galaxies", NIW(20_000, 0.01, 2, 2e6), 0.25, 9.251539, 0.0117),
        ("faithful", MODEL, 0, 6.038444, 0.0175),
        ("iris", NIW([5.8, 3.1, 3.8, 1.2], 0.1, 1, 0.2), 0, 3.552667, 0.04),
    ],
)
def test_independent_long_runs(name, component, discount, mean_k, its_error):
    model = mm.Mixture(component, mm.PitmanYor(1, discount))
    post = mm.sample(mm.datasets.load(name), model, draws=8000, seed=0, progress=False)
    mean, error = mean_and_error(post.n_clusters)
    assert abs(mean - mean_k) < 4.5 * np.hypot(error, its_error)


def test_records_describe_the_stored_labels():
    post = mm.sample(FAITHFUL, MODEL, draws=450, tune=0, chains=2, seed=1)
    assert post.labels.dtype == np.int8
    for chain, draw in [(0, 0), (0, 198), (1, 199), (1, 449)]:
        labels = post.labels[chain, draw]
        shares = np.bincount(labels) / len(labels)
        assert (np.diff(np.maximum.accumulate(labels), prepend=-1) <= 1).all()
        assert post.n_clusters[chain, draw] == len(shares)
        assert post.largest_share[chain, draw] == pytest.approx(shares.max())
        assert post.entropy[chain, draw] == pytest.approx(special.entr(shares).sum())
        expected = post.model.log_joint(FAITHFUL, labels)
        assert post.log_joint[chain, draw] == pytest.approx(expected, abs=1e-9)
    assert post.best_visited.log_joint == post.log_joint.max()


@pytest.mark.parametrize("X", [FAITHFUL, FAITHFUL.mask(np.eye(272, 2, dtype=bool))])
def test_a_seed_fixes_the_draws_whatever_the_threads_and_rounds(monkeypatch, X):
    first = mm.sample(X, MODEL, draws=403, tune=31, chains=2, seed=3, n_jobs=1)
    monkeypatch.setattr(runner, "_ROUND_SECONDS", 0.002)
    second = mm.sample(X, MODEL, draws=403, tune=31, chains=2, seed=3, n_jobs=2)
    assert_array_equal(first.labels, second.labels)
    assert_array_equal(first.log_joint, second.log_joint)
    assert_array_equal(first.best_visited.labels, second.best_visited.labels)
    assert (first.labels[0] != first.labels[1]).any()


def test_thinning_keeps_the_budget_and_the_same_chain():
    full = mm.sample(FAITHFUL, MODEL, draws=100, seed=4)
    thinned = mm.sample(FAITHFUL, MODEL, draws=100, seed=4, label_budget=20_000)
    assert thinned.labels.nbytes <= 20_000
    assert_array_equal(thinned.labels, full.labels[:, :: thinned.thin])
    assert_array_equal(thinned.log_joint, full.log_joint)
    assert thinned.best_visited.log_joint == full.best_visited.log_joint


def test_there_is_no_cap_on_clusters():
    X, model = 100.0 * np.arange(300), mm.Normal(0, 1e9, 1)
    post = mm.sample(X, model, draws=10, tune=5, chains=1, start=[0] * 300, label_budget=3000)
    assert post.labels.dtype == np.int16
    assert post.labels.nbytes <= 3000
    assert_array_equal(post.labels[0, -1], np.arange(300))


def test_sample_more_extends_the_chains():
    post = mm.sample(FAITHFUL, MODEL, draws=101, seed=5, label_budget=60_000)
    longer = mm.sample_more(post, 50, seed=5)
    assert longer.n_clusters.shape == (4, 151)
    assert_array_equal(longer.log_joint[:, :101], post.log_joint)
    assert_array_equal(longer.labels[:, : post.labels.shape[1]], post.labels)
    assert_array_equal(longer.labels.max(axis=2) + 1, longer.n_clusters[:, :: longer.thin])


def test_ctrl_c_keeps_the_draws_so_far(monkeypatch):
    advance, pressed = runner.Chain.advance, threading.Event()

    def press_once(chain, *arguments):
        if not pressed.is_set():
            pressed.set()
            _thread.interrupt_main()
        return advance(chain, *arguments)

    monkeypatch.setattr(runner.Chain, "advance", press_once)
    post = mm.sample(FAITHFUL, MODEL, draws=10**6, tune=0, chains=2, seed=6, label_budget=2**30)
    assert post.interrupted
    assert 0 < post.n_clusters.shape[1] < 10**6
    assert_array_equal(post.labels.max(axis=2) + 1, post.n_clusters[:, :: post.thin])


def test_chains_in_different_places_say_so():
    X = np.repeat([[0.0, 0], [9, 9]], 30, axis=0) + np.random.default_rng(0).normal(size=(60, 2))
    post = mm.sample(X, mm.Normal(4, 100, 1), draws=200, chains=2, seed=7, moves="gibbs")
    post = replace(post, log_joint=post.log_joint - [[0], [300]])
    assert "disagree" in repr(post)
    assert "sample_more" in mm.diagnose(post).verdict
    with pytest.warns(ChainsDisagreeWarning):
        mm.sample_more(post, 5)


def test_diagnosis_names_constant_and_stuck_chains():
    post = mm.sample(FAITHFUL, MODEL, draws=5000, seed=8, progress=False)
    constant = mm.diagnose(replace(post, n_clusters=np.full((4, 5000), 2)))
    assert constant.table.note["n_clusters"] == "constant"
    assert constant.converged
    stuck = mm.diagnose(replace(post, n_clusters=np.repeat([[2], [2], [3], [2]], 5000, axis=1)))
    assert "stuck" in stuck.verdict
    assert not stuck.converged
    assert_allclose(mm.to_arviz(post).posterior["entropy"], post.entropy)


@pytest.mark.parametrize(
    "options",
    [
        {"draws": 0},
        {"tune": -1},
        {"chains": 1.5},
        {"moves": "hmc"},
        {"n_jobs": 0},
        {"draws": 10**9},
    ],
)
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        mm.sample(FAITHFUL, MODEL, **options)


def test_chains_that_never_left_a_shared_start_do_not_pass():
    model = mm.Mixture(MODEL, mm.CRP(1e-9))
    post = mm.sample(FAITHFUL, model, draws=50, tune=0, start=[0] * 272, moves="gibbs", seed=0)
    assert (post.n_clusters == 1).all()
    assert not mm.diagnose(post).converged
    with pytest.raises(ValueError, match="no draws"):
        mm.plots.trace(post.best_visited)
