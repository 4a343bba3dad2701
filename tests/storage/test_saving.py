"""Saved results come back whole, open in other tools, and fail clearly when they cannot."""

import dataclasses
import json
import pickle
import re
from pathlib import Path

import h5netcdf
import numpy as np
import pytest
import xarray as xr
from make_saved_fits import FOLDER, ROWS, prediction, results

import mapmix as mm
from mapmix.storage import netcdf, registry

NAMES = ("posterior", "map", "certificate", "clustering", "em")


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class OwnFamily(mm.Normal):
    pass


@pytest.fixture(scope="module")
def made():
    return results()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.nc"


def assert_same(loaded, original):
    assert isinstance(loaded, type(original.item() if type(original) is np.float64 else original))
    if dataclasses.is_dataclass(original):
        for field in dataclasses.fields(original):
            assert_same(getattr(loaded, field.name), getattr(original, field.name))
    elif isinstance(original, tuple):
        for pair in zip(loaded, original, strict=True):
            assert_same(*pair)
    else:
        np.testing.assert_array_equal(loaded, original, strict=True)


@pytest.mark.parametrize("name", NAMES)
def test_every_field_comes_back(made, path, name):
    mm.save(made[name], path)
    assert_same(mm.load(path), made[name])


@pytest.mark.parametrize("name", NAMES)
def test_version_one_files_still_load(name):
    loaded = mm.load(FOLDER / "version_1" / f"{name}.nc")
    labels = loaded.best_visited.labels if name == "posterior" else loaded.labels
    assert labels.tolist() == [0] * 7 + [1] * 5
    if name in ("clustering", "em"):
        assert loaded.predict([[10.0], [0.0]]).tolist() == [1, 0]
    elif name == "posterior":
        assert mm.sample_more(loaded, 5, seed=0).n_clusters.shape == (2, 25)
    else:
        assert loaded.model.log_joint(ROWS, labels) == pytest.approx(loaded.log_joint)


@pytest.mark.parametrize(
    "file", sorted(FOLDER.glob("*/*.nc")), ids=lambda file: f"{file.parent.name}-{file.stem}"
)
def test_released_files_predict_as_they_did(file):
    said = json.loads(file.with_name("predictions.json").read_text())[file.stem]
    np.testing.assert_allclose(prediction(file.stem, mm.load(file)), said, rtol=1e-9, atol=1e-12)


def test_every_class_that_can_be_saved_is_in_some_file():
    files = FOLDER.glob("*/*.nc")
    said = "".join(netcdf.read_attributes(file)["description"] for file in files)
    names = (name for name in (*dir(mm), *registry._PARTS) if name[0].isupper())
    bases = {"Component", "ExponentialFamily"}
    saved = {x for x in names if not issubclass(registry.class_named(x), Warning)} - bases
    assert saved - set(re.findall(r'"class": ?"(\w+)"', said)) == set()


def test_reports_of_format_one_get_their_names_back():
    """Version 0.1.0 wrote these files, for the first 60 rows of Old Faithful."""
    diagnosis, comparison = (
        mm.load(FOLDER / f"{name}_1.nc") for name in ("diagnosis", "comparison")
    )
    assert diagnosis.table.loc["n_clusters", "mean"] >= 2
    assert 0.9 < diagnosis.table.loc["log_joint", "r_hat"] < 2
    assert comparison.table.log_joint["MAP"] == pytest.approx(
        comparison.model.log_joint(comparison.data, comparison)
    )
    assert comparison.verdict.startswith("The MAP is")


def test_a_loaded_posterior_goes_on_as_the_original_would(made, path):
    mm.save(made["posterior"], path)
    assert_same(*(mm.sample_more(p, 30, seed=2) for p in (mm.load(path), made["posterior"])))


@pytest.mark.parametrize("name", ["posterior", "clustering"])
def test_xarray_and_arviz_open_it(made, path, name):
    import arviz as az

    mm.save(made[name], path)
    post = getattr(made[name], "posterior", made[name])
    with xr.open_datatree(path, engine="h5netcdf") as tree:
        assert tree["posterior"]["log_joint"].dims == ("chain", "draw")
    np.testing.assert_array_equal(az.from_netcdf(path).posterior["log_joint"], post.log_joint)


def test_fitted_estimators(path):
    for estimator in (
        mm.BayesianClustering(mm.NormalInverseWishart(nu0=3), draws=20, random_state=0),
        mm.BlockGaussianMixture(range(1, 3), random_state=np.random.default_rng(0)),
    ):
        with pytest.raises(ValueError, match="not been fitted"):
            mm.save(estimator, path)
        mm.save(estimator.fit(ROWS), path)
        loaded = mm.load(path)
        assert loaded.feature_names_in_.tolist() == list(ROWS.columns)
        assert repr(loaded.set_params(random_state=0)) == repr(estimator.set_params(random_state=0))
        np.testing.assert_array_equal(loaded.predict_proba(ROWS), estimator.predict_proba(ROWS))


@pytest.mark.parametrize(
    "prior",
    [mm.CRP(mm.Gamma(2, 3)), mm.PitmanYor(), mm.FiniteDirichlet(3), mm.MFM(m_weights=[1, 2])],
)
def test_partition_priors(path, prior):
    mm.save(mm.Mixture(partition_prior=prior), path)
    assert mm.load(path) == mm.Mixture(partition_prior=prior)


def test_a_product_of_families(path):
    parts = {("a", "b"): mm.BlockDiagonalNIW(blocks=[["a"], ["b"]])}
    model = mm.Product(parts | {"c": mm.CategoricalDirichlet([1, 2], levels=["x", "y"])})
    mm.save(model, path)
    assert mm.load(path) == model


def test_a_users_family_must_be_passed_back_in(path):
    mm.save(mm.Mixture(OwnFamily(sigma0=2)), path)
    with pytest.raises(ValueError, match=r"families=\[OwnFamily\]"):
        mm.load(path)
    assert mm.load(path, families=[OwnFamily]).component == OwnFamily(sigma0=2)


@pytest.mark.parametrize(
    ("module", "name"), [("pathlib", "Path"), ("mapmix.data.table", "dataclass")]
)
def test_a_file_can_name_only_results(path, module, name):
    mm.save(mm.CRP(), path)
    description = json.dumps({"class": name, "module": module, "fields": {}})
    with h5netcdf.File(path, "a") as file:
        file.attrs.update(description=description, checksum=netcdf._checksum(description, {}))
    with pytest.raises(ValueError, match=r"not part of mapmix|not a result"):
        mm.load(path)


def test_damaged_foreign_and_newer_files(made, path):
    mm.save(made["map"], path)
    whole = path.read_bytes()
    altered = whole.replace(ROWS.to_numpy().tobytes(), (ROWS.to_numpy() + 1).tobytes())
    heap = whole.index(b"GCOL") + 16  # Zeros here would send HDF5 into an endless loop.
    looping = whole[:heap] + bytes(64) + whole[heap + 64 :]
    for content in (
        b"",
        whole[: len(whole) // 2],
        altered,
        altered[:-16],
        looping,
        pickle.dumps(made["map"]),
    ):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="damaged"):
            mm.load(path)
    path.write_bytes(whole)
    with h5netcdf.File(path, "a") as file:
        file.attrs["mapmix_format"] = netcdf.FORMAT_VERSION + 1
    with pytest.raises(ValueError, match="newer mapmix"):
        mm.load(path)
    xr.Dataset({"x": ("row", [1.0])}).to_netcdf(path, engine="h5netcdf")
    with pytest.raises(ValueError, match="not saved by mapmix"):
        mm.load(path)


def test_only_results_are_saved(path):
    for wrong in ("fit.nc", Path("fit.nc"), np.ones(3), [mm.CRP()]):
        with pytest.raises(ValueError, match="mapmix"):
            mm.save(wrong, path)
