"""Choosing the columns' partition into blocks, for fixed responsibilities.

The paper names a hierarchical search without giving its steps: the one below is a reconstruction.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mapmix.inference.em.problem import EMProblem
from mapmix.inference.em.search.block_scores import EXACT_UP_TO, GAIN, BlockScorer, ColumnSet
from mapmix.inference.em.steps.state import Moments
from mapmix.inference.subsets import best_partition
from mapmix.models.covariance_structure import Structure

QUICK_MODELS = ("EEI", "VVI", "EEE", "VEE", "VVV")  # the partition is first sought with these


@dataclass(frozen=True)
class BlockMerge:
    """One step of the hierarchical search, and the BIC that it gained."""

    left: ColumnSet
    right: ColumnSet
    gain: float


def agglomerate(
    scorer: BlockScorer, blocks: Sequence[ColumnSet], to_the_root: bool
) -> list[BlockMerge]:
    """Merge the pair of blocks that gains most, again and again; at a loss too, if to the root."""
    blocks, path = list(blocks), []
    newest, gains = blocks, dict[tuple[ColumnSet, ColumnSet], float]()
    while len(blocks) > 1:
        partners = zip(newest, scorer.partners(newest, blocks, 4), strict=True)
        pairs = [(block, other) for block, others in partners for other in others]
        scorer.learn([*blocks, *(a | b for a, b in pairs)])
        gains |= {(a, b): scorer.total([a | b]) - scorer.total([a, b]) for a, b in pairs}
        left, right = max(gains, key=gains.__getitem__)
        if gains[left, right] < GAIN and not to_the_root:
            break
        path.append(BlockMerge(left, right, gains[left, right]))
        newest = [left | right]
        blocks = [block for block in blocks if block not in (left, right)] + newest
        gains = {
            pair: gain for pair, gain in gains.items() if left not in pair and right not in pair
        }
    return path


def best_cut(blocks: Sequence[ColumnSet], path: Sequence[BlockMerge]) -> list[ColumnSet]:
    """The best partition made of the tree's branches, which need not all be cut at one height."""
    best = {block: (0.0, [block]) for block in blocks}  # what a branch gains by staying in parts
    for merge in path:
        (left_gain, left), (right_gain, right) = best.pop(merge.left), best.pop(merge.right)
        gain, union = left_gain + right_gain - merge.gain, merge.left | merge.right
        best[union] = (gain, left + right) if gain > -GAIN else (0.0, [union])
    return [block for _, parts in best.values() for block in parts]


def move_locally(scorer: BlockScorer, blocks: Sequence[ColumnSet]) -> list[ColumnSet]:
    """Move single columns, and merge blocks, while the score rises."""
    blocks = list(blocks)
    for _ in range(min(scorer.size, EXACT_UP_TO)):
        moves: list[tuple[list[ColumnSet], list[ColumnSet]]] = []
        for home, others in zip(blocks, scorer.partners(blocks, blocks, 3), strict=True):
            moves += [([home, other], [home | other]) for other in others]
        homes = {frozenset([j]): home for home in blocks if len(home) > 1 for j in sorted(home)}
        for one, others in zip(homes, scorer.partners(list(homes), blocks, 2), strict=True):
            home = homes[one]
            moves.append(([home], [home - one, one]))
            moves += [([home, other], [home - one, other | one]) for other in others]
        scorer.learn(block for old, new in moves for block in old + new)
        gains = np.array([scorer.total(new) - scorer.total(old) for old, new in moves])
        if not (gains >= GAIN).any():
            break
        for index in np.argsort(-gains, kind="stable")[: (gains >= GAIN).sum()]:
            old, new = moves[index]
            if all(block in blocks for block in old):
                blocks = [block for block in blocks if block not in old] + new
    return blocks


def exact_partition(scorer: BlockScorer) -> list[ColumnSet]:
    """The best of all partitions, by dynamic programming over subsets."""
    members = (np.arange(2**scorer.size)[:, None] >> np.arange(scorer.size) & 1).astype(bool)
    scores = scorer.table(members).max(axis=1) + GAIN  # ties go to the finer partition
    alone = 2 ** np.arange(scorer.size)
    scores[alone] = np.maximum(scores[alone], -1e12)  # so that some partition has a score
    return sorted((frozenset(part.tolist()) for part in best_partition(scores)), key=min)


def quick_among(models: Sequence[str]) -> Sequence[str]:
    return [model for model in models if model in QUICK_MODELS] or models


def propose(problem: EMProblem, moments: Moments, models: Sequence[str], exact: bool) -> Structure:
    """The best structure found: a partition under the quick models, then refined under all."""
    quick, full = (
        BlockScorer(problem, moments, quick_among(models)),
        BlockScorer(problem, moments, models),
    )
    alone = [frozenset([j]) for j in range(quick.size)]
    if exact and quick.size <= EXACT_UP_TO:
        blocks = exact_partition(full if quick.size <= 8 else quick)
    else:
        blocks = move_locally(quick, best_cut(alone, agglomerate(quick, alone, to_the_root=True)))
    blocks = best_cut(blocks, agglomerate(full, blocks, to_the_root=False))
    if exact and quick.size <= EXACT_UP_TO:
        blocks = move_locally(full, blocks)
    return full.structure(blocks)
