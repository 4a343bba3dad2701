"""Render findings as one HTML file that needs nothing else and runs no script."""

import base64
import io
import re
import warnings
from collections.abc import Sequence
from importlib.resources import files

import numpy as np

from mapmix.report.content import Findings, Picture
from mapmix.storage.netcdf import version

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
# Text stays text in the SVG, so that the browser's fonts cover any script.
_SETTINGS = {
    "svg.fonttype": "none",
    "svg.hashsalt": "mapmix",
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
}


def render_report(
    title: str,
    findings: Findings,
    facts: dict[str, str],
    notes: Sequence[str],
    command: str,
) -> bytes:
    import jinja2
    import matplotlib

    matplotlib.use("svg")
    from mapmix.analysis.plots.style import cluster_colour

    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"as_image": _as_image, "colour": cluster_colour}
    template = environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8"))
    page = template.render(
        title=title, findings=findings, facts=facts, notes=notes, command=command, version=version()
    )
    return page.encode("utf-8", "backslashreplace")


def _as_image(picture: Picture) -> str:
    """The picture as a data URL."""
    import matplotlib.pyplot as plt

    buffer = io.StringIO()
    with plt.style.context(["default", _SETTINGS]), warnings.catch_warnings(action="ignore"):
        figure = np.ravel(picture.draw())[0].figure
        figure.savefig(buffer, format="svg", dpi=150, metadata={"Date": None})
        plt.close(figure)
    svg = _NOT_IN_XML.sub("", buffer.getvalue()).encode()
    return f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"
