"""mapmix fit."""

import json
import shlex
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np

from mapmix.cli.inputs import cells_located_in, open_sheet
from mapmix.cli.labels import labelled_rows, result_columns, with_blanks
from mapmix.cli.methods import check_options, fit_table, table_for
from mapmix.cli.options import Method, Source
from mapmix.cli.outputs import Outputs, origin_of
from mapmix.cli.summary import column_facts, print_summary
from mapmix.cli.wording import in_the_commands_terms
from mapmix.inference.progress import progress_bar
from mapmix.report.bayesian import bayesian_findings
from mapmix.report.content import counted
from mapmix.report.em import em_findings
from mapmix.report.page import render_report
from mapmix.storage.netcdf import as_netcdf
from mapmix.workflow import Clustering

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
        table, selection = table_for(method.model, sheet, columns, exclude)
        size = f"{counted(len(sheet.lines), 'row')} of {counted(len(selection.used), 'column')}"
        with progress_bar(f"Fitting {size}"):
            result = fit_table(table, method, n_jobs)

    with progress_bar("Summarising"):
        if isinstance(result, Clustering):
            findings = bayesian_findings(result, table, sheet)
        else:
            findings = em_findings(result, table)
        results = result_columns(findings.labels, findings.probabilities)
        if findings.outliers is not None:
            results["outlier"] = with_blanks(np.where(findings.labels < 0, -1, findings.outliers))
        for name, labels in findings.other_labels.items():
            results[name] = with_blanks(labels)
        units = {name: sheet.columns[name].reading.unit for name in selection.used}
        reading = json.dumps({"units": units, "missing": source.missing})
        contents = [labelled_rows(sheet, results), as_netcdf(result, {READING: reading})]
    facts = column_facts(selection, findings.set_aside) | findings.facts
    notes = (*sheet.notes, *selection.notes, *map(in_the_commands_terms, findings.notes))
    if with_report:
        command = _command(source, columns, exclude, method, out)
        with progress_bar("Drawing the report"):
            contents.append(render_report(Path(source.title).name, findings, facts, notes, command))
    remarks = outputs.write(contents)
    print_summary(f"{source.title}: {findings.headline}", facts, notes, remarks)


def _command(
    source: Source, columns: Sequence[str], exclude: Sequence[str], method: Method, out: Path
) -> str:
    settings = asdict(method) | asdict(source) | {"out": out, "column": columns, "exclude": exclude}
    words = ["mapmix", "fit", str(settings.pop("data"))]
    for name, given in settings.items():
        for value in given if isinstance(given, list | tuple) else [given]:
            words += [] if value is None else [f"--{name}", str(value)]
    return shlex.join(words)
