"""The evidence against enumeration and closed forms, and its standard error against repeats."""

import numpy as np
import pytest
from families import CASES
from normal_priors import PRIORS, ROWS, components
from scipy import stats
from sklearn.datasets import load_iris

import mapmix as mm

slow = pytest.mark.slow
EIGHT = np.vstack([ROWS, [[3.0, -2.0], [2.2, 0.9]]])


def assert_matches_enumeration(X, model):
    found = mm.log_evidence(X, model, particles=300, seed=1, n_jobs=1)
    error = abs(found.estimate - mm.exact_posterior(X, model).log_evidence)
    assert error < min(0.1, 4.5 * found.standard_error + 1e-9)


@pytest.mark.parametrize("prior", PRIORS, ids=repr)
def test_every_partition_prior_matches_enumeration(prior):
    assert_matches_enumeration(EIGHT, mm.Mixture(components(2)["NIW"], prior))


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=() if name == "Normal" else slow) for name in CASES]
)
def test_every_family_matches_enumeration(name):
    assert_matches_enumeration(CASES[name].X, mm.Mixture(CASES[name].family))


@pytest.mark.parametrize("n_rows", [1, 2])
def test_one_or_two_rows_are_exact(n_rows):
    assert_matches_enumeration(ROWS[:n_rows], mm.Mixture(components(2)["NIW"], PRIORS[2]))


@pytest.mark.parametrize("prior", [mm.CRP(30.0), mm.PitmanYor(5, 0.7)], ids=repr)
def test_with_clusters_all_alike_the_partitions_sum_to_one(prior):
    """So many clusters open that the particles outgrow their slots along the way."""
    x = np.random.default_rng(1).normal(size=120)
    model = mm.Mixture(mm.Normal(0, 1e-12, 1), prior)
    found = mm.log_evidence(x, model, particles=3, seed=1, n_jobs=1)
    assert found.estimate == pytest.approx(stats.norm.logpdf(x).sum(), abs=1e-6)


def test_stages_of_several_rows_are_weighed_rightly_under_a_finite_mixture():
    """Its weight for opening a cluster depends on the number of rows, unlike those above."""
    x = np.random.default_rng(1).normal(size=120)
    model = mm.Mixture(mm.Normal(0, 1e-12, 1), mm.MFM(mean_m=10))
    found = mm.log_evidence(x, model, particles=20, seed=1, n_jobs=1)
    assert abs(found.estimate - stats.norm.logpdf(x).sum()) < 4.5 * found.standard_error < 0.05


def test_galaxies():
    """Two plain filters of 10,000 particles gave -221.3 and -221.6."""
    x = mm.datasets.load("galaxies") / 1000
    found = mm.log_evidence(x, mm.Normal(20, 25, 1), seed=1, n_jobs=1)
    assert found.estimate == pytest.approx(-221.45, abs=0.3)
    assert found.standard_error < 0.1


@slow
@pytest.mark.parametrize("name", ["faithful", "iris"])
def test_the_standard_error_matches_the_spread_of_repeats(name):
    X = load_iris().data if name == "iris" else mm.datasets.load(name).to_numpy()
    family = mm.NormalInverseWishart(X.mean(axis=0), 0.05, 4, X.var(axis=0) / 8)
    repeats = [mm.log_evidence(X, family, particles=60, seed=s, n_jobs=1) for s in range(12)]
    spread = np.std([each.estimate for each in repeats], ddof=1)
    stated = np.sqrt(np.mean([each.standard_error**2 for each in repeats]))
    assert 0.3 < spread / stated < 1.6


def test_a_seed_gives_one_result_whatever_the_threads_and_it_can_be_saved(tmp_path):
    one, two = (
        mm.log_evidence(EIGHT, components(2)["NIW"], particles=20, seed=1, n_jobs=n) for n in (1, 2)
    )
    mm.save(two, tmp_path / "evidence.nc")
    assert one.estimate == two.estimate == mm.load(tmp_path / "evidence.nc").estimate


def test_missing_cells_are_refused_and_an_empty_row_changes_nothing():
    family, options = components(2)["NIW"], {"particles": 20, "seed": 1, "n_jobs": 1}
    with pytest.raises(ValueError, match=r"row 6.*needs complete rows"):
        mm.log_evidence(np.vstack([ROWS, [1, np.nan]]), family)
    padded = mm.log_evidence(np.vstack([ROWS, [np.nan, np.nan]]), family, **options)
    assert padded.estimate == mm.log_evidence(ROWS, family, **options).estimate
