"""The search's jobs, spread over workers, with a progress bar and a prompt Ctrl-C."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from contextvars import copy_context
from threading import Thread
from typing import Any, TypeVar

import numpy as np
from joblib import Parallel, delayed

from mapmix.inference.progress import progress_bar

Result = TypeVar("Result")


class Workers:
    def __init__(self, n_jobs: int | None) -> None:
        # Made here, since joblib's choice of backend belongs to the caller's thread.
        self._parallel = Parallel(n_jobs=n_jobs, prefer="threads", return_as="generator")
        self._percent = 0.0
        self.cancelled = np.zeros(1, dtype=bool)  # an array, so that compiled loops can watch it

    def map(self, job: Callable[..., Result], cases: Sequence[Any], stages: int) -> list[Result]:
        """``job(*case)`` for each case. This is the first of about so many ``stages`` left."""
        results, share = [], (100 - self._percent) / stages
        for result in self._parallel(delayed(job)(*case) for case in cases):
            results.append(result)
            self._percent += share / len(cases)
        return results

    def run(self, work: Callable[[], Result], progress: bool) -> Result:
        """Python hears no signal in compiled code, so ``work`` gets a thread and this one waits."""
        outcome: Future[Result] = Future()

        def in_background() -> None:
            try:
                with self._parallel:
                    result = work()
                outcome.set_result(result)
            except BaseException as error:
                outcome.set_exception(error)

        thread, shown = Thread(target=copy_context().run, args=[in_background], daemon=True), 0
        try:
            thread.start()
            with progress_bar("Fitting mixtures", 100, progress) as advance:
                while not wait([outcome], timeout=0.1).done:
                    percent = min(int(self._percent), 99)
                    advance(percent - shown)
                    shown = percent
                advance(100 - shown)
        except BaseException:
            self.cancelled[0] = True
            wait([outcome], timeout=0.5)
            raise
        return outcome.result()
