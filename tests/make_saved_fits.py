"""Write the files in tests/saved_fits: python tests/make_saved_fits.py

They stand for files that users have saved. Once a format is released, its files are never remade.
predictions.json holds what each result said about new rows when it was saved.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import mapmix as mm
from mapmix.data.chunks import Chunks
from mapmix.storage.description import Describer
from mapmix.storage.netcdf import FORMAT_VERSION

FOLDER = Path(__file__).parent / "saved_fits"
ROWS = pd.DataFrame({"höhe/m": [0.1, -0.4, 0.6, -0.9, 0.3, 1.1, -0.2, 10.2, 9.5, 10.9, 9.9, 10.5]})
PLAIN = "plain_"  # starts the names of summaries and models
REALS = ["a", "b", "c"]


def mixed_table(seed):
    """Two groups, in three measurements, a count, a word and a numbered category."""
    rng, second = np.random.default_rng(seed), np.arange(40) >= 24
    frame = pd.DataFrame(rng.normal(size=(40, 3)) + 5 * second[:, None], columns=REALS)
    frame["visits"] = rng.poisson(np.where(second, 9, 1))
    frame["channel"] = np.where(second, "shop", rng.choice(["app", "web"], 40))
    frame["rooms"] = np.where(second, 5, rng.choice([1, 3], 40))
    return frame


def untidy(frame):
    """The measurements, with a constant column, a total, missing cells and an empty row."""
    frame = frame[REALS].assign(total=frame.a + frame.b, site=7.0)
    frame.iloc[3, 2] = frame.iloc[30, 2] = frame.iloc[11] = np.nan
    return frame


def inputs(name, seed=0):
    """The table of the result of that name; with another seed, new rows like it."""
    frame = mixed_table(seed)
    if name in ("product", "categories"):
        return frame if name == "product" else frame[["channel", "rooms"]]
    if name in ("bayesian_estimator", "em_estimator", "untidy_clustering"):
        return untidy(frame)
    if name in ("missing_cells", "sampled_blocks"):
        return untidy(frame)[REALS].drop(index=11)
    if name in ("groups", "em_groups", "weighted", "em_noise", "guided", "regression"):
        return frame[REALS]
    if name == "dummies":
        return frame[["a", "b", "channel"]]
    if name.startswith("many_rows"):
        rng, n_rows = np.random.default_rng(seed), 40 if seed else 3000
        rare = np.arange(n_rows) % 125 == 0
        return pd.DataFrame(rng.normal(size=(n_rows, 2)) + 9 * rare[:, None], columns=["a", "b"])
    if name == "treated":
        return frame.assign(spend=np.exp(frame.a), debt=frame.b.clip(lower=0) ** 2).drop(
            columns="a"
        )
    if name == "wide":
        noise = np.random.default_rng(seed).normal(size=(20, 60))
        return pd.DataFrame(noise + 4 * (np.arange(20) >= 12)[:, None]).add_prefix("gene")
    return ROWS + seed / 2


def results():
    model = mm.Mixture(mm.NormalInverseWishart(mu0=5, kappa0=0.01, nu0=5, sigma0=0.5))
    run = {"draws": 20, "tune": 10, "chains": 2}
    product = mm.Product(
        {
            tuple(REALS): mm.NormalInverseWishart(),
            "visits": mm.PoissonGamma(),
            ("channel", "rooms"): mm.CategoricalDirichlet(),
        }
    )
    bayesian = mm.BayesianClustering(random_state=1, **run)
    run["seed"] = 1
    return {
        "posterior": mm.sample(ROWS, model, **run),
        "map": mm.find_map(ROWS, model, seed=1),
        "certificate": mm.certify_map(ROWS, model, seed=1),
        "clustering": mm.cluster(ROWS, model, **run),
        "em": mm.BlockGaussianMixture(2).fit(ROWS).result_,
        "bayesian_estimator": bayesian.fit(inputs("bayesian_estimator")),
        "em_estimator": mm.BlockGaussianMixture(2).fit(inputs("em_estimator")),
        "untidy_clustering": mm.cluster(inputs("untidy_clustering"), **run),
        "product": mm.cluster(inputs("product"), product, **run),
        "categories": mm.cluster(inputs("categories"), mm.CategoricalDirichlet(), **run),
        "missing_cells": mm.sample(inputs("missing_cells"), **run),
        "sampled_blocks": mm.sample(inputs("sampled_blocks"), mm.BlockDiagonalNIW(), **run),
    }


def results_since_format_two():
    run, X = {"draws": 20, "tune": 10, "chains": 2, "seed": 1}, inputs("groups")
    known = np.where(X.index % 8 == 0, np.where(X.index < 24, "low", "high"), None)
    return {
        "groups": mm.find_groups(mm.sample(X, **run)),
        "em_groups": mm.find_groups(mm.fit_block_mixture(X, n_components=2)),
        "treated": mm.cluster(inputs("treated"), **run),
        "wide": mm.cluster(inputs("wide"), **run),
        "weighted": mm.cluster(X, weights=np.linspace(1, 3, len(X)), **run),
        "em_noise": mm.fit_block_mixture(X, n_components=2, noise=True),
        "guided": mm.cluster(X, known=known, together=X.index // 2, **run),
        "regression": mm.cluster(X, mm.Regression(response="c"), **run),
        "evidence": mm.log_evidence(ROWS, mm.Normal(5, 25, 0.5), particles=50, seed=1),
        "given": mm.BlockGaussianMixture.from_parameters([0.6, 0.4], [[0], [10]], [[1]], [*ROWS]),
        "dummies": mm.cluster(inputs("dummies"), mm.Regression(response="b"), **run),
        "many_rows": mm.cluster(inputs("many_rows"), subset=1000, **run | {"draws": 5}),
        "many_rows_em": mm.fit_block_mixture(Chunks.of(inputs("many_rows_em")), n_components=2),
    }


def summaries_and_models():
    """What can be saved though it says nothing of new rows."""
    result = mm.cluster(ROWS, draws=20, tune=10, chains=2, seed=1)
    stated = mm.Normal(5, 25, 0.5)
    families = {"a": mm.BernoulliBeta(), "b": mm.ExponentialGamma(), "c": mm.DiagonalNormal()}
    made = {
        "clusters": mm.cluster_summary(result),
        "comparison": mm.compare_estimates(result),
        "credible_ball": mm.credible_ball(result, result),
        "density": mm.predictive_density(result, ROWS),
        "diagnosis": mm.diagnose(result),
        "em_model": mm.fit_block_mixture(ROWS, 2).model,
        "exact": mm.exact_posterior(ROWS[5:9], mm.Mixture(stated, mm.FiniteDirichlet(2))),
        "family_check": mm.check_family(stated, ROWS),
        "interleaved": mm.separability(ROWS, np.arange(12) % 2, mm.Mixture(stated)),
        "model": mm.Mixture(mm.Product(families), mm.CRP(mm.Gamma(1, 1))),
        "other_model": mm.Mixture(mm.NormalInverseGamma(), mm.PitmanYor(1, 0.25)),
        "point_estimate": mm.point_estimate(result),
        "profile": result.profile(),
        "separability": result.separability,
        "simulation": mm.posterior_predictive(result, seed=1),
    }
    return {f"{PLAIN}{name}": each for name, each in made.items()}


def prediction(name, result):
    """Numbers that depend on the whole result, and on no random draw."""
    if name.startswith(PLAIN):
        (describer := Describer()).describe(result)
        return np.array([np.nansum(each) for each in describer.arrays.values()], float)
    new = inputs(name, seed=1).dropna()
    if isinstance(result, mm.Evidence):
        return np.array([result.estimate, result.standard_error])
    if isinstance(result, mm.Groups):
        return result.predict_proba(new)
    if hasattr(result, "predict_proba"):
        return np.column_stack([result.predict_proba(new), result.score_samples(new)])
    if isinstance(result, mm.Posterior):
        return mm.predictive_density(result, new, level=None).log_density
    return np.array([result.model.log_joint(new, result.labels)])


if __name__ == "__main__":
    folder, made = FOLDER / f"version_{FORMAT_VERSION}", results() | results_since_format_two()
    made |= summaries_and_models()
    folder.mkdir(parents=True, exist_ok=True)
    for name, result in made.items():
        if not (folder / f"{name}.nc").exists():
            mm.save(result, folder / f"{name}.nc")
    said = {name: prediction(name, mm.load(folder / f"{name}.nc")).tolist() for name in made}
    (folder / "predictions.json").write_text(json.dumps(said) + "\n")
