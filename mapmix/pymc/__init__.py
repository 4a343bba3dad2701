"""Collapsed mixtures in PyMC: a ready-made model, and the distributions for your own.

Every partition prior and every family of ``mapmix`` has a distribution of the same name here.
Importing this module registers the step that ``pm.sample`` then uses for the labels.

>>> import pymc as pm
>>> import mapmix.pymc as mp
>>> x = [-3.1, -2.7, 3.0]
>>> with pm.Model() as model:
...     alpha = pm.Gamma("alpha", 2, 2)
...     labels = mp.CRP("labels", alpha=alpha, shape=3)
...     rows = mp.Normal("rows", labels, mu0=0, psi0=9, sigma0=1, observed=x)
"""

import inspect
from functools import cache
from typing import Any

import pymc as pm

import mapmix
from mapmix.models.component import Component
from mapmix.models.priors.partition_priors import PartitionPrior
from mapmix.pymc import likelihood as likelihood
from mapmix.pymc.checks import check_label_free_quantities
from mapmix.pymc.components import Collapsed as Collapsed
from mapmix.pymc.conversion import from_pymc as from_pymc
from mapmix.pymc.conversion import to_pymc as to_pymc
from mapmix.pymc.parameters import named_distribution
from mapmix.pymc.partitions import RandomPartition as RandomPartition
from mapmix.pymc.step import CollapsedGibbs as CollapsedGibbs

# Importing any part of this package runs this. Without it, labels would silently get Metropolis.
pm.step_methods.STEP_METHODS.append(CollapsedGibbs)
check_label_free_quantities()


@cache
def distribution(kind: type) -> Any:
    """The PyMC distribution of a family or a partition prior, such as one that you wrote."""
    if not _has_distribution(kind):
        raise ValueError(f"kind must be a family or partition prior such as mm.CRP, not {kind!r}")
    return named_distribution(Collapsed if issubclass(kind, Component) else RandomPartition, kind)


def _has_distribution(kind: Any) -> bool:
    is_concrete = inspect.isclass(kind) and not inspect.isabstract(kind)
    return is_concrete and issubclass(kind, Component | PartitionPrior)


def __getattr__(name: str) -> Any:
    if name[:1].isupper() and _has_distribution(kind := getattr(mapmix, name, None)):
        return distribution(kind)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    classes = (name for name in dir(mapmix) if name[0].isupper())
    named = [name for name in classes if _has_distribution(getattr(mapmix, name))]
    own = ["Collapsed", "CollapsedGibbs", "RandomPartition", "distribution", "from_pymc", "to_pymc"]
    return sorted(named + own)
