"""Point the convergence checks of ``pm.sample`` at label-free quantities.

PyMC computes R-hat and ESS for every entry of every free variable. For labels that is slow, and
means nothing: the first is always 0, and one row moving can renumber all the others. PyMC has no
hook for this, so its check is wrapped. A model without the collapsed step passes straight through.
"""

from functools import wraps
from typing import Any

import numpy as np
from pymc.sampling import mcmc

from mapmix.inference.mcmc.chain import QUANTITIES


def check_label_free_quantities() -> None:
    original = getattr(mcmc, "run_convergence_checks", None)
    if original is None:
        return

    @wraps(original)
    def run_convergence_checks(idata: Any, model: Any) -> Any:
        from mapmix.pymc.partitions import PartitionRV

        names = [rv.name for rv in model.free_RVs if isinstance(rv.owner.op, PartitionRV)]
        if not names or not all(q in idata.get("sample_stats", ()) for q in QUANTITIES):
            return original(idata, model)
        with np.errstate(invalid="ignore", divide="ignore"):  # a constant has no R-hat
            return original(_without_labels(idata, names), model)

    mcmc.run_convergence_checks = run_convergence_checks


def _without_labels(idata: Any, names: list[str]) -> Any:
    """A copy in which the step's statistics stand in for the labels."""
    posterior, stats = (_dataset(idata[group]) for group in ("posterior", "sample_stats"))
    # Rounded, since a chain that rightly keeps one partition still varies in the last digits.
    quantities = stats[list(QUANTITIES)].to_dataarray("quantity").round(6)
    quantities = quantities.transpose("chain", "draw", ...)
    view = idata.copy()
    view["posterior"] = posterior.assign(dict.fromkeys(names, quantities))
    return view


def _dataset(group: Any) -> Any:
    return group.to_dataset() if hasattr(group, "to_dataset") else group
