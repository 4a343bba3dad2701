"""Point the convergence checks of ``pm.sample`` at label-free quantities.

PyMC computes R-hat and ESS for every entry of every free variable. For labels that is slow, and
means nothing: the first is always 0, and one row moving can renumber all the others. PyMC has no
hook for this, so its check is wrapped. A model without the collapsed step passes straight through.
"""

from functools import wraps
from typing import Any

import numpy as np
from pymc.sampling import mcmc

from mapmix.inference.mcmc.sweeps import QUANTITIES
from mapmix.pymc.partitions import PartitionRV


def check_label_free_quantities() -> None:
    original = getattr(mcmc, "run_convergence_checks", None)
    if original is None:
        return

    @wraps(original)
    def run_convergence_checks(idata: Any, model: Any) -> Any:
        names = [rv.name for rv in model.free_RVs if isinstance(rv.owner.op, PartitionRV)]
        if not names or not all(q in idata.get("sample_stats", ()) for q in QUANTITIES):
            return original(idata, model)
        view = _without_labels(idata, names)
        if not any(rv.name in view["posterior"] for rv in model.free_RVs):
            return []
        with np.errstate(invalid="ignore", divide="ignore"):  # a stuck chain has no variance
            return original(view, model)

    mcmc.run_convergence_checks = run_convergence_checks


def _without_labels(idata: Any, names: list[str]) -> Any:
    """A copy in which the step's statistics stand in for the labels."""
    posterior, stats = (_dataset(idata[group]) for group in ("posterior", "sample_stats"))
    # Rounded, since a chain that rightly keeps one partition still varies in the last digits.
    rounded = stats[list(QUANTITIES)].round(6)
    # A constant's R-hat is NaN, which in PyMC's maximum would hide every other variable's.
    varying = rounded[[name for name in QUANTITIES if np.ptp(rounded[name].values) > 0]]
    posterior = posterior.drop_vars(names, errors="ignore")
    if varying:
        posterior[names[0]] = varying.to_dataarray("quantity").transpose("chain", "draw", ...)
    view = idata.copy()
    view["posterior"] = posterior
    return view


def _dataset(group: Any) -> Any:
    return group.to_dataset() if hasattr(group, "to_dataset") else group
