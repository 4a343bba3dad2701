"""The commands' arguments and options, with their help."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated, Any

from typer import Argument, Option


class Model(StrEnum):
    AUTO = "auto"
    NIW = "niw"
    NIG = "nig"
    NORMAL = "normal"
    DIAGONAL = "diagonal"
    BLOCK_NIW = "block-niw"
    POISSON = "poisson"
    BERNOULLI = "bernoulli"
    EXPONENTIAL = "exponential"
    CATEGORICAL = "categorical"
    REGRESSION = "regression"
    BLOCKS = "blocks"
    GAUSSIAN = "gaussian"


class Prior(StrEnum):
    CRP = "crp"
    PITMAN_YOR = "pitman-yor"
    MFM = "mfm"


class EstimateChoice(StrEnum):
    GROUPS = "groups"
    MAP = "map"
    BEST_VISITED = "best-visited"
    VI = "vi"
    BINDER = "binder"


class CriterionChoice(StrEnum):
    BIC = "bic"
    ICL = "icl"
    PLAIN_BIC = "plain-bic"


BY_EM = (Model.BLOCKS, Model.GAUSSIAN)
FAMILIES = {
    Model.NIW: "NormalInverseWishart",
    Model.NIG: "NormalInverseGamma",
    Model.NORMAL: "Normal",
    Model.DIAGONAL: "DiagonalNormal",
    Model.BLOCK_NIW: "BlockDiagonalNIW",
    Model.POISSON: "PoissonGamma",
    Model.BERNOULLI: "BernoulliBeta",
    Model.EXPONENTIAL: "ExponentialGamma",
    Model.CATEGORICAL: "CategoricalDirichlet",
    Model.REGRESSION: "Regression",
}


@dataclass(frozen=True)
class Source:
    """Where a table is, and how to read it."""

    data: str
    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    header: int | None = None
    sheet: str | None = None
    missing: Sequence[str] = ()
    skip: Sequence[int] = ()
    scheduler: str | None = None

    @property
    def title(self) -> str:
        return "standard input" if self.data == "-" else self.data


@dataclass(frozen=True)
class Method:
    """How to cluster. None means that the option was not given."""

    model: Model = Model.AUTO
    seed: int = 0
    prior: Prior | None = None
    alpha: float | None = None
    estimate: EstimateChoice | None = None
    draws: int | None = None
    chains: int | None = None
    certify: float | None = None
    clusters: str | None = None
    covariance: str | None = None
    criterion: CriterionChoice | None = None
    response: str | None = None
    weights: str | None = None
    counts: str | None = None
    kind: Sequence[str] | None = None
    known: str | None = None
    together: str | None = None
    compare: str | None = None
    subset: str | None = None

    @property
    def read_as(self) -> Model:
        """A regression's columns are read with their text, which becomes dummies."""
        return Model.AUTO if self.response else self.model


def _in_panel(panel: str) -> Any:
    return lambda help, *names, **more: Option(*names, help=help, rich_help_panel=panel, **more)


_columns, _reading = _in_panel("Columns"), _in_panel("Reading the file")
_bayesian, _em = _in_panel("Bayesian models"), _in_panel("Models fitted by EM")

Data = Annotated[
    str,
    Argument(
        help="A CSV, TSV, xlsx or Parquet file, compressed or not; a folder of Parquet files; "
        "- for standard input; or faithful, galaxies, acidity, iris or wine.",
        metavar="DATA",
    ),
]
ModelName = Annotated[
    Model,
    Option(
        metavar="NAME",
        help="Bayesian: auto (each column as its kind requires), "
        "niw (Normal clusters of any shape), nig (one shape, any size), normal "
        "(one shape and size), diagonal (uncorrelated columns), block-niw (independent groups of "
        "columns), poisson (counts), bernoulli (yes or no), exponential (waiting times), "
        "categorical (text), regression (see --response). "
        "By EM: blocks (block-diagonal covariances), gaussian (one block).",
    ),
]
Seed = Annotated[int, Option(min=0, metavar="N", help="The same seed gives the same result.")]
Jobs = Annotated[int | None, Option(min=1, metavar="N", help="Threads. By default, one a core.")]
Columns = Annotated[
    list[str] | None,
    _columns(
        "Use only these. Repeat, or separate by commas.", "--column", "--columns", metavar="NAME"
    ),
]
Exclude = Annotated[
    list[str] | None, _columns("Leave these out. Repeat, or separate by commas.", metavar="NAME")
]
Kinds = Annotated[
    list[str] | None,
    _columns(
        "Override a column's kind: measurement, amount, pile, count, proportion, ordinal, yes/no, "
        "category or ignore. A kind alone is for all columns. Repeat.",
        metavar="NAME=KIND",
    ),
]
Response = Annotated[
    str | None,
    _columns("Regress this on the other columns, within each cluster.", metavar="COLUMN"),
]
Weights = Annotated[
    str | None, _columns("Survey weights: only their ratios matter.", metavar="COLUMN")
]
Counts = Annotated[
    str | None, _columns("How many times each row was seen, as in a histogram.", metavar="COLUMN")
]
Known = Annotated[
    str | None, _columns("Some rows' classes, and blank or -1 for the rest.", metavar="COLUMN")
]
Together = Annotated[
    str | None, _columns("An id: rows that share one share a cluster.", metavar="COLUMN")
]
PriorName = Annotated[
    Prior | None,
    _bayesian("Prior on partitions: mfm (default), crp or pitman-yor.", metavar="NAME"),
]
Alpha = Annotated[
    float | None, _bayesian("Larger favours more clusters. Implies crp; default 1.", metavar="X")
]
EstimateName = Annotated[
    EstimateChoice | None,
    _bayesian(
        "Label rows by groups (default), or by the clusters of map, best-visited, vi or binder.",
        metavar="NAME",
    ),
]
Draws = Annotated[
    int | None, _bayesian("Draws a chain: 500 for groups, or fewer if large.", min=1, metavar="N")
]
Chains = Annotated[int | None, _bayesian("Default 4.", min=1, max=1000, metavar="N")]
Subset = Annotated[
    str | None,
    _bayesian(
        "Sample on about this many rows, or on all, and then label every row. By default, on "
        "10,000 for a folder or a file of over 100,000.",
        metavar="N|all",
    ),
]
Certify = Annotated[
    float | None, _bayesian("Spend this long trying to prove the MAP the best.", metavar="SECONDS")
]
Clusters = Annotated[
    str | None,
    Option(metavar="K", help="Exactly this many groups. EM takes a range too, such as 2-6."),
]
Compare = Annotated[
    str | None,
    Option(
        metavar="RANGE",
        help="Also fit each number of clusters in a range such as 1-6, and tabulate them.",
    ),
]
Covariance = Annotated[
    str | None, _em("Such as VVV, or EEE,VEV. By default all 14 are tried.", metavar="NAME")
]
CriterionName = Annotated[
    CriterionChoice | None, _em("bic (default), icl or plain-bic.", metavar="NAME")
]
Encoding = Annotated[str | None, _reading("If not Unicode: cp1252, say.", metavar="NAME")]
Delimiter = Annotated[str | None, _reading("A character, tab or space.", metavar="CHAR")]
Decimal = Annotated[str | None, _reading("The decimal mark: '.' or ','.", metavar="CHAR")]
Header = Annotated[
    int | None, _reading("The line of column names, or 0 for none.", min=0, metavar="LINE")
]
SheetName = Annotated[str | None, _reading("The workbook's sheet.", metavar="NAME")]
Missing = Annotated[
    list[str] | None,
    _reading("A code for missing values, such as -999; blank for none. Repeat.", metavar="CODE"),
]
Skip = Annotated[list[int] | None, _reading("A line to pass over. Repeat.", min=1, metavar="LINE")]
Scheduler = Annotated[
    str | None,
    _reading("A Dask cluster, whose workers see the folder and --out.", metavar="ADDRESS"),
]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Replace results that are edited, or come from other data.")
]
