"""Posteriors as ArviZ objects. The only place that knows ArviZ 0.x from 1.x."""

from typing import Any

from mapmix.inference.chain import QUANTITIES
from mapmix.inference.results import Posterior


def to_arviz(post: Posterior) -> Any:
    """The label-free quantities of every draw: an InferenceData, or a DataTree from ArviZ 1 on."""
    import arviz as az

    groups = {"posterior": {name: getattr(post, name) for name in QUANTITIES}}
    return az.from_dict(**groups) if az.__version__.startswith("0.") else az.from_dict(groups)
