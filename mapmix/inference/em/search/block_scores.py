"""A block of columns' share of BIC, for fixed responsibilities.

The expected log likelihood and BIC's penalty are then sums over blocks, and the whole scatter
matrices hold every block's, so nothing here touches the rows.
"""

from collections.abc import Iterable, Sequence
from concurrent.futures import CancelledError
from functools import cache, cached_property
from itertools import chain

import numpy as np

from mapmix.arrays import Bools, Floats, Ints
from mapmix.compiled.jit import compiled
from mapmix.inference.em.problem import EMProblem
from mapmix.inference.em.selection import has_rows, rows_needed
from mapmix.inference.em.steps.maximisation import fit_block
from mapmix.inference.em.steps.state import Floor, MixtureArrays, Moments, empty_mixture
from mapmix.inference.em.steps.tiles import encode_models
from mapmix.models.covariance_structure import Block, Structure, make_structure

ColumnSet = frozenset[int]

EXACT_UP_TO = 15  # columns
TURNING_MODELS, EIGENVECTORS_UP_TO = ("EVE", "VVE", "EEV", "VEV"), 20  # these are slow to score
GAIN = 1e-6  # the least that counts as an improvement


@cache
def _demands(models: tuple[str, ...], size: int, n_components: int) -> Floats:
    """For each model: parameters, rows needed in each component, and rows needed in all."""
    blocks = [Block(tuple(range(size)), model if size > 1 else model[0]) for model in models]
    return np.array([(b.n_parameters(n_components), *rows_needed(b, n_components)) for b in blocks])


class BlockScorer:
    """A block's share of BIC under the best of some models, remembered once it is worked out."""

    def __init__(self, problem: EMProblem, moments: Moments, models: Sequence[str]) -> None:
        self.problem, self.moments, self.models = problem, moments, tuple(models)
        self.affordable = [model for model in models if model not in TURNING_MODELS] or models
        self.size = moments.means.shape[1]
        self.known: dict[ColumnSet, tuple[float, str]] = {frozenset(): (0.0, "")}
        self.scratch = (
            np.empty(self.size, dtype=np.int64),
            np.empty_like(moments.scatter),
            Floor(np.empty(self.size), np.empty(self.size, dtype=bool)),
            empty_mixture(*moments.means.shape),
            np.empty_like(moments.scatter),
        )

    def table(self, members: Bools) -> Floats:
        """Scores of shape (subset, model); -inf where a model collapses or has too few rows."""
        if self.problem.cancelled[0]:
            raise CancelledError
        support = self.moments.support.tolist()
        sizes, size_of = np.unique(members.sum(axis=1), return_inverse=True)
        demands = np.array([_demands(self.models, max(1, size), len(support)) for size in sizes])
        allowed = self.problem.criterion.trusts(has_rows(demands[..., 1], demands[..., 2], support))
        allowed[sizes == 0] = False
        allowed[sizes > EIGENVECTORS_UP_TO] &= np.isin(self.models, self.affordable)
        deviances = np.full((len(members), len(self.models)), np.inf)
        letters = np.repeat(encode_models(list(self.models))[None], 2, axis=0)
        letters[0] = encode_models([Block((0,), model[0]).letters for model in self.models])
        wanted, floor = allowed[size_of], self.problem.floor
        _fill_deviances(members, letters, wanted, self.moments, floor, self.scratch, deviances)
        scores: Floats = -deviances - self.problem.penalty * demands[size_of, :, 0]
        return np.where(np.isnan(scores), -np.inf, scores)

    def learn(self, blocks: Iterable[ColumnSet]) -> None:
        new = [block for block in dict.fromkeys(blocks) if block not in self.known]
        if not new:
            return
        scores = self.table(self.members(new))
        # Of models that tie, the first is the simplest.
        winners = (scores >= scores.max(axis=1, keepdims=True) - GAIN).argmax(axis=1).tolist()
        for block, row, winner in zip(new, scores.tolist(), winners, strict=True):
            self.known[block] = max(row[winner], -1e100), self.models[winner]

    def total(self, blocks: Iterable[ColumnSet]) -> float:
        return sum(self.known[block][0] for block in blocks)

    def structure(self, blocks: Sequence[ColumnSet]) -> Structure:
        self.learn(blocks)
        return make_structure((block, self.known[block][1]) for block in blocks)

    @cached_property
    def affinity(self) -> Floats:
        """Squared correlations within components, averaged over the rows."""
        scale = np.sqrt(np.abs(np.einsum("kjj->kj", self.moments.scatter))) + 1e-100
        correlations = self.moments.scatter / scale[:, :, None] / scale[:, None, :]
        return np.tensordot(self.moments.counts, correlations**2, axes=1)

    def partners(
        self, seekers: Sequence[ColumnSet], blocks: Sequence[ColumnSet], limit: int
    ) -> list[list[ColumnSet]]:
        """For each seeker, the other blocks; in a wide table, only the most correlated few."""
        if self.size <= EXACT_UP_TO:
            return [[block for block in blocks if not seeker & block] for seeker in seekers]
        own, theirs = self.members(seekers), self.members(blocks).T.astype(float)
        pull = own @ self.affinity @ theirs / theirs.sum(axis=0)
        ranked = np.argsort(-pull, axis=1, kind="stable")[:, : limit + 1].tolist()
        return [
            [blocks[g] for g in row if not seeker & blocks[g]][: limit if len(seeker) < 12 else 1]
            for seeker, row in zip(seekers, ranked, strict=True)
        ]

    def members(self, blocks: Sequence[ColumnSet]) -> Bools:
        members = np.zeros((len(blocks), self.size), dtype=bool)
        rows = np.repeat(np.arange(len(blocks)), [len(block) for block in blocks])
        members[rows, list(chain.from_iterable(blocks))] = True
        return members


@compiled
def _fill_deviances(
    members: Bools,
    letters: Ints,
    wanted: Bools,
    moments: Moments,
    floor: Floor,
    scratch: tuple[Ints, Floats, Floor, MixtureArrays, Floats],
    deviances: Floats,
) -> None:
    """Set deviances[s, m], where wanted, for the columns members[s] under model m.

    ``letters[0]`` spells the models for a single column, and ``letters[1]`` for more.
    """
    columns, scatter, own_floor, mixture, work = scratch
    counts = moments.counts
    # Numba would compile fit_block again for plain constants.
    start, warm = int(np.int64(0)), bool(np.bool_(False))
    for subset in range(len(members)):
        size = start
        for j in range(members.shape[1]):
            if members[subset, j]:
                columns[size] = j
                own_floor.variances[size] = floor.variances[j]
                own_floor.coarse[size] = floor.coarse[j]
                size += 1
        for k in range(len(counts)):
            for a in range(size):
                for b in range(size):
                    scatter[k, a, b] = moments.scatter[k, columns[a], columns[b]]
        for model in range(letters.shape[1]):
            if wanted[subset, model]:
                own = letters[min(size - 1, 1), model]
                deviances[subset, model] = fit_block(
                    own, start, size, counts, scatter, own_floor, mixture, work, warm
                )
