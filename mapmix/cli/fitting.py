"""mapmix fit."""

import json
import shlex
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd

from mapmix.analysis.partitions.losses import aligned_labels
from mapmix.cli.inputs import cells_located_in, open_sheet, other_columns
from mapmix.cli.labels import class_names, labelled_rows, result_columns, with_blanks
from mapmix.cli.methods import (
    check_options,
    constraints_in,
    fit_table,
    table_for,
    weights_in,
    with_roles,
)
from mapmix.cli.options import Method, Model, Source
from mapmix.cli.outputs import Outputs, origin_of
from mapmix.cli.summary import print_summary
from mapmix.cli.wording import in_the_commands_terms
from mapmix.data.labels import NO_CLUSTER
from mapmix.inference.progress import progress_bar
from mapmix.report.account import Account, Origin
from mapmix.report.content import counted
from mapmix.report.page import render_report
from mapmix.report.summary import summary
from mapmix.storage.netcdf import as_netcdf

LABELS, FIT, REPORT = "labels.csv", "fit.nc", "report.html"
READING = "reading"  # an attribute of fit.nc, so that predict reads new rows as these were read


def run_fit(
    source: Source,
    columns: Sequence[str],
    exclude: Sequence[str],
    method: Method,
    out: Path,
    overwrite: bool,
    n_jobs: int,
    with_report: bool,
) -> None:
    check_options(method)
    sheet = open_sheet(source)
    paths, n_wanted = [out / LABELS, out / FIT, out / REPORT], 2 + with_report
    outputs = Outputs(paths[:n_wanted], origin_of(sheet), overwrite, paths[n_wanted:])
    outputs.check([Path(source.data)])
    with cells_located_in(sheet):
        by_row = weights_in(sheet, method) | constraints_in(sheet, method)
        roles = {column.name: option for option, column in by_row.items()}
        method, wanted, unwanted = with_roles(method, sheet, columns, [*exclude, *roles])
        read_as = Model.AUTO if method.response else method.model  # with text for dummies
        table, selection = table_for(read_as, sheet, wanted, unwanted, method.kind)
        selection.carried.update(roles)
        size = f"{counted(len(sheet.lines), 'row')} of {counted(len(selection.used), 'column')}"
        with progress_bar(f"Fitting {size}"):
            result = fit_table(table, method, n_jobs, by_row)

    origin = Origin(
        title=Path(source.title).name,
        place=sheet.place,
        lines=list(sheet.lines),
        unused=selection.carried,
        notes=(*sheet.notes, *selection.notes),
        command=_command(source, columns, exclude, method, out),
        reworded=in_the_commands_terms,
    )
    with progress_bar("Summarising"):
        account = Account(result, other_columns(sheet, selection) if with_report else None, origin)
        units = {name: sheet.columns[name].reading.unit for name in selection.used}
        reading = json.dumps({"units": units, "missing": source.missing})
        contents = [labelled_rows(sheet, _results(account)), as_netcdf(result, {READING: reading})]
        facts = summary(account)
    if with_report:
        with progress_bar("Drawing the report"):
            import matplotlib

            matplotlib.use("svg")
            contents.append(render_report(account))
    remarks = outputs.write(contents)
    notes = [*origin.notes, *account.notes]
    print_summary(f"{source.title}: {account.headline}", facts, notes, remarks)


def _results(account: Account) -> pd.DataFrame:
    result, data = account.result, account.data
    results = result_columns(account.labels, account.probabilities)
    if data.classes:
        results.insert(1, "class", class_names(result.classes, account.labels))
    if account.noun == "group" or result.outliers.any():
        results["outlier"] = with_blanks(np.where(account.labels < 0, -1, result.outliers))
    if post := account.posterior:
        others = {"map": result.best, "best-visited": post.best_visited, "vi": account.vi}
        for name, each in others.items():
            if name != result.estimate:
                aligned = aligned_labels(data.to_used_rows(each), data.to_used_rows(result))
                title = f"{name.replace('-', '_')}_cluster"
                results[title] = with_blanks(data.to_all_rows(aligned, NO_CLUSTER))
    return results


def _command(
    source: Source, columns: Sequence[str], exclude: Sequence[str], method: Method, out: Path
) -> str:
    settings = asdict(method) | asdict(source) | {"out": out, "column": columns, "exclude": exclude}
    words = ["mapmix", "fit", str(settings.pop("data"))]
    for name, given in settings.items():
        for value in given if isinstance(given, list | tuple) else [given]:
            words += [] if value is None else [f"--{name}", str(value)]
    return shlex.join(words)
