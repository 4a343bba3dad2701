"""The commands as typer sees them. Each hands its settings to a module that does the work."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from mapmix.cli import options as option
from mapmix.cli.options import Method, Model, Source
from mapmix.cli.terminal import announcing_compilation, running, say

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(asked: bool) -> None:
    if asked:
        from mapmix.release import version

        say(f"mapmix {version()}")
        raise typer.Exit


@app.callback()
def overview(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Find the clusters in a table, and how sure they are. Try: mapmix fit faithful"""


@app.command()
def fit(
    data: option.Data,
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="For labels.csv, fit.nc and report.html.")
    ] = Path("mapmix-results"),
    overwrite: option.Overwrite = False,
    model: option.ModelName = Model.AUTO,
    seed: option.Seed = 0,
    jobs: option.Jobs = None,
    report: Annotated[bool, typer.Option(help="Write report.html.")] = True,
    column: option.Columns = None,
    exclude: option.Exclude = None,
    kind: option.Kinds = None,
    response: option.Response = None,
    known: option.Known = None,
    together: option.Together = None,
    weights: option.Weights = None,
    counts: option.Counts = None,
    prior: option.PriorName = None,
    alpha: option.Alpha = None,
    estimate: option.EstimateName = None,
    draws: option.Draws = None,
    chains: option.Chains = None,
    subset: option.Subset = None,
    certify: option.Certify = None,
    clusters: option.Clusters = None,
    compare: option.Compare = None,
    covariance: option.Covariance = None,
    criterion: option.CriterionName = None,
    encoding: option.Encoding = None,
    delimiter: option.Delimiter = None,
    decimal: option.Decimal = None,
    header: option.Header = None,
    sheet: option.SheetName = None,
    missing: option.Missing = None,
    skip: option.Skip = None,
    scheduler: option.Scheduler = None,
) -> None:
    """Cluster a table's rows, and write their labels, the fit and a report.

    Numbers and categories are used. Free text and identifiers are carried through to labels.csv.
    """
    reading = encoding, delimiter, decimal, header, sheet, missing or (), skip or ()
    source = Source(data, *reading, scheduler)
    bayesian = prior, alpha, estimate, draws, chains, certify
    model = Model.REGRESSION if response and model == Method.model else model
    roles = response, weights, counts, kind, known, together
    method = Method(model, seed, *bayesian, clusters, covariance, criterion, *roles)
    method = replace(method, compare=compare, subset=subset)
    with running():
        from mapmix.cli.fitting import run_fit

        run_fit(source, column or [], exclude or [], method, out, overwrite, jobs or -1, report)


@app.command()
def predict(
    fit: Annotated[
        Path, typer.Argument(metavar="FIT", help="A fit.nc, or the folder that has it.")
    ],
    data: option.Data,
    out: Annotated[
        Path,
        typer.Option(
            metavar="PATH",
            help="A .csv file, or a folder for predictions.csv. If DATA is a folder, .parquet.",
        ),
    ] = Path(),
    overwrite: option.Overwrite = False,
    encoding: option.Encoding = None,
    delimiter: option.Delimiter = None,
    decimal: option.Decimal = None,
    header: option.Header = None,
    sheet: option.SheetName = None,
    missing: option.Missing = None,
    skip: option.Skip = None,
    scheduler: option.Scheduler = None,
) -> None:
    """Assign new rows to the clusters of a saved fit. Columns are matched by name."""
    reading = encoding, delimiter, decimal, header, sheet, missing or (), skip or ()
    source = Source(data, *reading, scheduler)
    with running(), announcing_compilation():
        from mapmix.cli.predicting import run_predict

        run_predict(fit, source, out, overwrite)


@app.command()
def check(
    data: option.Data,
    labels: Annotated[
        str,
        typer.Option(
            metavar="COLUMN|FILE",
            help="A column of DATA, or a file with one column or one named cluster or label.",
        ),
    ] = "cluster",
    model: Annotated[
        Model,
        typer.Option(
            metavar="NAME",
            help="The boundaries that count: niw (quadratic), nig (elliptic), normal (flat), "
            "or those of fit's other Bayesian models.",
        ),
    ] = Model.NIW,
    column: option.Columns = None,
    exclude: option.Exclude = None,
    encoding: option.Encoding = None,
    delimiter: option.Delimiter = None,
    decimal: option.Decimal = None,
    header: option.Header = None,
    sheet: option.SheetName = None,
    missing: option.Missing = None,
    skip: option.Skip = None,
) -> None:
    """Test whether clusters made by any tool are separable, as every MAP partition's are."""
    source = Source(data, encoding, delimiter, decimal, header, sheet, missing or (), skip or ())
    with running(), announcing_compilation():
        from mapmix.cli.checking import run_check

        run_check(source, labels, column or [], exclude or [], model)
