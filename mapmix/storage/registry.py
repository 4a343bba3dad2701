"""The names under which classes are saved. A name never changes, wherever its class may move.

Every public class is saved under its public name, so a new family needs only its export.
"""

from pkgutil import resolve_name

import mapmix

PACKAGE = "mapmix"
# Classes that users meet only inside results, and where each lives.
_PARTS = {
    "Agreement": "mapmix.analysis.groups.agreement",
    "Block": "mapmix.models.covariance_structure",
    "BlockMixture": "mapmix.models.block_mixture",
    "Bound": "mapmix.analysis.partitions.uncertainty",
    "Census": "mapmix.data.subset",
    "ColumnScreen": "mapmix.data.screening",
    "CurvedScale": "mapmix.data.treatments.scales",
    "DesignTable": "mapmix.data.design",
    "Diagnosis": "mapmix.analysis.diagnostics",
    "FamilyCheck": "mapmix.analysis.family_check",
    "Finding": "mapmix.analysis.family_check",
    "GroupTree": "mapmix.analysis.groups.tree",
    "Guide": "mapmix.analysis.groups.classes",
    "Interval": "mapmix.analysis.cluster_summaries",
    "Noise": "mapmix.models.block_mixture",
    "PairSeparation": "mapmix.analysis.separability.results",
    "PiledScale": "mapmix.data.treatments.scales",
    "PreparedTable": "mapmix.data.prepared",
    "Projection": "mapmix.data.reduction",
    "Quadratic": "mapmix.models.geometry",
    "ReducedTable": "mapmix.data.reduction",
    "Resample": "mapmix.data.prepared",
    "RankedScale": "mapmix.data.treatments.scales",
    "Subset": "mapmix.data.subset",
    "Table": "mapmix.data.table",
    "Treatment": "mapmix.data.treatments.plan",
    "Treatments": "mapmix.data.treatments.plan",
    "Witness": "mapmix.analysis.separability.results",
}


def class_named(name: str) -> type:
    found = resolve_name(f"{_PARTS.get(name, PACKAGE)}:{name}") if _is_known(name) else None
    if not isinstance(found, type):
        raise TypeError(f"{name} is not a result")
    return found


def is_registered(cls: type) -> bool:
    return _is_known(cls.__name__) and class_named(cls.__name__) is cls


def _is_known(name: str) -> bool:
    return name in _PARTS or (name[:1].isupper() and name in dir(mapmix))
