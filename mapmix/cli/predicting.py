"""mapmix predict."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from mapmix.arrays import Floats
from mapmix.cli.fitting import FIT, READING
from mapmix.cli.inputs import as_model_sees, cells_located_in, open_sheet
from mapmix.cli.labels import labelled_rows, result_columns
from mapmix.cli.options import Source
from mapmix.cli.outputs import PREDICTION, Outputs
from mapmix.cli.summary import print_summary
from mapmix.data.levels import Levels, is_text
from mapmix.inference.em.result import BlockMixtureFit, labels_from
from mapmix.inference.results import result_of
from mapmix.report.content import counted, listed
from mapmix.storage.netcdf import load, read_attributes
from mapmix.tables.columns import Column
from mapmix.tables.reading import Sheet
from mapmix.tables.selection import find_column
from mapmix.workflow import Clustering

_OTHER_SCALE = 20  # a ratio of sizes past which a column is taken to be in another unit


def run_predict(fit: Path, source: Source, out: Path, overwrite: bool) -> None:
    fit = fit / FIT if fit.is_dir() else fit
    out = out if out.suffix.lower() == ".csv" else out / "predictions.csv"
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
    sheet = open_sheet(replace(source, missing=[*source.missing, *reading["missing"]]))
    with cells_located_in(sheet):
        table, used = _new_rows(sheet, result, reading["units"], attributes["mapmix_format"] == 1)
        probabilities = result.predict_proba(table)
    labels = labels_from(probabilities)
    results, notes = result_columns(labels, probabilities), list(sheet.notes)
    if isinstance(result, Clustering):
        results["p_new_cluster"] = result.predict_proba(table, new_cluster=True)[:, -1].round(6)
        if strangers := int((results["p_new_cluster"] > 0.5).sum()):
            notes.append(f"Rows likelier to start a cluster of their own: {strangers:,}.")
    if (labels < 0).any():
        notes.append(f"Rows with no value to cluster on ({(labels < 0).sum():,}) have no cluster.")
    remarks = outputs.write([labelled_rows(sheet, results)])
    sizes = np.bincount(labels[labels >= 0], minlength=result.n_clusters)
    facts = {"Columns used": listed(used, 60), "Sizes": listed([f"{n:,}" for n in sizes], 30)}
    assigned = f"{counted(sizes.sum(), 'row')} assigned among {counted(len(sizes), 'cluster')}"
    print_summary(f"{source.title}: {assigned}", facts, notes, remarks)


def _new_rows(
    sheet: Sheet, result: Clustering | BlockMixtureFit, units: dict[str, str], is_format_1: bool
) -> tuple[pd.DataFrame, list[str]]:
    """The fit's columns, read as they were read for it, and their names in this file."""
    names, levels, sizes = _fitted_columns(result)
    try:
        found = [find_column(name, sheet.columns) for name in names]
    except ValueError as error:
        raise ValueError(f"the data must have the columns that were fitted, but {error}") from None
    frame = pd.DataFrame(np.nan, range(len(sheet.lines)), list(result.columns))
    for name, own, known, size in zip(names, found, levels, sizes, strict=True):
        column = sheet.columns[own]
        frame[name] = column.words() if is_text(known) else as_model_sees(column, bool(known))
        if is_format_1 and column.reading.unit == "%" and not is_text(known):
            frame[name] = (100 * frame[name]).round(10)  # Those fits took 36% for 36.
        elif not known:
            _check_unit(column, units.get(name, ""), size)
    return frame, found


def _fitted_columns(result: Clustering | BlockMixtureFit) -> tuple[list[str], list[Levels], Floats]:
    """The modelled columns' names, levels and root mean squares."""
    if isinstance(result, Clustering):
        data = result.data
        levels = list(data.levels) or [()] * len(data.columns)
        return list(data.columns), levels, np.sqrt(np.mean(data.values**2, axis=0))
    kept = np.flatnonzero((result.block_of_column >= 0) | (result.block_of_column < 0).all())
    squares = result.weights @ (result.means**2 + np.diagonal(result.covariances, 0, 1, 2))
    return [result.columns[j] for j in kept], [()] * len(kept), np.sqrt(squares[kept])


def _check_unit(column: Column, fitted: str, fitted_size: float) -> None:
    """Where one file has no unit, as when 36% faces 0.36 or 36, the values must be of one size."""
    values, _, unit = column.reading
    present = np.flatnonzero(np.nan_to_num(values))
    if unit.lower() == fitted.lower() or not len(present):
        return
    ratio = np.sqrt(np.mean(values[present] ** 2)) / (fitted_size or 1)
    if (unit and fitted) or not 1 / _OTHER_SCALE < ratio < _OTHER_SCALE:
        had = f"were in {fitted!r}" if fitted else f"had no unit, and were about {fitted_size:.3g}"
        place = column.locate(present[0])
        raise ValueError(f"{place}, but the fitted values {had}. Write the new ones likewise")
