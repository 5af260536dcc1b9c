import itertools
import os
import signal
import subprocess
import sys
import time
import types
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numba.core import event

import ensemble_sim as es
from ensemble_sim.study.execution import dispatch, pools, progress, worker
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


def test_small_cases_share_a_task_and_each_trial_runs_once(monkeypatch):
    # With time enough for any task, only the line's share decides how many cases one takes.
    monkeypatch.setattr(dispatch, "TASK_SECONDS", 1e3)
    sizes = []

    class Counting(ThreadPoolExecutor):
        def submit(self, function, name, study, parts):
            sizes.append(len(parts))
            return super().submit(function, name, study, parts)

    scenario = small({"trials": 2, "sweep.seed": range(30)})
    expected = es.run(scenario, workers=1)
    with Counting(1) as executor:
        assert_identical(es.run(scenario, executor=executor, workers=2), expected)
        assert max(sizes) > 10
        monkeypatch.setattr(worker, "TASK_SECONDS", 0.0)  # each task is cut off after one trial
        assert_identical(es.run(scenario, executor=executor, workers=2), expected)


def test_a_task_that_is_cut_off_builds_no_case_that_it_does_not_run(monkeypatch):
    built = []
    study = types.SimpleNamespace(case=lambda point, scheme, changes: built.append(point))
    monkeypatch.setattr(worker, "_studies", {"study": study})
    monkeypatch.setattr(worker, "TASK_SECONDS", -1.0)
    parts = [((point, "points", {}), lambda case, trial: trial, [7]) for point in range(3)]
    (batch,) = worker.run_remotely("study", None, parts)
    assert (batch.results, built) == ([7], [0])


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


def test_a_cluster_with_no_workers_says_so_and_runs_once_one_joins(monkeypatch):
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 0, "processes": False, "protocol": "tcp", "dashboard_address": None}
    with distributed.LocalCluster(host="127.0.0.1", threads_per_worker=1, **options) as cluster:
        said = []
        monkeypatch.setattr(pools, "say", lambda text: (said.append(text), cluster.scale(1)))
        results = es.run(small(), scheduler=cluster.scheduler_address)
    assert len(said) == 1
    assert "has no workers" in said[0]
    assert results.trials["mse"].count() == 8


@pytest.mark.parametrize("workers", [1, 2])
def test_every_trial_reads_the_files_as_they_were_when_the_run_began(tmp_path, workers):
    field, weights = str(tmp_path / "field.npy"), str(tmp_path / "weights.npy")
    np.save(field, np.arange(64.0))
    np.save(weights, np.random.default_rng(0).normal(size=(24, 64)))

    def rewrites(observation):
        np.save(field, np.ones(64))
        np.save(weights, np.eye(24, 64))
        return observation.offset

    changes = {
        "field": {"kind": "file", "path": field},
        "network": {},
        "schemes.points": {"kind": "weights", "path": weights, "decoder": "linear"},
        "sweep.seed": range(6),
    }
    unmoved = {"schemes.chips.decoder": lambda observation: observation.offset}
    expected = es.run(small(changes | unmoved), workers=1)
    results = es.run(small(changes | {"schemes.chips.decoder": rewrites}), workers=workers)
    assert np.load(field).sum() == 64
    assert_identical(results, expected)


def test_a_message_names_the_users_file_and_its_copy_is_deleted(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    np.save(weights := tmp_path / "weights.npy", np.ones((5, 64)))
    with pytest.raises(es.InputError) as refusal:
        es.run(small({"schemes.points": {"kind": "weights", "path": weights}}))
    assert f"{weights} has 5 rows" in str(refusal.value)
    assert list(tmp_path.iterdir()) == [weights]


def test_a_folder_of_files_is_one_input_whose_every_file_counts(tmp_path):
    (logs := tmp_path / "logs").mkdir()
    values = np.random.default_rng(0).normal(size=(3, 10, 8, 8))
    for day in (0, 1):
        np.save(logs / f"day{day}.npy", values[day])
    changes = {"network": {}, "trials": 1}
    whole = es.run(small(changes | {"field": {"values": np.concatenate(values[:2])}}))
    scenario = small(changes | {"field": {"kind": "file", "path": logs}})
    with ThreadPoolExecutor(1) as executor:
        results = es.run(scenario, out=tmp_path / "out", executor=executor, figures=False)
    assert_identical(results, whole)
    np.save(logs / "day2.npy", values[2])
    with pytest.raises(es.InputError, match=r"field\.path was a file with digest"):
        es.run(scenario, out=tmp_path / "out")


def test_a_worker_lists_the_sweeps_points_once(monkeypatch):
    listings, list_points = [], es.Scenario.sweep_points
    monkeypatch.setattr(
        es.Scenario, "sweep_points", lambda self: listings.append(1) or list_points(self)
    )
    counts = []
    for points in (2, 20):
        with ThreadPoolExecutor(1) as executor:
            es.run(small({"sweep.seed": range(points), "trials": 1}), executor=executor)
        counts.append(len(listings))
        listings.clear()
    assert counts[0] == counts[1]


def test_a_decoder_that_exits_fails_its_trials():
    results = es.run(small({"schemes.points.decoder": lambda observation: sys.exit(0)}))
    assert (
        results.failures[["scheme", "error"]].values.tolist() == [["points", "SystemExit: 0"]] * 4
    )


def script(decoder_body, **options):
    source = f"""
import ctypes, signal, time
import ensemble_sim as es
from tests.small import small
signal.signal(signal.SIGINT, signal.default_int_handler)
def decoder(observation):
    {decoder_body}
es.run(small({{"schemes.points.decoder": decoder}}), **{options})
"""
    return subprocess.Popen(
        [sys.executable, "-c", source],
        cwd=Path(__file__).parents[2],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def test_a_crash_in_the_callers_process_names_its_scheme():
    with script("ctypes.string_at(0)") as process:
        said = process.communicate(timeout=100)[1]
    assert process.returncode != 0
    assert "a trial of schemes.points, which crashed" in said


def test_ctrl_c_ends_a_script_whose_decoder_hangs():
    with script("print('hanging', flush=True); time.sleep(600)", workers=1) as process:
        try:
            assert process.stdout.readline() == "hanging\n"
            process.send_signal(signal.SIGINT)
            assert "KeyboardInterrupt" in process.communicate(timeout=30)[1]
        finally:
            process.kill()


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


def test_a_terminated_run_leaves_no_copy_of_its_input(tmp_path):
    np.save(tmp_path / "field.npy", np.arange(64.0))
    (copies := tmp_path / "copies").mkdir()
    source = """
import time, ensemble_sim as es
def decoder(observation):
    print("decoding", flush=True)
    time.sleep(600)
es.run({"slots": 8, "field": "field.npy", "schemes": {"a": {"kind": "points", "decoder": decoder}}})
"""
    environment = os.environ | {"TMPDIR": str(copies), "PYTHONPATH": str(Path(__file__).parents[2])}
    options = {"cwd": tmp_path, "env": environment, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", source], **options) as process:
        try:
            assert process.stdout.readline().strip() == b"decoding"
            assert list(copies.rglob("field.npy"))
            process.terminate()
            assert process.wait(timeout=30) == -signal.SIGTERM
        finally:
            process.kill()
    assert not list(copies.iterdir())


def test_the_time_left_leaves_out_compiling_and_a_slow_start(monkeypatch):
    now, calls, reports = [0.0], itertools.count(), []

    def decoder(observation):
        call = next(calls)
        now[0] += 100 if call == 0 else 1
        if call in (0, 1):
            with event.trigger_event("numba:compiler_lock"):
                now[0] += 1000
        return observation.offset

    monkeypatch.setattr(worker, "time", types.SimpleNamespace(perf_counter=lambda: now[0]))
    monkeypatch.setattr(event, "timer", lambda: now[0])
    monkeypatch.setattr(progress, "_now_and_then", lambda *_, **__: lambda *a: reports.append(a))
    scenario = small({"schemes": {"a": {"kind": "points", "decoder": decoder}}})
    es.run(scenario, workers=1, progress=True)
    assert reports == [(1, 4, None), (2, 4, 2), (3, 4, 1), (4, 4, 0)]
