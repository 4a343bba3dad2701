"""The files that the commands read and write."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

from mapmix import datasets
from mapmix.arrays import Floats, Ints
from mapmix.cli.options import Source
from mapmix.data.table import CellError
from mapmix.tables.reading import Sheet, from_frame, read_sheet

# Bytes near the start of each kind of file that we write.
_SIGNATURES = {".csv": b",cluster_probability,", ".html": b'content="mapmix', ".nc": b"mapmix"}


def open_sheet(source: Source) -> Sheet:
    path = Path(source.data)
    if source.data in datasets.NAMES and not path.is_file():
        return from_frame(datasets.load(source.data))
    if not path.exists():
        names = ", ".join(datasets.NAMES)
        raise ValueError(f"there is no file {source.data!r}, and the data sets are {names}")
    settings = source.delimiter, source.decimal, source.header, source.sheet
    return read_sheet(path, source.encoding, *settings)


@contextmanager
def cells_located_in(sheet: Sheet) -> Iterator[None]:
    """The library counts rows from 0; a user looks for a line of the file."""
    try:
        yield
    except CellError as error:
        if error.column not in sheet.columns:
            raise
        raise ValueError(f"{sheet.locate(error.row, error.column)}: {error.reason}") from None


def check_outputs(outputs: Sequence[Path], inputs: Sequence[Path]) -> None:
    """Before any long work: each output can be written, and replaces only an earlier result."""
    for path in outputs:
        folder = next(parent for parent in path.absolute().parents if parent.exists())
        if not folder.is_dir() or not os.access(folder, os.W_OK):
            raise ValueError(f"{folder} is not a folder that you can write to; change --out")
        if not path.exists():
            continue
        if any(each.exists() and path.samefile(each) for each in inputs):
            raise ValueError(f"{path} is the input, and would be overwritten; change --out")
        if not (path.is_file() and is_our_own(path)):
            raise ValueError(
                f"{path} exists and was not written by mapmix; move it or change --out"
            )


def is_our_own(path: Path) -> bool:
    with path.open("rb") as file:
        return _SIGNATURES[path.suffix.lower()] in file.read(1_000_000)


def result_columns(labels: Ints, probabilities: Floats) -> pd.DataFrame:
    """A row with no cluster, labelled -1, gets empty cells."""
    names = [f"p_cluster_{k}" for k in range(probabilities.shape[1])]
    frame = pd.DataFrame(probabilities.round(6), columns=names)
    frame.insert(0, "cluster", with_blanks(labels))
    frame.insert(1, "cluster_probability", probabilities[np.arange(len(labels)), labels].round(6))
    return frame


def with_blanks(labels: Ints) -> pd.Series:
    return pd.Series(labels, dtype="Int64").mask(labels < 0)
