import json
import os
import subprocess
import sys
import time

import pandas as pd
import pytest
from distributed import Client

import lulc_explorer as lx


@pytest.fixture
def cluster(tmp_path):
    """The address of a real scheduler on loopback, and the processes of its two workers."""
    file, started = tmp_path / "scheduler.json", []

    def start(*arguments):
        local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        command = [sys.executable, "-m", "dask", *arguments, *local, "--scheduler-file", file]
        environment = os.environ | {"NUMBA_NUM_THREADS": "1"}
        started.append(subprocess.Popen(command, env=environment, cwd=tmp_path, stderr=subprocess.DEVNULL))

    try:
        start("scheduler", "--port", "0")
        while not file.exists() or not file.read_text().rstrip().endswith("}"):
            assert started[0].poll() is None
            time.sleep(0.2)
        for name in "01":
            start("worker", "--nthreads", "1", "--no-nanny", "--name", f"worker {name}")
        yield json.loads(file.read_text())["address"], started[1:]
    finally:
        for process in started:
            process.kill()
            process.wait()


def test_a_cluster_that_loses_a_worker_gives_the_local_table(cover, box, cluster):
    address, workers = cluster
    sites, options = [box(20 + 25 * step, 100, 4) for step in range(8)], {"samples": 19, "placebos": 3}
    with Client(address, set_as_default=False) as client:
        client.wait_for_workers(2, timeout=300)

        def kill_a_busy_worker(done, total):
            names = {at: facts["name"] for at, facts in client.scheduler_info()["workers"].items()}
            busy = [names[at] for at, tasks in client.processing().items() if tasks]
            if done >= 3 and busy and all(worker.poll() is None for worker in workers):
                (victim := workers[int(busy[0][-1])]).kill()
                victim.wait()

        remote = lx.assess(cover, sites, scheduler=address, progress=kill_a_busy_worker, **options)
    assert sum(worker.poll() is not None for worker in workers) == 1
    assert remote["expected_ha"].count() == 8
    pd.testing.assert_frame_equal(remote, lx.assess(cover, sites, **options), check_exact=True)


def test_a_scheduler_that_is_not_there_is_named(cover, box, model):
    with pytest.raises(lx.LulcError, match="answers at nonsense://"):
        lx.assess(cover, [box(9, 9, 3)], model=model, scheduler="nonsense://127.0.0.1")
