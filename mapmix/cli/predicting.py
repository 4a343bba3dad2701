"""mapmix predict."""

from pathlib import Path

import numpy as np

from mapmix.cli.fitting import FIT
from mapmix.cli.inputs import as_model_sees, cells_located_in, open_sheet
from mapmix.cli.labels import labelled_rows, result_columns
from mapmix.cli.options import Source
from mapmix.cli.outputs import PREDICTION, Outputs
from mapmix.cli.summary import print_summary
from mapmix.data.table import Table
from mapmix.inference.em.result import BlockMixtureFit, labels_from
from mapmix.report.content import counted, listed
from mapmix.storage.netcdf import load
from mapmix.tables.reading import Sheet
from mapmix.tables.selection import find_column
from mapmix.workflow import Clustering


def run_predict(fit: Path, source: Source, out: Path, overwrite: bool) -> None:
    fit = fit / FIT if fit.is_dir() else fit
    out = out if out.suffix.lower() == ".csv" else out / "predictions.csv"
    outputs = Outputs([out], PREDICTION, overwrite)
    outputs.check([fit, Path(source.data)])
    saved = load(fit)
    result = getattr(saved, "result_", saved)
    if not isinstance(result, Clustering | BlockMixtureFit):
        raise ValueError(
            f"{fit} holds a {type(saved).__name__}; predict needs the result of mapmix fit, "
            "mm.cluster or an estimator"
        )
    sheet = open_sheet(source)
    with cells_located_in(sheet):
        table, used = _fitted_columns(sheet, result)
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


def _fitted_columns(sheet: Sheet, result: Clustering | BlockMixtureFit) -> tuple[Table, list[str]]:
    """The table in the fit's columns, of which those that it set aside need not be there."""
    component = None
    if isinstance(result, Clustering):
        needed = list(result.screen.kept)
        component = result.posterior.model.component if result.posterior else None
    else:
        needed = np.flatnonzero(result.block_of_column >= 0).tolist()
    needed = needed or list(range(len(result.columns)))
    try:
        names = [find_column(result.columns[j], sheet.columns) for j in needed]
    except ValueError as error:
        raise ValueError(f"the data must have the columns that were fitted, but {error}") from None
    values = np.full((len(sheet.lines), len(result.columns)), np.nan)
    table = as_model_sees(sheet, names, component)
    values[:, needed] = table.values
    return Table(values, result.columns, table.levels), names
