import json
import multiprocessing
import subprocess
import sys
import time

import pytest

import quantboost as qb
from quantboost.cli.starter import write_starter


@pytest.fixture(scope="module")
def starter(tmp_path_factory):
    path = write_starter(tmp_path_factory.mktemp("starter"), 0.1, 40, 1000, 0)
    path.write_text(path.read_text().replace('"1y"', '"2mo"'))
    return path, qb.run_study(path)


def assert_same(results, expected):
    assert results.predictions.equals(expected.predictions)
    assert results.trials.equals(expected.trials)
    assert (results.forecast, results.trading) == (expected.forecast, expected.trading)


def start(*arguments):
    return subprocess.Popen(
        [sys.executable, "-m", *map(str, arguments)],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_killed_run_resumes(starter, tmp_path):
    run = start("quantboost", "run", starter[0], "--out", tmp_path)
    wait_for(lambda: len(list(tmp_path.glob("checkpoints/*.fit.json"))) >= 5)
    run.kill()
    run.wait()
    resumed = qb.run_study(starter[0], tmp_path)
    assert min(resumed.summary["run"]["fitted"], resumed.summary["run"]["reused"]) > 0
    assert_same(resumed, starter[1])


def test_an_interrupt_abandons_long_fits_and_keeps_finished_ones(study, tmp_path):
    def interrupt(stage, done, total):
        if done:
            raise KeyboardInterrupt

    endless = {"kind": "dart", "n_estimators": 100_000, "drop_rate": 1.0}  # hours of work
    models = {"ols": {"kind": "linear"}, "dart": endless}
    with pytest.raises(KeyboardInterrupt):
        qb.run_study(study(models=models), tmp_path, progress=interrupt)
    del models["dart"]
    assert qb.run_study(study(models=models), tmp_path).summary["run"]["reused"] > 0


def test_two_runs_share_a_folder(starter, tmp_path):
    runs = [start("quantboost", "run", starter[0], "--out", tmp_path) for _ in range(2)]
    assert [run.wait() for run in runs] == [0, 0]
    for number in (1, 2):
        assert_same(qb.Results(tmp_path, number), starter[1])


def test_dask_gives_the_local_results_even_if_a_worker_dies(starter, tmp_path):
    from distributed import Client

    contact, common = tmp_path / "scheduler.json", ["--host", "127.0.0.1", "--no-dashboard"]
    processes = [
        start(
            "dask",
            "scheduler",
            *common,
            "--dashboard-address",
            "127.0.0.1:0",
            "--port",
            0,
            "--scheduler-file",
            contact,
        )
    ]
    try:
        wait_for(lambda: contact.exists() and contact.read_text().endswith("}"))
        address = json.loads(contact.read_text())["address"]
        processes += [
            start("dask", "worker", address, *common, "--nthreads", 1, "--no-nanny")
            for _ in range(2)
        ]
        with Client(address) as client:
            client.wait_for_workers(2, timeout=60)
        assert_same(qb.run_study(starter[0], tmp_path / "whole", scheduler=address), starter[1])

        def kill_one(stage, done, total):
            if done == 5:
                processes[-1].kill()

        assert_same(
            qb.run_study(starter[0], tmp_path / "halved", scheduler=address, progress=kill_one),
            starter[1],
        )
        assert processes[-1].wait(10) != 0
    finally:
        for process in processes:
            process.kill()
            process.wait()
    with pytest.raises(qb.InputError, match="No Dask scheduler answers"):
        qb.run_study(starter[0], tmp_path / "none", scheduler=address)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_study_in_a_forked_worker_is_refused_and_does_not_hang(study, tmp_path):
    qb.run_study(study(models={"ols": {"kind": "linear"}}), tmp_path)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        started = pool.apply_async(qb.run_study, ["study.toml"])
        with pytest.raises(qb.InputError, match="spawn"):
            started.get(timeout=60)
