"""Ctrl-C stops a fit, and a progress bar changes nothing."""

import _thread
import threading
from contextlib import contextmanager

import pytest

import mapmix as mm
from mapmix.inference.em import problem
from mapmix.inference.em.search import workers


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_an_interrupt_ends_a_compiled_loop_that_would_run_for_years(monkeypatch, n_jobs):
    iterate, first, ended = problem.iterate, threading.Lock(), threading.Event()

    def interrupted(*arguments):
        if first.acquire(blocking=False):
            _thread.interrupt_main()
        result = iterate(*arguments)
        ended.set()
        return result

    monkeypatch.setattr(problem, "iterate", interrupted)
    X = mm.datasets.load("faithful")
    with pytest.raises(KeyboardInterrupt):
        mm.fit_block_mixture(X, 2, tol=0, max_iter=10**15, n_jobs=n_jobs)
    assert ended.wait(300)  # The limit only keeps a failure from hanging.


def test_progress_only_rises_stays_within_its_total_and_changes_nothing(monkeypatch):
    X, steps, bars = mm.datasets.load("iris"), [], []

    @contextmanager
    def bar(description, total, show):
        bars.append((total, show))
        yield steps.append

    expected = mm.fit_block_mixture(X).table()
    monkeypatch.setattr(workers, "progress_bar", bar)
    assert mm.BlockGaussianMixture(progress=True).fit(X).result_.table().equals(expected)
    ((total, show),) = bars
    assert show
    assert total / 2 < sum(steps) <= total
    assert min(steps) >= 0
