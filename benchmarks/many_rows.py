"""Long tables: 1,000,000 rows in memory, and 20,000,000 on two small workers, one of which dies.

For another size, run python -m benchmarks.many_rows ROWS. It writes 80 bytes a row to a temporary
folder, and starts a Dask cluster that listens on this computer alone.
"""

import os
import resource
import signal
import sys
import tempfile
import threading
from pathlib import Path

import numpy as np
import pandas as pd

import mapmix as mm
from benchmarks.harness import report, timed

SHARES = np.array([0.4, 0.3, 0.15, 0.1, 0.049, 0.001])
CENTRES = np.random.default_rng(1).normal(size=(len(SHARES), 10))
PART_ROWS, RARE = 250_000, len(SHARES) - 1


def part(index, n_rows=PART_ROWS):
    """Six log-normal groups in ten columns."""
    rng = np.random.default_rng(index)
    truth = rng.choice(len(SHARES), n_rows, p=SHARES)
    cells = np.exp(CENTRES[truth] + 0.35 * rng.normal(size=(n_rows, 10)))
    return pd.DataFrame(cells, columns=[f"m{j}" for j in range(10)]).assign(truth=truth)


def write_part(folder, index):
    part(index).drop(columns="truth").to_parquet(Path(folder, f"part-{index:05}.parquet"))


def truth_of(index):
    return part(index).truth.to_numpy()


def peak_gb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1e9 if sys.platform == "darwin" else 1e6
    )


def cross_table(truth, labels):
    return np.bincount(truth * 100 + labels, minlength=100 * len(SHARES)).reshape(1, -1, 100)


def report_groups(case, result, table):
    found, right = table[RARE].argmax(), table.max(axis=1).sum() / table.sum()
    recall, purity = (
        table[RARE, found] / table[[RARE]].sum(),
        table[RARE, found] / table[:, found].sum(),
    )
    figure = f"{result.n_clusters} groups, {right:.3%} right; of the rare one, {recall:.1%} found"
    report(case, f"{figure}, {purity:.1%} pure", "found", min(recall, purity) > 0.9)


def in_memory():
    frame = part(0, 1_000_000)
    truth = frame.pop("truth").to_numpy()
    mm.cluster(frame[:5000], subset=1000, draws=10, progress=False)  # compiles
    result, seconds = timed(lambda: mm.cluster(frame, n_jobs=2, seed=0, progress=False))
    figure, met = f"{seconds:.0f} s, {peak_gb():.2f} GB", seconds <= 60 and peak_gb() <= 2
    report("mm.cluster, 1,000,000 x 10 in memory, two cores", figure, "60 s, 2 GB", met)
    report_groups("", result, cross_table(truth, result.labels)[0])


def killing_a_worker(client, after, work):
    """The worker gets no warning, once the workers have run so many further tasks.

    Returns the work's result, and the number of tasks if no worker was killed.
    """

    def tasks_run():
        return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())

    def watch(start):
        while not finished.wait(0.5):
            if tasks_run() >= start + after:
                killed.append(min(client.run(os.getpid).values()))
                return os.kill(killed[0], signal.SIGKILL)

    finished, killed, start = threading.Event(), [], tasks_run()
    (watcher := threading.Thread(target=watch, args=[start])).start()
    try:
        return work(), tasks_run() - start if not killed else None
    finally:
        finished.set()
        watcher.join()


def on_a_cluster(n_rows):
    import dask.array as da
    import dask.dataframe as dd
    from dask import delayed
    from distributed import LocalCluster

    workers = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": "1.5GB", "silence_logs": 50}
    private = {"host": "127.0.0.1", "dashboard_address": None}
    private["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalCluster(**workers, **private) as cluster,
        cluster.get_client() as client,
    ):
        parts = range(n_rows // PART_ROWS)
        client.gather([client.submit(write_part, folder, index) for index in parts])
        X = dd.read_parquet(folder)
        truth = da.concatenate(
            [da.from_delayed(delayed(truth_of)(i), (PART_ROWS,), int) for i in parts]
        )

        def against_truth(result):
            shape = {"chunks": (1, len(SHARES), 100), "new_axis": (1, 2), "dtype": int}
            return da.map_blocks(cross_table, truth, result.labels, **shape).sum(axis=0).compute()

        def twice(name, fit, when):
            """The second time, a worker is killed when that share of the tasks have run."""
            (result, n_tasks), seconds = timed(lambda: killing_a_worker(client, np.inf, fit))
            worker = max(client.run(peak_gb).values())
            peaks = f"peaks of {worker:.2f} GB a worker, {peak_gb():.2f} the client"
            case = f"{name}, {len(truth):,} x 10 on two workers"
            report(case, f"{seconds:.0f} s; {peaks}", "1.5 GB", worker <= 1.5)
            report_groups("", result, against_truth(result))
            (again, spared), seconds = timed(lambda: killing_a_worker(client, when * n_tasks, fit))
            changed = int((again.labels != result.labels).sum().compute())
            figure, met = f"{seconds:.0f} s, {changed} labels changed", not (changed or spared)
            report("  again, with a worker killed", figure, "killed, and none changed", met)
            return result

        groups = twice("mm.cluster", lambda: mm.cluster(X, seed=0, progress=False), 0.75)
        model = {"init": groups.labels, "blocks": "single", "covariance": "VVV"}
        twice("EM from those labels", lambda: mm.fit_block_mixture(np.log(X), **model), 0.5)


def run(data):
    in_memory()
    on_a_cluster(20_000_000)


if __name__ == "__main__":
    from benchmarks import many_rows  # under the name by which the workers know it

    many_rows.on_a_cluster(int(sys.argv[1]))
