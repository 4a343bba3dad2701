"""The library's messages speak of Python's names. At the command line they must name options."""

import re

from mapmix.cli.options import FAMILIES

_REWRITES = {
    r',? with (a larger draws=|mm.sample_more\(post\)|moves="auto")': " with more --draws",
    r" from mm.find_map": "",
    r"n_components=": "--clusters ",
    r"^n_clusters(?= is| sets)": "--clusters",
    r"(?<=so )estimate(?= cannot)": "--estimate",
    r"^(alpha|certify|covariance|draws|chains)(?= must)": r"--\1",
    r"chains x draws": "--chains times --draws",
    r"\bcertify_map\b": "--certify",
    r"\bX(?= has| is)": "the table",
    r"greater than -discount": "above minus the prior's discount",
    r": their label is -1": "",
    **{rf"\b{name}(?= needs| takes)": f"--model {model}" for model, name in FAMILIES.items()},
    r"(;|(?<=\.)) [^;.]*(\bmm\.\w|\b[a-z_]{2,}=).*": "",  # any other advice for Python
}
_QUOTED = re.compile(r"((?<![\w=])'[^']*')")


def in_the_commands_terms(message: str) -> str:
    """
    >>> in_the_commands_terms("column 'X has' has no values; name its levels in levels=")
    "column 'X has' has no values"
    """
    pieces = _QUOTED.split(message)  # Every other one is the user's own text.
    for pattern, replacement in _REWRITES.items():
        pieces[::2] = [re.sub(pattern, replacement, piece) for piece in pieces[::2]]
    return "".join(pieces)
