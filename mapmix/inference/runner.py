"""Run chains side by side in short rounds, with a progress bar and a prompt Ctrl-C."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import joblib
import numpy as np
from numpy.typing import NDArray

from mapmix.arrays import Floats, Ints
from mapmix.inference.chain import ACCEPTED, PROPOSED, QUANTITIES, Moves, Record, run_sweeps
from mapmix.inference.partition import Partition

_ROUND_SECONDS = 0.3


@dataclass
class Chain:
    """Everything that a worker needs, so that it may be another process or machine."""

    partition: Partition
    rng: np.random.Generator
    age: int = 0

    def advance(self, moves: Moves, n_sweeps: int, stored: Ints) -> tuple["Chain", Record]:
        record = run_sweeps(self.partition, moves, n_sweeps, self.rng, age=self.age, stored=stored)
        self.age += n_sweeps
        return self, record


@dataclass
class Draws:
    """The records of all chains so far. Labels are thinned to stay within ``budget`` bytes."""

    n_chains: int
    n_draws: int
    n_rows: int
    budget: int
    thin: int = 1
    done: int = 0
    best_labels: Ints | None = None
    best_rank: tuple[float, int] = (-np.inf, 0)
    proposed: int = 0
    accepted: int = 0
    quantities: Floats = field(init=False)
    labels: NDArray[Any] = field(init=False)

    def __post_init__(self) -> None:
        self.quantities = np.empty((self.n_chains, self.n_draws, len(QUANTITIES)))
        affordable = max(1, self.budget // (self.n_chains * self.n_rows))
        self.thin *= -(-self.n_draws // (affordable * self.thin))
        shape = (self.n_chains, -(-self.n_draws // self.thin), self.n_rows)
        self.labels = np.zeros(shape, dtype=np.int8)
        self._spacing = self.thin  # of the labels that chains hand over; ``thin`` may grow

    def to_store(self, n_sweeps: int) -> Ints:
        """Which of the next sweeps' labels to hand over."""
        return np.arange(-self.done % self._spacing, n_sweeps, self._spacing)

    def note_moves(self, records: list[Record]) -> None:
        for chain, record in enumerate(records):
            self.proposed += int(record.tally[PROPOSED])
            self.accepted += int(record.tally[ACCEPTED])
            # A tie goes to the first chain, wherever the rounds happen to end.
            if (rank := (float(record.best_log_joint[0]), -chain)) > self.best_rank:
                self.best_rank, self.best_labels = rank, record.best_labels

    def append(self, quantities: list[Floats], labels: list[NDArray[Any]], draws: Ints) -> None:
        """Add each chain's next draws; ``labels`` are those of the draws numbered ``draws``."""
        self._widen(max(int(each.max(initial=0)) for each in labels))
        kept, end = draws % self.thin == 0, self.done + len(quantities[0])
        for chain in range(self.n_chains):
            self.quantities[chain, self.done : end] = quantities[chain]
            rows = labels[chain] if kept.all() else labels[chain][kept]
            self.labels[chain, draws[kept] // self.thin] = rows
        self.done = end

    def _widen(self, largest_label: int) -> None:
        while largest_label > np.iinfo(self.labels.dtype).max:
            step = 2 if 2 * self.labels.nbytes > self.budget else 1
            self.labels = self.labels[:, ::step].astype(f"i{2 * self.labels.itemsize}")
            self.thin *= step


class Runner:
    """How sweeps are cut into rounds never changes the draws."""

    def __init__(
        self, chains: list[Chain], draws: Draws, n_jobs: int, report: Callable[[int], None]
    ) -> None:
        self.chains, self.draws, self.report = chains, draws, report
        self.interrupted = False
        self._parallel = joblib.Parallel(n_jobs, prefer="threads", max_nbytes=None, batch_size=1)
        self._round = max(1, 200_000 // chains[0].partition.clusters.rows.size)

    @contextmanager
    def running(self) -> Iterator[None]:
        """While in this block, Ctrl-C ends the run after the current round."""
        in_main_thread = threading.current_thread() is threading.main_thread()
        previous = signal.signal(signal.SIGINT, self._interrupt) if in_main_thread else None
        try:
            with self._parallel:
                yield
        finally:
            if previous is not None:
                signal.signal(signal.SIGINT, previous)

    def _interrupt(self, *_: object) -> None:
        if self.interrupted:
            raise KeyboardInterrupt
        self.interrupted = True

    def sweep(self, moves: Moves, n_sweeps: int, keep: bool) -> None:
        while n_sweeps > 0 and not self.interrupted:
            length, started = min(self._round, n_sweeps), time.perf_counter()
            stored = self.draws.to_store(length if keep else 0)
            advance = joblib.delayed(Chain.advance)
            results = self._parallel(advance(each, moves, length, stored) for each in self.chains)
            self.chains, records = map(list, zip(*results, strict=True))
            self.draws.note_moves(records)
            if keep:
                quantities, labels = [r.quantities for r in records], [r.labels for r in records]
                self.draws.append(quantities, labels, self.draws.done + stored)
            n_sweeps -= length
            self.report(length)
            self._round = max(1, int(length * _ROUND_SECONDS / (time.perf_counter() - started)))
