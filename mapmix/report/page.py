"""The report as one HTML file that needs nothing else and runs no script."""

import base64
import io
import os
import re
import warnings
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np

from mapmix.analysis.groups.result import HoldsGroups
from mapmix.atomic import write_together
from mapmix.inference.em.result import BlockMixtureFit
from mapmix.inference.results import result_of
from mapmix.release import version
from mapmix.report import groups
from mapmix.report.account import Account, Origin
from mapmix.report.bayesian import bayesian_sections
from mapmix.report.by_number import by_number_sections
from mapmix.report.content import Picture
from mapmix.report.em import em_sections

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
# In inches. A phone then shows a plot at four fifths of its size, and a desk enlarges it. Heights
# shrink far less than widths, since many are set by lines of text.
_WIDEST = 5.0
# Text stays text in the SVG, so that the browser's fonts cover any script.
_SETTINGS = {
    "svg.fonttype": "none",
    "svg.hashsalt": "mapmix",
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "font.size": 11,
    # A power of ten at the end of an axis would run into its name.
    "axes.formatter.limits": (-7, 12),
    "axes.formatter.useoffset": False,
}


def write_report(
    result: Any, path: str | os.PathLike[str], extra: Any = None, *, title: str | None = None
) -> Path:
    """Write one HTML page: the groups in plain words first, and the statistics after.

    ``result`` is of ``mm.cluster`` or ``mm.fit_block_mixture``, or a fitted estimator. ``extra``
    has other columns of the same rows, on which the groups are described too (see ``mm.profile``).
    """
    result = result_of(result)
    if not isinstance(result, HoldsGroups | BlockMixtureFit):
        raise ValueError(
            "a report needs a result of mm.cluster or mm.fit_block_mixture, or a fitted "
            f"estimator, not {type(result).__name__}"
        )
    page = render_report(Account(result, extra, Origin(title or "")))
    write_together({(path := Path(path)): page})
    return path


def render_report(account: Account) -> bytes:
    import jinja2

    from mapmix.analysis.plots.style import cluster_colour

    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"as_image": _as_image, "colour": cluster_colour}
    template = environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8"))
    tabulated = account.data.treatments.notes if account.data.treatments else ()
    technical = em_sections(account.em) if account.em else bayesian_sections(account)
    page = template.render(
        headline=account.headline,
        origin=account.origin,
        opening=groups.opening(account),
        warnings=groups.warnings(account),
        notes=[note for note in account.notes if note not in tabulated],
        plain=groups.plain_sections(account),
        technical=[*by_number_sections(account.by_number), *technical],
        version=version(),
    )
    return page.encode("utf-8", "backslashreplace")


def _as_image(picture: Picture) -> str:
    """The picture as a data URL."""
    import matplotlib.pyplot as plt

    buffer = io.StringIO()
    with (
        plt.style.context(["default", _SETTINGS]),
        plt.ioff(),
        warnings.catch_warnings(action="ignore"),
    ):
        figure = np.ravel(picture.draw())[0].figure
        width, height = figure.get_size_inches()
        shrinkage = min(_WIDEST / width, 1)
        figure.set_size_inches(width * shrinkage, height * shrinkage**0.25)
        for ax in figure.axes:
            ax.xaxis.label.set_wrap(True)
        figure.savefig(buffer, format="svg", dpi=150, metadata={"Date": None})
        plt.close(figure)
    svg = _NOT_IN_XML.sub("", buffer.getvalue()).encode()
    return f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"
