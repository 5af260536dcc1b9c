import os
import signal
import subprocess
import time

import numpy as np
import pandas as pd
import pytest

import ensemble_sim as es
from tests.small import COMMAND, TOML, small


def assert_identical(results, expected):
    pd.testing.assert_frame_equal(results.trials, expected.trials, check_exact=True)


def test_two_workers_give_the_numbers_of_one_and_outlive_a_death(tmp_path):
    marker = str(tmp_path / "died")
    doomed = es.simulate(small(), "points", trial=2).observation.samples[0]

    def dies_once(observation):
        if not os.path.exists(marker):
            os.mkdir(marker)
            os.kill(os.getpid(), signal.SIGKILL)
        return observation.projections.backward(observation.samples)

    def always_dies_on_one_trial(observation):
        if observation.samples[0] == doomed:
            os.kill(os.getpid(), signal.SIGKILL)
        return observation.offset

    scenario = small({"schemes.own": {"kind": "rademacher", "decoder": dies_once}})
    assert_identical(es.run(scenario, workers=2), es.run(scenario, workers=1))
    assert os.path.exists(marker)

    results = es.run(small({"schemes.points.decoder": always_dies_on_one_trial}), workers=2)
    assert results.failures[["scheme", "trial"]].values.tolist() == [["points", 2]]
    assert "worker died" in results.failures["error"].iloc[0]
    assert results.trials["mse"].count() == 7


def test_a_dask_cluster_needs_no_shared_disk(tmp_path):
    distributed = pytest.importorskip("distributed")
    path = tmp_path / "field.npy"
    np.save(path, np.random.default_rng(0).normal(size=(200, 8, 8)))
    scenario = small({"field": {"kind": "file", "path": path, "train": 0.98}, "network": {}})
    expected = es.run(scenario, workers=1)

    def hide(path=str(path)):
        import sys

        def refuse(event, arguments):
            if event == "open" and str(arguments[0]) == path:
                raise FileNotFoundError(path)

        sys.addaudithook(refuse)

    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with (
        distributed.LocalCluster(host="127.0.0.1", **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        client.run(hide)
        assert_identical(es.run(scenario, scheduler=cluster.scheduler_address), expected)
        assert_identical(es.run(scenario, executor=client), expected)


def stored_trials(folder):
    try:
        return len(es.open_results(folder).trials)
    except es.InputError:
        return 0


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_run_keeps_its_trials_and_resumes_to_the_same_numbers(tmp_path, stop):
    (tmp_path / "study.toml").write_text(TOML)
    out = tmp_path / "out"
    arguments = ["run", "study.toml", "--out", "out", "--set", "trials=600", "--workers", "2"]
    with subprocess.Popen(
        [*COMMAND, *arguments],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
        # A test runner in the background ignores Ctrl-C, and its children would inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        while not (seen := stored_trials(out)) and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(stop)
        said = process.communicate(timeout=60)[1]
    if stop == signal.SIGINT:
        assert process.returncode == 130
        assert "the same command resumes" in said
        assert "Traceback" not in said
    kept = stored_trials(out)
    assert 0 < seen <= kept < 1200
    scenario = small({"trials": 600})
    resumed = es.run(scenario, out=out, workers=1, figures=False)
    assert resumed.computed == 1200 - kept
    assert_identical(resumed, es.run(scenario, workers=1))
