"""Choosing the variables' partition, and each block's model, for fixed responsibilities.

The expected log likelihood and BIC's penalty are then sums over blocks, and the whole scatter
matrices hold every block's, so no step here touches the rows. The paper names a hierarchical
search without giving its steps: the one below is a reconstruction.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import chain

import numpy as np

from mapmix.arrays import Bools, Floats
from mapmix.inference.em.problem import EMProblem
from mapmix.inference.em.search.block_scores import fill_best_partitions, fill_deviances
from mapmix.inference.em.steps.state import Floor, Moments, empty_parameters
from mapmix.inference.em.steps.tiles import encode_models
from mapmix.models.covariance_structure import Block, Structure, make_structure

Group = frozenset[int]

EXACT_UP_TO = 15  # variables
QUICK_MODELS = ("EEI", "VVI", "EEE", "VEE", "VVV")  # the partition is first sought with these
TURNING_MODELS, EIGENVECTORS_UP_TO = ("EVE", "VVE", "EEV", "VEV"), 20  # these are slow to score
GAIN = 1e-6  # the least that counts as an improvement


@cache
def _demands(models: tuple[str, ...], size: int, n_components: int) -> Floats:
    """For each model: parameters, rows needed in each component, and rows needed in all."""
    blocks = [Block(tuple(range(size)), model if size > 1 else model[0]) for model in models]
    return np.array([(b.n_parameters(n_components), *b.rows_needed(n_components)) for b in blocks])


class BlockScorer:
    """A group's share of BIC under the best of some models, remembered once it is worked out."""

    def __init__(self, problem: EMProblem, moments: Moments, models: Sequence[str]) -> None:
        self.problem, self.moments, self.models = problem, moments, tuple(models)
        self.affordable = [model for model in models if model not in TURNING_MODELS] or models
        self.size = moments.means.shape[1]
        self.known: dict[Group, tuple[float, str]] = {frozenset(): (0.0, "")}
        self.scratch = (
            np.empty(self.size, dtype=np.int64),
            np.empty_like(moments.scatter),
            Floor(np.empty(self.size), np.empty(self.size, dtype=bool)),
            empty_parameters(*moments.means.shape),
            np.empty_like(moments.scatter),
        )

    def table(self, members: Bools) -> Floats:
        """Scores of shape (subset, model); -inf where a model collapses or has too few rows."""
        support = self.moments.support
        sizes, size_of = np.unique(members.sum(axis=1), return_inverse=True)
        demands = np.array([_demands(self.models, max(1, size), len(support)) for size in sizes])
        allowed = (demands[..., 1] <= support.min() + 0.5) & (
            demands[..., 2] <= support.sum() + 0.5
        )
        allowed[sizes == 0] = False
        allowed[sizes > EIGENVECTORS_UP_TO] &= np.isin(self.models, self.affordable)
        deviances = np.full((len(members), len(self.models)), np.inf)
        letters = np.repeat(encode_models(list(self.models))[None], 2, axis=0)
        letters[0] = encode_models([Block((0,), model[0]).letters for model in self.models])
        fill_deviances(
            members,
            letters,
            allowed[size_of],
            self.moments,
            self.problem.floor,
            self.scratch,
            deviances,
        )
        scores: Floats = -deviances - self.problem.penalty * demands[size_of, :, 0]
        return np.where(np.isnan(scores), -np.inf, scores)

    def learn(self, groups: Iterable[Group]) -> None:
        new = [group for group in dict.fromkeys(groups) if group not in self.known]
        if not new:
            return
        scores = self.table(self.members(new))
        # Of models that tie, the first is the simplest.
        winners = (scores >= scores.max(axis=1, keepdims=True) - GAIN).argmax(axis=1).tolist()
        for group, row, winner in zip(new, scores.tolist(), winners, strict=True):
            self.known[group] = max(row[winner], -1e100), self.models[winner]

    def total(self, groups: Iterable[Group]) -> float:
        return sum(self.known[group][0] for group in groups)

    def structure(self, groups: Sequence[Group]) -> Structure:
        self.learn(groups)
        return make_structure((group, self.known[group][1]) for group in groups)

    @cached_property
    def affinity(self) -> Floats:
        """Squared correlations within components, averaged over the rows."""
        scale = np.sqrt(np.abs(np.einsum("kjj->kj", self.moments.scatter))) + 1e-100
        correlations = self.moments.scatter / scale[:, :, None] / scale[:, None, :]
        return np.tensordot(self.moments.counts, correlations**2, axes=1)

    def partners(
        self, seekers: Sequence[Group], groups: Sequence[Group], limit: int
    ) -> list[list[Group]]:
        """For each seeker, the other groups; in a wide table, only the most correlated few."""
        if self.size <= EXACT_UP_TO:
            return [[group for group in groups if not seeker & group] for seeker in seekers]
        own, theirs = self.members(seekers), self.members(groups).T.astype(float)
        pull = own @ self.affinity @ theirs / theirs.sum(axis=0)
        ranked = np.argsort(-pull, axis=1, kind="stable")[:, : limit + 1].tolist()
        return [
            [groups[g] for g in row if not seeker & groups[g]][: limit if len(seeker) < 12 else 1]
            for seeker, row in zip(seekers, ranked, strict=True)
        ]

    def members(self, groups: Sequence[Group]) -> Bools:
        members = np.zeros((len(groups), self.size), dtype=bool)
        rows = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
        members[rows, list(chain.from_iterable(groups))] = True
        return members


@dataclass(frozen=True)
class BlockMerge:
    """One step of the hierarchical search, and the BIC that it gained."""

    left: Group
    right: Group
    gain: float


def agglomerate(
    scorer: BlockScorer, groups: Sequence[Group], to_the_root: bool
) -> list[BlockMerge]:
    """Merge the pair of groups that gains most, again and again; at a loss too, if to the root."""
    groups, path = list(groups), []
    newest, gains = groups, dict[tuple[Group, Group], float]()
    while len(groups) > 1:
        partners = zip(newest, scorer.partners(newest, groups, 4), strict=True)
        pairs = [(group, other) for group, others in partners for other in others]
        scorer.learn([*groups, *(a | b for a, b in pairs)])
        gains |= {(a, b): scorer.total([a | b]) - scorer.total([a, b]) for a, b in pairs}
        left, right = max(gains, key=gains.__getitem__)
        if gains[left, right] < GAIN and not to_the_root:
            break
        path.append(BlockMerge(left, right, gains[left, right]))
        newest = [left | right]
        groups = [group for group in groups if group not in (left, right)] + newest
        gains = {
            pair: gain for pair, gain in gains.items() if left not in pair and right not in pair
        }
    return path


def best_cut(groups: Sequence[Group], path: Sequence[BlockMerge]) -> list[Group]:
    """The best partition made of the tree's branches, which need not all be cut at one height."""
    best = {group: (0.0, [group]) for group in groups}  # what a branch gains by staying in parts
    for merge in path:
        (left_gain, left), (right_gain, right) = best.pop(merge.left), best.pop(merge.right)
        gain, union = left_gain + right_gain - merge.gain, merge.left | merge.right
        best[union] = (gain, left + right) if gain > -GAIN else (0.0, [union])
    return [group for _, parts in best.values() for group in parts]


def move_locally(scorer: BlockScorer, groups: Sequence[Group]) -> list[Group]:
    """Move single variables, and merge groups, while the score rises."""
    groups = list(groups)
    for _ in range(min(scorer.size, EXACT_UP_TO)):
        moves: list[tuple[list[Group], list[Group]]] = []
        for home, others in zip(groups, scorer.partners(groups, groups, 3), strict=True):
            moves += [([home, other], [home | other]) for other in others]
        homes = {frozenset([j]): home for home in groups if len(home) > 1 for j in sorted(home)}
        for one, others in zip(homes, scorer.partners(list(homes), groups, 2), strict=True):
            home = homes[one]
            moves.append(([home], [home - one, one]))
            moves += [([home, other], [home - one, other | one]) for other in others]
        scorer.learn(group for old, new in moves for group in old + new)
        gains = [scorer.total(new) - scorer.total(old) for old, new in moves]
        if max(gains, default=0) < GAIN:
            break
        for _, (old, new) in sorted(
            (pair for pair in zip(gains, moves, strict=True) if pair[0] >= GAIN),
            key=lambda p: -p[0],
        ):
            if all(group in groups for group in old):
                groups = [group for group in groups if group not in old] + new
    return groups


def exact_partition(scorer: BlockScorer) -> list[Group]:
    """The best of all partitions, by dynamic programming over subsets."""
    members = (np.arange(2**scorer.size)[:, None] >> np.arange(scorer.size) & 1).astype(bool)
    scores = scorer.table(members).max(axis=1) + GAIN  # ties go to the finer partition
    best, first_block = np.empty(len(scores)), np.empty(len(scores), dtype=np.int64)
    fill_best_partitions(scores, best, first_block)
    groups, rest = [], len(scores) - 1
    while rest:
        groups.append(frozenset(np.flatnonzero(members[first_block[rest]]).tolist()))
        rest ^= first_block[rest]
    return groups


def singletons(size: int) -> list[Group]:
    return [frozenset([j]) for j in range(size)]


def quick_among(models: Sequence[str]) -> Sequence[str]:
    return [model for model in models if model in QUICK_MODELS] or models


def propose(problem: EMProblem, moments: Moments, models: Sequence[str], exact: bool) -> Structure:
    """The best structure found: a partition under the quick models, then refined under all."""
    quick, full = (
        BlockScorer(problem, moments, quick_among(models)),
        BlockScorer(problem, moments, models),
    )
    alone = singletons(quick.size)
    if exact and quick.size <= EXACT_UP_TO:
        groups = exact_partition(full if quick.size <= 8 else quick)
    else:
        groups = move_locally(quick, best_cut(alone, agglomerate(quick, alone, to_the_root=True)))
    groups = best_cut(groups, agglomerate(full, groups, to_the_root=False))
    if exact and quick.size <= EXACT_UP_TO:
        groups = move_locally(full, groups)
    return full.structure(groups)
