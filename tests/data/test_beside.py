import numpy as np
import pandas as pd
import pytest

import mapmix as mm
from mapmix.data.beside import check_order, source_columns

QUICK = {"draws": 20, "chains": 2, "n_jobs": 1, "seed": 0, "progress": False}


@pytest.fixture
def frame():
    side = np.arange(40) % 2
    values = np.random.default_rng(0).normal(size=(40, 2)) + 8 * side[:, None]
    return pd.DataFrame(values, columns=["a", "b"]).assign(side=side)


@pytest.mark.parametrize("method", [mm.cluster, mm.sample, mm.find_map])
@pytest.mark.parametrize("argument", ["known", "together"])
def test_a_series_in_another_order_is_refused(frame, method, argument):
    with pytest.raises(ValueError, match=f"{argument} has the index of X in another order"):
        method(frame[["a", "b"]], **{argument: frame.side[::-1]})


def test_an_unrelated_index_goes_by_position(frame):
    check_order(frame.set_axis(frame.index + 5), known=frame.side)


@pytest.mark.parametrize("kinds", [None, "measurement", {"a": "measurement"}])
@pytest.mark.parametrize("argument", ["known", "counts"])
def test_a_column_with_a_role_is_not_clustered_on(frame, kinds, argument):
    frame = frame.assign(side=frame.side + 1)
    result = mm.cluster(frame, kinds=kinds, **{argument: frame.side}, **QUICK)
    assert result.data.columns == ("a", "b")
    assert np.array_equal(result.predict(frame[["a", "b"]]), result.labels)


def test_a_source_has_the_name_and_the_values(frame):
    some = frame.index < 6
    text = frame.assign(side=frame.side.map({0: "u", 1: "v"}).astype("string"))
    for X, known in [(frame, frame.side.where(some, -1)), (text, text.side.where(some))]:
        assert source_columns(X, known=known) == {2: "known"}
    for known in (frame.side.to_numpy(), frame.side.rename("other"), frame.a > 4, None):
        assert source_columns(frame, known=known) == {}


@pytest.mark.parametrize("method", [mm.cluster, mm.sample, mm.find_map])
def test_a_named_family_does_not_model_the_ids(frame, method):
    with pytest.raises(ValueError, match="column 'side' is given as together"):
        method(frame, mm.Regression("a"), together=frame.side)
