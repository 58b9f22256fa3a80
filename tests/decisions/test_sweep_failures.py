"""A sweep ends, and keeps its results, whatever happens to its cache, its workers or its scheduler."""

import json
import multiprocessing
import os
import tempfile
import threading
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest

from explorer.decisions.sweep import cache as sweep_cache
from explorer.decisions.sweep import dask_pool
from explorer.decisions.sweep.cache import PointCache
from explorer.decisions.sweep.runner import Runner
from explorer.decisions.sweep.task import run_task
from explorer.errors import InputError
from explorer.plan.options import Options
from tests.conftest import SHORT_CHIP

GEMM = "gemm:64x64x64"
SMALL_CHIP = SHORT_CHIP.replace("[8, 8]", "[2, 2]")


@pytest.fixture
def chip(write):
    return write("small.toml", SMALL_CHIP)


@pytest.fixture
def no_room(write, monkeypatch):
    """Nothing can be made under a file, even by root."""
    monkeypatch.setenv("CHIP_EXPLORER_CACHE", str(Path(write("full", "x")) / "cache"))


@pytest.fixture
def cluster(monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr(dask_pool, "PATIENCE_S", 1.5)
    monkeypatch.setattr(dask_pool, "_CHECK_EVERY_S", 0.1)
    place = {"host": "127.0.0.1", "protocol": "tcp://", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=0, threads_per_worker=1, processes=False, **place) as made:
        yield made


def test_a_cache_without_room_costs_no_result(command, chip, tiny_model, no_room):
    common = (chip, tiny_model, "--phase", "decode", "--batch", 2)
    found = command.json("sweep", *common, "--vary", "clock=1GHz,2GHz", "--workers", 1)
    assert "cannot be kept" in command.err
    for run, clock in zip(found["runs"], ("1GHz", "2GHz"), strict=True):
        alone = command.json("run", *common, "--set", f"clock={clock}")
        assert (run["model"], run["latency_s"]) == (alone["model"], alone["latency_s"])


def test_without_a_cache_a_point_still_runs_on_the_files_as_they_were(chip, no_room, monkeypatch):
    task = Runner()._ticket(Options(chip, GEMM)).task
    latency_s = run_task(task).outcome.run()["latency_s"]
    Path(chip).write_text(SMALL_CHIP.replace("3 TB/s", "3 GB/s"))
    assert run_task(task).outcome.run()["latency_s"] == latency_s

    monkeypatch.setattr(tempfile, "tempdir", os.environ["CHIP_EXPLORER_CACHE"])  # the whole disk is full
    assert "CHIP_EXPLORER_CACHE" in run_task(task).outcome.run()["error"]
    Path(chip).write_text(SMALL_CHIP)
    assert run_task(task).outcome.run()["latency_s"] == latency_s


def test_a_sweep_in_which_nothing_runs_lists_the_reasons_and_fails(command, chip):
    words = ("sweep", chip, GEMM, "--vary", "dtype=int8,fp4", "--workers", 1)
    assert command(*words) == 2
    assert "no int8" in command.out and "no fp4" in command.out and "no point of the sweep can run" in command.err
    assert command(*words, "--json") == 2
    assert [bool(run["error"]) for run in json.loads(command.out)["runs"]] == [True, True]


def test_the_cache_is_bounded_while_it_is_written(monkeypatch):
    monkeypatch.setattr(sweep_cache, "_LARGEST_BYTES", 200_000)
    cache = PointCache()
    for at in range(70):
        cache.write(str(at), bytes(6000))
        os.utime(cache.folder / str(at), (at, at))
        assert sum(path.stat().st_size for path in cache.folder.iterdir()) <= 200_000
    assert [bool(cache.read(str(at))) for at in (0, 45, 69)] == [False, True, True]


def test_a_changed_parent_or_sidecar_is_not_served_from_the_cache(write, chip, tiny_model):
    options = Options(write("child.toml", 'extends = "small.toml"\n'), tiny_model)
    keys = [Runner()._ticket(options).cache_key]
    Path(chip).write_text(SMALL_CHIP.replace("3 TB/s", "2 TB/s"))
    keys.append(Runner()._ticket(options).cache_key)
    write("tiny/hf_quant_config.json", {"quantization": {"quant_algo": "FP8"}})
    keys.append(Runner()._ticket(options).cache_key)
    assert len(set(filter(None, keys))) == 3


def test_workers_that_always_die_end_the_sweep(chip):
    others, is_over = set(multiprocessing.active_children()), threading.Event()

    def kill_each():
        while not is_over.wait(0.01):
            for worker in set(multiprocessing.active_children()) - others:
                worker.kill()

    killer = threading.Thread(target=kill_each)
    killer.start()
    try:
        with pytest.raises(InputError, match="none has finished"):
            list(Runner(workers=2).run(Options(chip, GEMM, batch=batch) for batch in range(1, 1000)))
    finally:
        is_over.set()
        killer.join()


@pytest.mark.parametrize("error", [OSError("handle is closed"), ValueError("bad value(s) in fds_to_keep")])
def test_a_pool_that_breaks_while_it_starts_a_worker_is_replaced(chip, monkeypatch, error):
    submit = ProcessPoolExecutor.submit

    def fail_once(*arguments):
        monkeypatch.setattr(ProcessPoolExecutor, "submit", submit)
        raise error

    monkeypatch.setattr(ProcessPoolExecutor, "submit", fail_once)
    (outcome,) = Runner(workers=1).run([Options(chip, GEMM)])
    assert outcome.run()["latency_s"] > 0


def test_a_cluster_without_workers_is_one_error(command, chip, cluster):
    words = ("sweep", chip, GEMM, "--vary", "batch=1", "--scheduler", cluster.scheduler_address)
    assert "the scheduler has no workers" in command.refusal(*words)


@pytest.mark.parametrize("lost", ["workers are gone", "scheduler no longer answers"])
def test_a_cluster_that_goes_away_ends_the_sweep(chip, cluster, lost, monkeypatch):
    cluster.scale(1)
    cluster.wait_for_workers(1)
    points = [Options(chip, GEMM, batch=batch) for batch in range(1, 200)]
    outcomes = Runner(scheduler=cluster.scheduler_address).run(points)
    first = next(outcomes)
    if lost == "workers are gone":
        monkeypatch.setattr(dask_pool, "RESTART_S", 0.5)
        cluster.scale(0)
    else:
        cluster.close()
    with pytest.raises(InputError, match=lost):
        list(outcomes)
    assert Runner()._ticket(points[0]).answer.outcome == first
