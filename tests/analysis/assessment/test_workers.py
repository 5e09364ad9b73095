import multiprocessing
import os
import sys
from threading import Lock

import cloudpickle
import pandas as pd
import psutil
import pytest
from distributed import LocalCluster

import lulc_explorer as lx
from lulc_explorer.analysis.assessment import jobs, workers
from lulc_explorer.store import Grid

OPTIONS = {"samples": 19, "placebos": 3, "totals": False}


def test_a_process_that_is_killed_is_replaced_and_none_listens_or_stays(
    cover, box, model, count_pixels, monkeypatch
):
    count_pixels("crops", 82)
    monkeypatch.setattr(workers, "CPU_COUNT", 1)
    cloudpickle.register_pickle_by_value(sys.modules[type(model).__module__])  # as a notebook's class is
    sites, seen = [box(20 + 25 * step, 100, 4) for step in range(workers.FEW_SITES)], set()
    others, environment = set(multiprocessing.active_children()), dict(os.environ)

    def kill_the_first(done, total):
        for child in set(multiprocessing.active_children()) - others - seen:
            assert not psutil.Process(child.pid).net_connections()
            if not seen:
                psutil.Process(child.pid).kill()
                child.join()
            seen.add(child)

    result = lx.run_assessment(cover, sites, model=model, processes=True, progress=kill_the_first, **OPTIONS)
    assert len(seen) == 2 and not any(child.is_alive() for child in seen)
    assert not model.problems and os.environ == environment
    local = lx.run_assessment(cover, sites, model=model, **OPTIONS)
    pd.testing.assert_frame_equal(result.sites, local.sites, check_exact=True)
    pd.testing.assert_frame_equal(result.measures, local.measures, check_exact=True)
    assert (result.measures["measure"] == "crops").sum() == len(sites)


@pytest.fixture
def cluster(tmp_path):
    """A real scheduler and two workers, which talk over loopback."""
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "local_directory": tmp_path}
    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=False,
        protocol="tcp",
        scheduler_kwargs={"dashboard": False},
        memory_limit=None,
        **local,
    ) as cluster:
        yield cluster


def test_a_cluster_that_loses_a_worker_gives_the_local_table(cover, box, cluster, count_pixels):
    count_pixels("crops", 82)
    sites, lost = [box(20 + 25 * step, 100, 2) for step in range(3)], []

    def drop_a_busy_worker(done, total):
        busy = [address for address, worker in list(cluster.scheduler.workers.items()) if worker.processing]
        if busy and not lost:
            lost.append(busy[0])
            cluster.sync(cluster.scheduler.remove_worker, busy[0], stimulus_id="lost")

    address, zones = cluster.scheduler_address, Grid.from_array(cover).wrap(cover.values // 20)
    options = {"covariates": {"zone": zones}, "categorical": "zone", **OPTIONS}
    remote = lx.run_assessment(cover, sites, scheduler=address, progress=drop_a_busy_worker, **options)
    jobs._regional_prior.cache_clear()
    local = lx.run_assessment(cover, sites, **options)
    assert (local.study.rules.model, local.study.rules.device) == ("neighborhood", "auto")
    assert lost and remote.sites["expected_ha"].count() == (remote.measures["measure"] == "crops").sum() == 3
    pd.testing.assert_frame_equal(remote.sites, local.sites, check_exact=True)
    pd.testing.assert_frame_equal(remote.measures, local.measures, check_exact=True)

    locked = type("Locked", (), {"name": "locked", "context": 1, "lock": Lock()})()
    with pytest.raises(lx.LulcError, match="cannot be sent to other processes"):
        lx.assess(cover, sites, model=locked, scheduler=address)


def test_a_scheduler_that_is_not_there_is_named(cover, box, model):
    with pytest.raises(lx.LulcError, match="answers at nonsense://"):
        lx.assess(cover, [box(9, 9, 3)], model=model, scheduler="nonsense://127.0.0.1")
