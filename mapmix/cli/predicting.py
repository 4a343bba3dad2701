"""mapmix predict."""

import json
import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mapmix.analysis.groups.result import groups_behind
from mapmix.analysis.regression import predict_response
from mapmix.arrays import Floats, Ints
from mapmix.cli.fitting import FIT, READING
from mapmix.cli.folder_input import opened_if_folder
from mapmix.cli.inputs import as_model_sees, cells_located_in, is_yes_or_no, open_sheet
from mapmix.cli.labels import class_names, labelled_rows, result_columns
from mapmix.cli.options import Source
from mapmix.cli.outputs import FOLDER, PREDICTION, Outputs
from mapmix.cli.summary import print_summary
from mapmix.clustering import Clustering
from mapmix.data.levels import Levels, is_text
from mapmix.data.prepared import PreparedTable
from mapmix.data.reading import UnseenLevelWarning, unseen_note
from mapmix.inference.em.result import BlockMixtureFit, labels_from
from mapmix.inference.results import result_of
from mapmix.many_rows.placing import Placer, placer_of
from mapmix.models.families.gaussian.regression import Regression
from mapmix.report.content import counted, listed
from mapmix.storage.netcdf import load, read_attributes
from mapmix.tables.columns import Column
from mapmix.tables.reading import Sheet
from mapmix.tables.selection import find_column, fold

_OTHER_SCALE = 20  # a ratio of sizes past which a column is taken to be in another unit


class Tally(NamedTuple):
    """What there is to say of some rows' predictions."""

    counts: Ints  # of rows with no cluster, and then with each
    strangers: int
    unseen: dict[str, pd.Series]  # by column, the count of each level that the fit never saw
    used: list[str]


def run_predict(fit: Path, source: Source, out: Path, overwrite: bool) -> None:
    fit = fit / FIT if fit.is_dir() else fit
    suffix = FOLDER if Path(source.data).is_dir() else ".csv"
    if suffix == FOLDER and out.suffix.lower() == ".csv":
        raise ValueError(
            f"a folder's predictions are Parquet; give --out {out.with_suffix(FOLDER)}"
        )
    out = out if out.suffix.lower() == suffix else out / f"predictions{suffix}"
    outputs = Outputs([out], PREDICTION, overwrite)
    outputs.check([fit, Path(source.data)])
    result = result_of(load(fit))
    if not isinstance(result, Clustering | BlockMixtureFit):
        raise ValueError(
            f"{fit} holds a {type(result).__name__}; predict needs a file saved by mapmix fit, "
            "or from Python's mm.cluster or an estimator"
        )
    attributes = read_attributes(fit)
    reading = json.loads(attributes.get(READING, '{"units": {}, "missing": []}'))
    source = replace(source, missing=[*source.missing, *reading["missing"]])
    placer = placer_of(result)
    predict = partial(_predictions, placer, reading["units"], attributes["mapmix_format"] == 1)
    # Warnings cannot be caught thread by thread, so each batch looks for unseen levels itself.
    quietly = warnings.catch_warnings(action="ignore", category=UnseenLevelWarning)
    with opened_if_folder(source) as folder, quietly:
        sheet = folder.sample if folder else open_sheet(source)
        with cells_located_in(sheet):
            results, tally = predict(sheet)
        if folder is None:
            tallies, remarks = [tally], outputs.write([labelled_rows(sheet, results)])
        else:
            with folder.locating_cells(), folder.labelled(tally.used, predict, out) as written:
                tallies, remarks = written[1], outputs.write([written[0]])
    (unplaced, *sizes), notes = np.sum([each.counts for each in tallies], axis=0), [*sheet.notes]
    notes += _unseen_levels(tallies)
    if strangers := sum(each.strangers for each in tallies):
        notes.append(f"Rows likelier to start a cluster of their own: {strangers:,}.")
    if unplaced:
        notes.append(f"Rows with no value to cluster on ({unplaced:,}) have no cluster.")
    facts = {"Columns used": listed(tally.used, 60), "Sizes": listed([f"{n:,}" for n in sizes], 30)}
    noun = "group" if groups_behind(result) else "cluster"
    assigned = f"{counted(sum(sizes), 'row')} assigned among {counted(len(sizes), noun)}"
    print_summary(f"{source.title}: {assigned}", facts, notes, remarks)


def _predictions(
    placer: Any, units: dict[str, str], is_format_1: bool, sheet: Sheet
) -> tuple[pd.DataFrame, Tally]:
    result, strangers = placer.fit if isinstance(placer, Placer) else placer, 0
    family = result.model.component if isinstance(result, Clustering) else None
    response = result.data.columns[family.position] if isinstance(family, Regression) else None
    frame, used = _new_rows(sheet, result.data.unreduced, units, is_format_1, response)
    probabilities = placer.predict_proba(table := result.data.match(frame))
    labels = labels_from(probabilities)
    results = result_columns(labels, probabilities)
    if isinstance(result, Clustering):
        if result.data.classes:
            results.insert(1, "class", class_names(result.classes, labels))
        results["p_new_cluster"] = placer.predict_proba(table, new_cluster=True)[:, -1].round(6)
        strangers = int((results["p_new_cluster"] > 0.5).sum())
    if response is not None:
        predicted = predict_response(result, table)
        results[["predicted", "predicted_lower", "predicted_upper"]] = predicted
    lost = pd.DataFrame(np.isnan(table.values), columns=table.columns)
    unseen = {x: frame[x][lost[x]].dropna().value_counts(sort=False) for x in frame if x in lost}
    counts = np.bincount(labels + 1, minlength=result.n_clusters + 1)
    return results, Tally(counts, strangers, unseen, used)


def _unseen_levels(tallies: list[Tally]) -> list[str]:
    columns = {x: pd.concat([each.unseen[x] for each in tallies]) for x in tallies[0].unseen}
    return [
        unseen_note(x, own.index.tolist()[0], own.sum()) for x, own in columns.items() if len(own)
    ]


def _new_rows(
    sheet: Sheet,
    data: PreparedTable,
    units: dict[str, str],
    is_format_1: bool,
    response: str | None,
) -> tuple[pd.DataFrame, list[str]]:
    """The fit's columns, read as they were read for it, and their names in this file."""
    needed = _needed(data)
    absent = response if response and fold(response) not in map(fold, sheet.columns) else None
    try:
        found = {name: find_column(name, sheet.columns) for name, _, _ in needed if name != absent}
    except ValueError as error:
        raise ValueError(f"the data must have the columns that were fitted, but {error}") from None
    cells: dict[str, Any] = {}
    for name, levels, fitted in needed:
        if name == absent:
            cells[name] = np.full(len(sheet.lines), np.nan)
            continue
        column = sheet.columns[found[name]]
        as_category = bool(levels) and not is_yes_or_no(column)
        cells[name] = column.words() if is_text(levels) else as_model_sees(column, as_category)
        if is_format_1 and column.reading.unit == "%" and not is_text(levels):
            cells[name] = np.round(100 * np.array(cells[name]), 10)  # Those fits took 36% for 36.
        elif not (is_format_1 or levels):
            _check_unit(column, units.get(name, ""), fitted)
    return pd.DataFrame(cells), list(found.values())


def _needed(data: PreparedTable) -> list[tuple[str, Levels, Floats]]:
    """The name, levels and fitted values of each column that new rows must have."""
    given, needed = data.given, []
    sources = (
        {each.sources[0]: each.sources for each in data.treatments.modelled}
        if data.treatments
        else {}
    )
    names = data.treatments.columns if data.treatments else given.columns
    for j in data.positions:
        own, levels = sources.get(j, (j,)), given.levels[j] if given.levels else ()
        needed += [(names[i], (0, 1) if len(own) > 1 else levels, given.values[:, j]) for i in own]
    return needed


def _check_unit(column: Column, fitted_unit: str, fitted: Floats) -> None:
    """Where one file has no unit, as when 36% faces 0.36 or 36, the values must be of one size."""
    values, _, unit = column.reading
    present = np.flatnonzero(np.nan_to_num(values))
    if unit.lower() == fitted_unit.lower() or not len(present):
        return
    size, usual = np.mean(abs(values[present])), np.mean(abs(np.nan_to_num(fitted)))
    if (unit and fitted_unit) or not usual / _OTHER_SCALE < size < usual * _OTHER_SCALE:
        had = f"were in {fitted_unit!r}" if fitted_unit else f"were bare, and about {usual:.3g}"
        place = column.locate(present[0])
        raise ValueError(f"{place}, but the fitted values {had}. Write the new ones likewise")
