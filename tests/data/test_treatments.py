import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats
from sklearn.metrics import adjusted_rand_score

import mapmix as mm
from mapmix.data.intervals import half_widths, tally, triangular
from mapmix.data.prepared import prepare_table
from mapmix.data.reading import as_table
from mapmix.data.subjects import find_subjects, identifiers_in
from mapmix.data.treatments.choosing import choose_treatments, read_columns

N = 600
DRAWS = {
    "measurement": lambda rng: rng.normal(50, 8, N),
    "amount": lambda rng: rng.lognormal(2, 1, N),
    "count": lambda rng: rng.negative_binomial(2, 0.1, N),
    "pile": lambda rng: rng.lognormal(5, 1, N) * (rng.random(N) < 0.6),
    "proportion": lambda rng: rng.beta(0.5, 0.5, N),
    "ordinal": lambda rng: rng.binomial(4, 0.7, N) + 1,
    "yes/no": lambda rng: rng.random(N) < 0.3,
    "category": lambda rng: rng.choice(["north", "south", "east"], N),
}
SCALED = {
    **{kind: DRAWS[kind] for kind in list(DRAWS)[:6]},
    "whole inches": lambda rng: rng.normal(67, 3, N).round(),
    "two limits": lambda rng: np.clip(rng.normal(50, 40, N), 0, 100),
    "counts and zeros": lambda rng: rng.poisson(20, N) * (rng.random(N) < 0.5),
}


def chosen(X, kinds=None):
    return choose_treatments(read_columns(X, kinds))


def mixed(seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame({kind: draw(rng) for kind, draw in DRAWS.items()})


def prepared(X, kinds=None):
    return prepare_table(X, treatments=chosen(X, kinds))


@pytest.mark.parametrize("seed", range(3))
def test_each_kind_is_told_by_its_values(seed):
    frame = mixed(seed)
    assert chosen(frame).kinds == {kind: kind for kind in DRAWS}
    assert chosen(pl.from_pandas(frame)).kinds == chosen(frame).kinds


@pytest.mark.parametrize("seed", range(5))
def test_unequal_gaussian_groups_are_skewed_but_stay_measurements(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(rng.choice([10, 20, 45], N, p=[0.7, 0.2, 0.1]), 2)
    assert stats.skew(x) > 1
    assert chosen(x).are_plain


def test_what_says_nothing_about_a_row_is_not_clustered():
    frame = mixed()[["measurement"]].assign(
        customer_id=np.random.default_rng(0).permutation(10 * N)[:N],
        comment=[f"said {i}" for i in range(N)],
        seen=pd.date_range("2020-01-01", periods=N),
        day=["2020-01-01", "2020-01-02"] * (N // 2),
        site="north",
        double=lambda own: 2 * own["measurement"],
    )
    reasons = ["identifier", "free text", "date", "date", "constant", "dependent"]
    assert list(chosen(frame).kinds.values())[1:] == reasons
    assert prepared(frame).match(frame[["measurement"]]).values.shape == (N, 1)


def test_codes_are_a_category_if_their_order_means_nothing():
    rng = np.random.default_rng(0)
    codes = rng.integers(5, size=N)
    for means, kind in ([0, 1, 2, 3, 4], "ordinal"), ([0, 4, 1, 3, 0], "category"):
        X = np.column_stack([codes, rng.normal(np.take(means, codes))])
        assert chosen(X).kinds["x0"] == kind


@pytest.mark.parametrize("spread", [0.4, 0.7, 1.0])
def test_two_humps_of_a_few_whole_numbers_keep_their_dip(spread):
    rng = np.random.default_rng(0)
    x = rng.normal(rng.choice([2, 7], N), spread).round().clip(0, 10)
    assert chosen(x).kinds == {"x0": "measurement"}


@pytest.mark.parametrize(
    "counts", [[2, 1, 2, 3, 4, 28, 5, 12, 25, 6, 12], [40, 8, 2, 8, 40], [5, 30, 3, 30, 5]]
)
def test_heaps_at_favourite_ratings_are_no_humps(counts):
    x = np.repeat(np.arange(len(counts)), 20 * np.array(counts))
    assert chosen(x).kinds == {"x0": "ordinal"}


def test_a_few_prices_are_no_postcodes():
    rng = np.random.default_rng(0)
    prices, places = [1299, 1499, 1799, 7999, 8499], [2134, 2761, 3058, 6011, 7243]
    frame = pd.DataFrame({"price": rng.choice(prices, N), "area": rng.choice(places, N)})
    assert chosen(frame).unused == {1: "identifier"}


def test_an_ordered_categorical_is_a_rating_in_its_own_order():
    words = pd.Categorical(["low", "high", "mid"] * 9, ["low", "mid", "high"], ordered=True)
    table = prepared(pd.DataFrame({"risk": words, "x": np.arange(27) ** 0.5}))
    new = table.match(pd.DataFrame({"risk": ["low", "mid", "high"], "x": 1.0}))
    np.testing.assert_allclose(table.working(new.values)[:, 0], stats.norm.ppf([1 / 6, 0.5, 5 / 6]))
    np.testing.assert_array_equal(table.match(new).values, new.values)


@pytest.mark.parametrize("drop_first", [False, True])
def test_dummies_count_as_their_category(drop_first):
    rng = np.random.default_rng(0)
    words = pd.DataFrame({name: rng.choice(list("abcd"), N) for name in ("eyes", "hair")})
    dummies = pd.get_dummies(words, drop_first=drop_first).assign(smokes=rng.random(N) < 0.2)
    table = prepared(dummies)
    assert table.columns == ("eyes", "hair", "smokes")
    for j, name in enumerate(words):
        assert len(set(zip(words[name], table.values[:, j], strict=True))) == 4
        assert len(np.unique(table.values[:, j])) == 4
    for form in dummies.iloc[:, ::-1], dummies.to_numpy(float), table.given, table.match(dummies):
        np.testing.assert_array_equal(table.match(form).values, table.values)


def test_unnamed_dummies_are_found_in_any_order():
    rng = np.random.default_rng(1)
    X = np.hstack([np.eye(k)[rng.integers(k, size=N)] for k in (3, 4, 5)])
    assert sorted(map(len, prepared(rng.permutation(X, axis=1)).levels)) == [3, 4, 5]


@pytest.mark.parametrize("name", SCALED)
def test_working_values_lead_back_to_the_recorded_ones(name):
    table = prepared(SCALED[name](np.random.default_rng(0)))
    back = table.treatments.recorded(table.working(table.observed))
    np.testing.assert_allclose(back, table.observed, rtol=1e-7, atol=1e-12)
    assert np.isnan(table.working(np.array([[np.nan]]))).all()
    assert np.isfinite(table.working(np.array([[-1e9], [1e9]]))).all()


@pytest.mark.parametrize("name", ["amount", "proportion", "pile", "two limits"])
def test_the_weight_of_an_untied_value_is_its_jacobian(name):
    x = SCALED[name](np.random.default_rng(0))
    scale, x = chosen(x).modelled[0].scale, x[(x > 1e-3) & (x < 0.999 * x.max())]
    slopes = (scale.working(x * (1 + 1e-7), 0.5)[0] - scale.working(x, 0.5)[0]) / (1e-7 * x)
    np.testing.assert_allclose(scale.working(x, 0.5)[1], np.log(slopes), atol=1e-3)


@pytest.mark.parametrize("name", ["ordinal", "pile", "two limits"])
def test_the_weights_of_a_tied_value_give_the_probability_of_its_range(name):
    x, density = SCALED[name](np.random.default_rng(0)), stats.norm(0.3, 0.7)
    z, weights = (
        chosen(x).modelled[0].scale.working(np.full(4000, x.min()), np.arange(0.5, 4000) / 4000)
    )
    exact = density.cdf(stats.norm.ppf(np.mean(x == x.min())))
    assert np.mean(density.pdf(z) * np.exp(weights)) == pytest.approx(exact, rel=1e-3)


def test_the_intervals_of_a_grid_share_out_all_the_probability():
    values, counts = tally(np.random.default_rng(0).normal(0, 4, 20_000).round())
    np.testing.assert_allclose(half_widths(values, counts)[np.abs(values) < 10], 1, rtol=0.01)
    u = triangular(np.arange(0.5, 1e4) / 1e4)
    np.testing.assert_allclose(u, stats.triang(0.5, -1, 2).ppf(np.arange(0.5, 1e4) / 1e4))
    assert stats.norm(0.2, 0.1).pdf(values[:, None] + u).mean(axis=1).sum() == pytest.approx(
        1, 1e-4
    )


@pytest.mark.parametrize("name", ["ordinal", "pile", "two limits", "counts and zeros"])
def test_one_population_becomes_one_gaussian(name):
    z = prepared(SCALED[name](np.random.default_rng(0))).values[:, 0]
    assert stats.kstest(z, "norm").pvalue > 0.05


def test_the_order_of_the_rows_plays_no_part():
    frame, order = mixed(), np.random.default_rng(1).permutation(N)
    np.testing.assert_array_equal(prepared(frame.iloc[order]).values, prepared(frame).values[order])


def test_copies_stay_equal_and_are_not_taken_for_ties():
    frame = mixed().iloc[:150]
    table = prepared(pd.concat([frame] * 30))
    assert table.treatments.kinds == chosen(frame).kinds
    assert len(np.unique(table.values, axis=0)) == 150


@pytest.mark.parametrize("kind", [*DRAWS, "ignore"])
def test_any_kind_can_be_asked_for(kind):
    frame = mixed().assign(own=np.resize([0, 1] if kind == "yes/no" else [0, 1, 2, 5, 9], N))
    assert chosen(frame, {"own": kind}).kinds["own"] == kind
    assert np.isfinite(prepared(frame, {"own": kind}).values).all()


@pytest.mark.parametrize(
    ("kinds", "message"),
    [
        ({"count": "number"}, "'number' is not a kind of column; choose from measurement"),
        ({"size": "count"}, "no column named 'size'"),
        ({"category": "measurement"}, "row 0, column 'category' holds .*not a number"),
        ({"count": "yes/no"}, "is not yes/no"),
        ({"pile": "proportion"}, "column 'pile' holds .*at most 1"),
        ({"change": "amount"}, "column 'change' holds .*cannot be negative"),
        ("ignore", "no column is left"),
        (["count"], "kinds must be a dict"),
    ],
)
def test_a_kind_that_cannot_be_is_refused(kinds, message):
    with pytest.raises(ValueError, match=message):
        mm.cluster(mixed().assign(change=np.linspace(1, -1, N)), kinds=kinds)


def test_a_stray_word_among_numbers_is_pointed_out():
    with pytest.raises(ValueError, match=r"row 3, column 'x' holds 'n/a'.*another kind"):
        mm.cluster(pd.DataFrame({"x": [1.5, 2.5, 0.5, "n/a", 1.0]}))


def people(rng, n_rows=300):
    older, title = rng.random(n_rows) < 0.5, rng.choice(["Mr", "Mrs", "Ms"], n_rows)
    frame = pd.DataFrame({"age": rng.normal(30 + 35 * older, 4), "height": rng.normal(size=n_rows)})
    return frame.assign(sex=np.where(title == "Mr", "m", "f"), title=title), older


@pytest.mark.parametrize("seed", range(2))
def test_a_category_that_another_implies_does_not_divide_the_groups(seed):
    frame, older = people(np.random.default_rng(seed))
    result = mm.cluster(frame, draws=60, seed=0, progress=False)
    assert (result.kinds["sex"], result.kinds["title"]) == ("dependent", "category")
    assert adjusted_rand_score(older, result.labels) == 1
    assert result.predict(frame).tolist() == result.labels.tolist()


def test_categories_stay_if_they_agree_by_chance_or_their_agreement_is_all_there_is():
    frame, _ = people(np.random.default_rng(0))

    def kinds(table):
        return set(choose_treatments(read_columns(table)).kinds.values())

    assert "dependent" not in kinds(frame[["sex", "title"]])
    assert "dependent" not in kinds(frame.head(10))
    assert "dependent" not in kinds(frame.assign(title=frame.title.where(frame.index > 200)))
    assert "dependent" not in kinds(frame.assign(sex=frame.sex.where(frame.index > 40, "f")))


@pytest.mark.parametrize("form", [pd.DataFrame, pd.get_dummies])
def test_all_that_follows_from_a_city_leaves_the_groups_alone(form):
    rng = np.random.default_rng(0)
    places = {"city": list("abcdefgh"), "country": list("AABBCCDD"), "coast": list("EEEEWWWW")}
    places |= {"north": rng.normal(45, 5, 8), "east": rng.normal(5, 5, 8)}
    frame = pd.DataFrame(places).sample(300, replace=True, random_state=0)
    older = rng.random(300) < 0.5
    frame = form(frame.assign(age=rng.normal(30 + 35 * older, 4)))
    result = mm.cluster(frame, draws=60, seed=0, progress=False)
    assert sorted(result.data.columns) == ["age", "city"]
    assert adjusted_rand_score(older, result.predict(frame)) == 1
    assert result.kinds.keys() == set(frame)


def test_a_few_gaps_and_slips_do_not_hide_that_a_category_is_implied():
    frame, older = people(np.random.default_rng(0))
    frame.loc[:20, "title"], frame.loc[50:53, "sex"] = None, "f"
    result = mm.cluster(frame, draws=60, seed=0, progress=False)
    assert result.kinds["sex"] == "dependent"
    assert adjusted_rand_score(older, result.labels) == 1


BANDS = {
    "words": lambda x: pd.cut(x, [0, 35, 45, 60, 200]).astype(str),
    "ordered": lambda x: pd.cut(x, [0, 35, 45, 60, 200]),
    "codes": lambda x: np.digitize(x, [35, 45, 60]),
    "flag": lambda x: x > 60,
}


@pytest.mark.parametrize("digits", [1, 8])
@pytest.mark.parametrize("name", BANDS)
def test_bands_cut_from_a_number_do_not_divide_one_population(name, digits):
    rng = np.random.default_rng(0)
    age = rng.normal(48, 10, 300)
    frame = pd.DataFrame({"band": BANDS[name](age), "age": age.round(digits)})
    frame = frame.assign(age=frame.age.mask(frame.index < 9), height=rng.normal(size=300))
    result = mm.cluster(frame, draws=60, seed=0, progress=False)
    assert (result.kinds["band"], result.n_clusters) == ("dependent", 1)
    assert not result.predict(frame).any()


def test_a_flag_for_a_pile_and_a_name_for_a_price_say_nothing_new():
    frame = mixed()[["measurement", "pile", "category"]].assign(
        bought=lambda own: own["pile"] > 0,
        fee=lambda own: own["category"].map({"north": 9.5, "south": 19.5, "east": 39.5}),
    )
    assert chosen(frame).names == ("measurement", "pile", "category")


@pytest.mark.parametrize("seed", range(5))
def test_a_category_stays_if_a_clear_gap_parts_its_levels(seed):
    frame, older = people(np.random.default_rng(seed))
    assert chosen(frame.assign(retired=older)).kinds["retired"] == "yes/no"


def test_a_rare_level_that_lies_in_a_pile_is_no_band():
    frame = mixed()[["pile"]].assign(rare=lambda own: (own["pile"] == 0) & (own.index < 20))
    assert chosen(frame).kinds["rare"] == "yes/no"


def test_an_implied_column_stays_if_it_is_named():
    frame = people(np.random.default_rng(0))[0].assign(tall=lambda own: own.height > 0)
    kinds = {"sex": "yes/no", "tall": "yes/no"}
    assert chosen(frame).screen.dependent == (2, 4)
    assert chosen(frame, kinds).screen.dependent == ()


def test_a_few_codes_that_include_a_word_are_a_category():
    frame = mixed()[["measurement"]].assign(children=np.resize(["0", "1", "2", "3+"], N))
    assert chosen(frame).modelled[1].levels == ("0", "1", "2", "3+")


def test_times_and_serial_numbers_are_known_by_name_and_size():
    steps = np.random.default_rng(0).integers(1, 90, N)
    frame = pd.DataFrame({"time": steps, "InvoiceNo": steps.cumsum(), "OrderDate": 45_000 + steps})
    frame = frame.assign(created_at=1.7e9 + steps.cumsum(), ts=1.7e12 + steps, sales=1.7e9 + steps)
    assert chosen(frame).unused == {1: "identifier", 2: "date", 3: "date", 4: "date"}


def test_codes_for_no_answer_make_no_groups(tmp_path):
    rng = np.random.default_rng(0)
    keen = rng.random(300) < 0.5
    answers = np.digitize(
        rng.normal(2.5 * keen[:, None] - 1.25, 1, (300, 6)), [-1.5, -0.5, 0.5, 1.5]
    )
    frame = pd.DataFrame(answers + 1.0, columns=list("abcdef")).assign(g=rng.integers(1, 3, 300))
    skipped = rng.random(frame.shape) < 0.03
    skipped[:, 1] = frame.index == 0  # Once is enough, since another column has the same code.
    coded = frame.mask(skipped, np.tile([99, 99, 9, -9, 98, 999, 9], (300, 1)))
    result, expected = (
        mm.cluster(each, draws=60, seed=0, progress=False) for each in (coded, frame.mask(skipped))
    )
    assert result.kinds == expected.kinds
    assert adjusted_rand_score(keen, result.labels) > 0.9
    assert any("a (99), b (99), c (9), d (-9)" in note for note in result.notes)
    mm.save(result, tmp_path / "fit")
    for fit in result, mm.load(tmp_path / "fit"):
        np.testing.assert_allclose(fit.predict_proba(coded), expected.probabilities)
    assert not chosen(coded, "measurement").have_codes
    assert not chosen(as_table(coded)).have_codes  # as after --missing blank


@pytest.mark.parametrize(
    ("values", "extra", "codes"),
    [
        (range(80, 180), [-999, -999], (-999,)),
        (range(18, 90), [-9, -9, 999], (-9, 999)),
        (range(80, 180), [999], ()),  # an outlier
        (range(18, 90), [99, 99], ()),
        (range(8), [9, 9], ()),
        (range(-5, 6), [-9, -9], ()),
        ([9, 19, 29], [99] * 9, ()),
        ([1, 2, 3], [99] * 100, ()),
        (range(1, 6), [96, 97, 98, 99, 99, 100], ()),
    ],
)
def test_nines_are_codes_only_if_nothing_leads_up_to_them(values, extra, codes):
    assert chosen(np.append(np.resize(values, 100), extra)).modelled[0].codes == codes


def visits(n_each=6):
    rng = np.random.default_rng(0)
    older = rng.random(50) < 0.5
    patients = {"patient_id": range(50), "age": rng.normal(35 + 35 * older, 5), "older": older}
    frame = pd.DataFrame(patients).assign(height=rng.normal(170, 9, 50).round())
    frame = frame.loc[rng.permutation(frame.index.repeat(n_each))].reset_index(drop=True)
    return frame.drop(columns="older").assign(pulse=rng.normal(70, 8, len(frame))), frame.older


def test_numbers_repeated_on_every_visit_do_not_make_a_group_of_each_patient():
    frame, older = visits()
    result = mm.cluster(frame, draws=60, seed=0, progress=False)
    assert adjusted_rand_score(older, result.labels) == 1
    assert any("kept together as one subject" in note for note in result.notes)


def test_rows_are_left_single_unless_an_identifier_repeats_a_number():
    def found(frame, kinds=None):
        table = prepared(frame, kinds)
        return find_subjects(identifiers_in(frame, table), lambda: table)

    frame = visits()[0]
    assert found(frame.assign(patient_id="P" + frame.patient_id.astype(str))).repeated == "age"
    assert not found(frame, {"patient_id": "ignore"})
    assert not found(frame.rename(columns={"patient_id": "zip"}))
    assert not found(frame[["patient_id", "pulse"]])
    assert not found(frame.drop(columns="pulse"))
    assert not found(visits(2)[0])


def test_a_subset_of_a_long_table_keeps_its_rows_single():
    frame = visits(22)[0]
    result = mm.cluster(frame, subset=1000, draws=10, tune=5, chains=2, seed=0, progress=False)
    assert len(result.labels) == len(frame)


@pytest.mark.parametrize("form", ["%Y/%m/%d", "%d-%m-%Y", "%d-%b-%y", "%d%b%Y", "%B %d, %Y"])
def test_dates_in_text_and_lists_are_not_clustered(form):
    days = np.resize(pd.date_range("2020-01-01", periods=40).strftime(form), N)
    frame = mixed()[["measurement"]].assign(day=days, tags=[["new", "sale"]] * N)
    assert chosen(frame).unused == {1: "date", 2: "free text"}
