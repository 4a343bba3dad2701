"""Run chains side by side in short rounds, with a progress bar and a prompt Ctrl-C."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import joblib
import numpy as np

from mapmix.arrays import Ints
from mapmix.inference.mcmc.chain import Moves, run_sweeps
from mapmix.inference.mcmc.latent import Latent
from mapmix.inference.mcmc.store import Draws, Stretch
from mapmix.inference.state.partition import Partition

_ROUND_SECONDS = 0.3
_SWEEPS_A_REDRAW = 5  # of missing cells or structure, which cost far more than a sweep


@dataclass
class Chain:
    """Everything that a worker needs, so that it may be another process or machine."""

    partition: Partition
    latent: Latent
    rng: np.random.Generator
    age: int = 0

    def advance(self, moves: Moves, n_sweeps: int, stored: Ints) -> tuple["Chain", list[Stretch]]:
        """Sweep, and keep the labels of the sweeps numbered in ``stored``."""
        stretches, has_latent = [], len(self.latent.vector) > 0
        while n_sweeps > 0:
            length = n_sweeps
            if has_latent:
                length = min(length, _SWEEPS_A_REDRAW - self.age % _SWEEPS_A_REDRAW)
                if self.age % _SWEEPS_A_REDRAW == 0:
                    self.latent, labels = self.latent.redrawn(self.partition.labels, self.rng)
                    self.partition = Partition(self.latent.X, self.latent.model, labels)
            now = stored[stored < length]
            record = run_sweeps(self.partition, moves, length, self.rng, age=self.age, stored=now)
            stretches.append(Stretch(record, self.latent.vector))
            self.age += length
            n_sweeps, stored = n_sweeps - length, stored[len(now) :] - length
        return self, stretches


class Runner:
    """How sweeps are cut into rounds never changes the draws."""

    def __init__(
        self, chains: list[Chain], draws: Draws, n_jobs: int, report: Callable[[int], None]
    ) -> None:
        self.chains, self.draws, self.report = chains, draws, report
        self.interrupted = False
        self._parallel = joblib.Parallel(n_jobs, prefer="threads", max_nbytes=None, batch_size=1)
        self._round = int(np.clip(200_000 // chains[0].partition.clusters.rows.size, 1, 200))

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
            self.chains = [chain for chain, _ in results]
            for number, (_, stretches) in enumerate(results):
                self.draws.take(number, stretches, keep)
            self.draws.done += length if keep else 0
            n_sweeps -= length
            self.report(length)
            self._round = max(1, int(length * _ROUND_SECONDS / (time.perf_counter() - started)))
