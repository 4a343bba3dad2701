"""EM's front door: its fit, with the profile and the report that ``mm.cluster``'s result has."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import wraps
from typing import Any, Concatenate, cast

from mapmix.data.chunks import Chunks, is_chunked
from mapmix.inference.em import fit
from mapmix.inference.em.result import BlockMixtureFit
from mapmix.many_rows.summed import described_by_subset
from mapmix.report.described import Described


@dataclass(frozen=True, eq=False, repr=False)
class BlockClustering(Described, BlockMixtureFit):
    """A ``BlockMixtureFit`` that can describe its clusters."""


def _described[**Arguments](
    find: Callable[Concatenate[Any, Arguments], BlockMixtureFit],
) -> Callable[Concatenate[Any, Arguments], Any]:
    @wraps(find, assigned=("__name__", "__qualname__", "__doc__"))
    def described(X: Any, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Any:
        chunks = Chunks.of(X) if is_chunked(X) else None
        found = find(chunks or X, *args, **kwargs)
        own = BlockClustering(**{each.name: getattr(found, each.name) for each in fields(found)})
        return described_by_subset(chunks, own, bool(kwargs.get("progress"))) if chunks else own

    return cast(Callable[..., Any], described)


fit_block_mixture = _described(fit.fit_block_mixture)
