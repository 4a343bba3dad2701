"""EM's front door: its fit, with the profile and the report that ``mm.cluster``'s result has."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import wraps
from typing import ParamSpec

from mapmix.inference.em import fit
from mapmix.inference.em.result import BlockMixtureFit
from mapmix.report.described import Described

Arguments = ParamSpec("Arguments")


@dataclass(frozen=True, eq=False, repr=False)
class BlockClustering(Described, BlockMixtureFit):
    """A ``BlockMixtureFit`` that can describe its clusters."""


def _described(find: Callable[Arguments, BlockMixtureFit]) -> Callable[Arguments, BlockClustering]:
    @wraps(find, assigned=("__name__", "__qualname__", "__doc__"))
    def described(*args: Arguments.args, **kwargs: Arguments.kwargs) -> BlockClustering:
        found = find(*args, **kwargs)
        return BlockClustering(**{each.name: getattr(found, each.name) for each in fields(found)})

    return described


fit_block_mixture = _described(fit.fit_block_mixture)
