"""A random table in a random dialect gives the same numbers or a refusal, never other numbers."""

import csv
import io

import numpy as np
import pytest

# Delimiter, decimal mark and the marks that group thousands. Where commas or spaces part the cells,
# a lone 1.250 is taken for a decimal, so no dialect here writes it for anything else.
DIALECTS = [
    (",", ".", ["", ","]),
    (" ", ".", [""]),
    *((each, ".", ["", ",", "'"]) for each in ";\t|"),
    *((each, ",", ["", ".", "\N{NO-BREAK SPACE}"]) for each in ";\t|"),
]


def random_table(rng):
    n_rows, n_columns = int(rng.choice([3, 8, 30])), int(rng.integers(1, 5))
    decimals = rng.choice([0, 0, 1, 2, 3, 3, 5], n_columns)
    centres = 10 ** rng.uniform(0, 6, n_columns) * rng.choice([0, 1, 1, -1], n_columns)
    values = centres + (abs(centres) / 3 + 5) * rng.normal(size=(n_rows, n_columns))
    values = np.column_stack([x.round(k) for x, k in zip(values.T, decimals, strict=True)])
    values[2:-1][rng.random((n_rows - 3, n_columns)) < 0.1] = np.nan
    return values, decimals


def written(values, decimals, rng):
    delimiter, mark, groupings = DIALECTS[rng.integers(len(DIALECTS))]
    is_spaced, n_columns = delimiter == " ", values.shape[1]
    signs = str.maketrans({".": mark, ",": rng.choice(groupings)})
    absent = rng.choice(["NA", "NaN", "#N/A", "?"] + [""] * 3 * (not is_spaced))
    units = rng.choice(["", "", "", "" if is_spaced else " kg", "€"], n_columns)
    drops_zeros = rng.random() < 0.5

    def cell(value, j):
        text = f"{value:,.{decimals[j]}f}"
        text = text.rstrip("0").rstrip(".") if drops_zeros and decimals[j] else text
        return absent if np.isnan(value) else text.translate(signs) + units[j]

    has_names, has_text = rng.random() < 0.8 or n_columns == 1, rng.random() < 0.5
    rows = [[f"v{j}" for j in range(n_columns)] + ["site"] * has_text] * has_names
    sites = rng.choice(["Åre", "a, b", "c;d", 'the "e"', "Route 66"], len(values))
    for row, site in zip(values, sites, strict=True):
        rows.append([cell(x, j) for j, x in enumerate(row)] + [site] * has_text)
    if has_text and rng.random() < 0.3:
        rows.append([cell(x, j) for j, x in enumerate(np.nansum(values, axis=0))] + ["Total"])
    if has_names and rng.random() < 0.3:
        rows = [["A survey of the lakes"], [], *rows]
    text, quoting = io.StringIO(), rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL], p=[0.8, 0.2])
    ending = rng.choice(["\n", "\r\n"])
    csv.writer(text, delimiter=delimiter, quoting=int(quoting), lineterminator=ending).writerows(
        rows
    )
    return text.getvalue(), {"delimiter": delimiter, "decimal": mark}


@pytest.mark.parametrize(
    "seeds", [range(300), pytest.param(range(300, 1500), marks=pytest.mark.slow)]
)
def test_the_same_numbers_or_a_refusal(read, seeds):
    refused = 0
    for seed in seeds:
        rng = np.random.default_rng(seed)
        values, decimals = random_table(rng)
        text, options = written(values, decimals, rng)
        try:
            frame = read(text.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"])))
        except ValueError as error:
            message, frame = str(error), None
        if frame is None:
            assert "line" in message, text
            assert "--" in message, text
            refused += 1
            if "may be names or data" in message:
                options["header"] = 0
            frame = read(text, **options)
        np.testing.assert_array_equal(frame.select_dtypes("number"), values, err_msg=text)
    assert refused < len(seeds) / 5
