"""Known classes and rows that belong together: the draws and the MAP, against enumeration."""

import numpy as np
import pytest
from enumeration import largest_error
from families import CASES
from scipy.special import softmax

import mapmix as mm

KNOWN, IDS = [0, -1, 1, -1, 0, -1], [7, 3, 5, 3, 9, 5]
KINDS = {
    "known": {"known": KNOWN},
    "together": {"together": IDS},
    "both": {"known": [0, -1, -1, -1, 1, 1], "together": IDS},
}
QUIET = {"n_jobs": 1, "progress": False, "seed": 1}


def obeys(labels, known=None, together=None):
    shared = labels[..., :, None] == labels[..., None, :]
    known = np.array([-1] * labels.shape[-1] if known is None else known)
    together = np.array(range(len(known)) if together is None else together)
    apart = (known[:, None] != known) & (known[:, None] >= 0) & (known >= 0)
    return ~(shared & apart | ~shared & (together[:, None] == together)).any(axis=(-1, -2))


def log_joints(case, prior, known=None, together=None):
    """Of each partition of the rows. The prior counts each id once."""
    firsts = np.sort(np.unique(together or range(6), return_index=True)[1])
    return np.array(
        [
            prior.log_probability(labels[firsts]) + case.family.log_marginals(case.X, labels).sum()
            if obeys(labels, known, together)
            else -np.inf
            for labels in mm.all_partitions(6).astype(np.int64)
        ]
    )


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


PROBLEMS = [
    ("NIW", mm.CRP(1.5), "known"),
    ("NIW", mm.MFM(mean_m=3), "together"),
    slow("NIW", mm.PitmanYor(1.0, 0.3), "both"),
    slow("NIW", mm.FiniteDirichlet(2), "known"),
    slow("Regression", mm.CRP(1.5), "together"),
    slow("Product", mm.CRP(1.5), "together"),
]


@pytest.mark.parametrize(("name", "prior", "kind"), PROBLEMS)
@pytest.mark.parametrize("moves", ["gibbs", "split-merge"])
def test_the_sampler_reaches_the_enumerated_posterior(name, prior, kind, moves):
    case, given = CASES[name], KINDS[kind]
    if isinstance(prior, mm.FiniteDirichlet) and moves == "split-merge":
        prior = mm.FiniteDirichlet(4)  # with a cluster a class and no more, nothing could split
    model = mm.Mixture(case.family, prior)
    post = mm.sample(case.X, model, draws=30_000, chains=1, moves=moves, **given, **QUIET)
    expected = log_joints(case, prior, **given)
    assert obeys(post.labels, **given).all()
    assert largest_error(post.labels, softmax(expected)) < 1
    assert post.log_joint.max() == pytest.approx(expected.max())


@pytest.mark.parametrize(("name", "prior", "kind"), PROBLEMS[:4])
def test_the_search_finds_the_enumerated_map(name, prior, kind):
    case, given = CASES[name], KINDS[kind]
    model, expected = mm.Mixture(case.family, prior), log_joints(case, prior, **given)
    for start in (None, [0] * 6):
        found = mm.find_map(case.X, model, start, seed=1, effort=0.3, **given)
        assert found.log_joint == pytest.approx(expected.max())
        np.testing.assert_array_equal(found.labels, mm.all_partitions(6)[expected.argmax()])


@pytest.mark.parametrize("kind", ["known", "together", slow("both")])
@pytest.mark.parametrize("n_rows", [60, slow(3500)])
def test_constraints_hold_through_missing_cells_copies_and_further_draws(kind, n_rows):
    rng = np.random.default_rng(0)
    ids = rng.integers(n_rows // 3, size=n_rows)
    X = rng.normal(size=(n_rows, 2)) + 3 * (ids % 2)[:, None]
    X[n_rows // 2 :] = X[: n_rows // 2]
    X[rng.random(X.shape) < 0.05] = np.nan
    given = {"known": np.where(ids % 5 == 0, ids % 3, -1), "together": ids}
    given = {name: given[name] for name in KINDS[kind]}
    post = mm.sample_more(mm.sample(X, draws=12, tune=8, chains=1, **given, **QUIET), 4, **QUIET)
    best = mm.find_map(X, start=post, seed=1, effort=0.1)
    begun = mm.sample(X, draws=1, tune=0, chains=1, start=np.arange(n_rows) % 7, **given, **QUIET)
    for labels in (begun.labels[0, 0], *post.labels[0, ::5], post.best_visited.labels, best.labels):
        assert obeys(labels, **given)
    assert best.log_joint >= post.best_visited.log_joint > -np.inf


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"known": [0, 1]}, r"known must have one entry a row \(6\)"),
        ({"together": "subject"}, "together must have one entry a row"),
        ({"known": [-1, "a", -1, "b", -1, -1], "together": IDS}, "row 1 .* 'a' and 'b'"),
        ({"known": [0, 1, 2, 0, 1, 2]}, "3 classes are known, but the prior allows fewer"),
    ],
)
def test_what_cannot_hold_is_refused(given, message):
    model = mm.Mixture(CASES["NIW"].family, mm.FiniteDirichlet(2))
    for method in (mm.sample, mm.find_map, mm.cluster):
        with pytest.raises(ValueError, match=message):
            method(CASES["NIW"].X, model, **given)
