"""Work spread over a Dask cluster of processes gives the results of one thread."""

import joblib
import numpy as np
import pytest

import mapmix as mm

pytestmark = pytest.mark.slow
X = mm.datasets.load("faithful")


def chains(n_jobs):
    post = mm.sample(X, draws=100, tune=20, n_jobs=n_jobs, seed=1, progress=False)
    return post.labels, post.log_joint, post.best_visited.labels


def model_grid(n_jobs):
    fit = mm.BlockGaussianMixture(range(1, 5), n_init=2, n_jobs=n_jobs, random_state=1).fit(X)
    return fit.labels_, fit.covariances_, fit.result_.tried_bic


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    settings = {"n_workers": 2, "threads_per_worker": 1, "processes": True, "host": "127.0.0.1"}
    private = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with distributed.LocalCluster(**settings, **private) as cluster, cluster.get_client() as client:
        yield client


@pytest.mark.parametrize("work", [chains, model_grid])
def test_a_cluster_gives_identical_results(client, work):
    def tasks_done():
        return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())

    alone, before = work(n_jobs=1), tasks_done()
    with joblib.parallel_config(backend="dask"):
        spread = work(n_jobs=-1)
    assert tasks_done() > before
    for theirs, ours in zip(spread, alone, strict=True):
        np.testing.assert_array_equal(theirs, ours)
