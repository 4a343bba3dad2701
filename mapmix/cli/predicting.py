"""mapmix predict."""

from pathlib import Path

import numpy as np

from mapmix.cli import files
from mapmix.cli.fitting import FIT
from mapmix.cli.options import Source
from mapmix.cli.summary import print_summary
from mapmix.cli.terminal import say
from mapmix.data.table import Table
from mapmix.inference.em.result import BlockMixtureFit, labels_from
from mapmix.report.content import counted, listed
from mapmix.storage.netcdf import load
from mapmix.tables.reading import Sheet
from mapmix.tables.selection import as_model_sees, find_column
from mapmix.tables.writing import write_rows
from mapmix.workflow import Clustering


def run_predict(fit: Path, source: Source, out: Path) -> None:
    fit = fit / FIT if fit.is_dir() else fit
    out = out if out.suffix.lower() == ".csv" else out / "predictions.csv"
    files.check_outputs([out], [fit, Path(source.data)])
    saved = load(fit)
    result = getattr(saved, "result_", saved)
    if not isinstance(result, Clustering | BlockMixtureFit):
        raise ValueError(
            f"{fit} holds a {type(saved).__name__}; predict needs the result of mapmix fit, "
            "mm.cluster or an estimator"
        )
    sheet = files.open_sheet(source)
    with files.cells_located_in(sheet):
        table, used = _fitted_columns(sheet, result)
        probabilities = result.predict_proba(table)
    labels = labels_from(probabilities)
    results, notes = files.result_columns(labels, probabilities), list(sheet.notes)
    if isinstance(result, Clustering):
        results["p_new_cluster"] = result.predict_proba(table, new_cluster=True)[:, -1].round(6)
        if strangers := int((results["p_new_cluster"] > 0.5).sum()):
            notes.append(f"Rows likelier to start a cluster of their own: {strangers:,}.")
    if (labels < 0).any():
        notes.append(f"Rows with no value to cluster on ({(labels < 0).sum():,}) have no cluster.")
    out.parent.mkdir(parents=True, exist_ok=True)
    write_rows(out, sheet, used, results)
    sizes = np.bincount(labels[labels >= 0], minlength=result.n_clusters)
    facts = {"Columns used": listed(used, 60), "Sizes": listed([f"{n:,}" for n in sizes], 30)}
    assigned = f"{counted(sizes.sum(), 'row')} assigned among {counted(len(sizes), 'cluster')}"
    print_summary(f"{source.data}: {assigned}", facts, notes)
    say()
    say(f"Wrote {out}")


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
