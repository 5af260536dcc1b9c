"""The limits on memory, and the estimates that are held against them."""

import gc
import resource
import tracemalloc
import weakref

import numpy as np
import psutil
import pytest

import ensemble_sim as es
from ensemble_sim.core import memory
from ensemble_sim.study.cases import Case, cases_of
from ensemble_sim.study.sizes import table_need, trial_needs
from ensemble_sim.study.trial import run_trial
from tests.small import small

# About 8 GB of training snapshots, which no test here gets as far as drawing.
LARGE = {"field": {"kind": "spikes", "train": 100_000}, "network.nodes": 1024}


@pytest.fixture
def container(tmp_path, monkeypatch):
    def limit(groups, files):
        (tmp_path / "own").write_text(groups)
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        monkeypatch.setattr(memory, "_OWN_GROUPS", tmp_path / "own")
        monkeypatch.setattr(memory, "_ALL_GROUPS", tmp_path)

    return limit


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        ("0::/\n", {"memory.max": "1500000000\n"}),
        ("0::/job/step\n", {"job/memory.max": "1500000000\n", "job/step/memory.max": "max\n"}),
        ("3:cpu:/\n2:memory:/docker/a1\n", {"memory/memory.limit_in_bytes": "1500000000\n"}),
    ],
)
def test_a_containers_limit_refuses_a_trial_and_caps_the_workers(container, groups, files):
    container(groups, files)
    with pytest.raises(es.InputError, match=r"this container or job allows 1\.5 GB"):
        es.run(small(LARGE))
    with pytest.raises(es.InputError, match="the memory holds 2 for this study, not 3"):
        es.run(small(), workers=3)


@pytest.mark.skipif(not psutil.LINUX, reason="other systems do not enforce these limits")
@pytest.mark.parametrize(("kind", "used"), [("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data")])
def test_a_ulimit_refuses_what_would_pass_it(kind, used):
    kind = getattr(resource, kind)
    before = resource.getrlimit(kind)
    resource.setrlimit(kind, (getattr(psutil.Process().memory_info(), used) + 2**30, before[1]))
    try:
        with pytest.raises(es.InputError, match="ulimit leaves"):
            es.run(small(LARGE))
        assert es.run(small(), workers=1).failures.empty
    finally:
        resource.setrlimit(kind, before)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (LARGE | {"field.train": 1_000_000}, r"^field\.train: .*; lower field\.train"),
        ({"network.nodes": 2**20, "slots": 2**16}, r"^schemes\.chips: .*lower network\.nodes or"),
        ({"trials": 10**7}, "^trials: a table of 20,000,000 rows .*; lower trials or rounds"),
        ({"trials": 1, "rounds": 10**6}, "^rounds: .*; lower rounds"),
    ],
)
def test_a_refusal_blames_the_key_that_takes_the_memory(container, changes, message):
    container("0::/\n", {"memory.max": "3000000000"})
    with pytest.raises(es.InputError, match=message):
        es.run(small(changes))


def test_auto_is_charged_for_the_trained_decoders_just_where_it_tries_them():
    def need(decoder, slots):
        scheme = {"kind": "walsh", "decoder": decoder}
        large = {"field": SERIES | {"train": 30}, "network.nodes": 2**20, "slots": slots}
        (case,) = cases_of(small(large | {"schemes": {"one": scheme}}))
        return sum(part.size for part in trial_needs(case))

    assert need("auto", 100) >= need("wiener", 100) > 8 * 2**20 * 100
    assert need("auto", 1000) == pytest.approx(need("amp", 1000), rel=0.05)


def gappy_recording():
    generator = np.random.default_rng(0)
    values = generator.normal(size=(1502, 5)) @ generator.normal(size=(5, 64))
    values[generator.random(values.shape) < 0.1] = np.nan
    return {"values": values.reshape(-1, 8, 8), "train": 1500}


SERIES = {"kind": "gaussian", "time_correlation": 0.9}
MANY_SNAPSHOTS = {"field": SERIES | {"train": 10_000}, "slots": 4}
MANY_NODES = {"field": SERIES | {"train": 100}, "slots": 16, "network.nodes": 4096}


@pytest.mark.parametrize(
    ("changes", "scheme"),
    [
        (MANY_SNAPSHOTS | {"rounds": 2}, {"kind": "rademacher", "decoder": "kalman"}),
        (MANY_SNAPSHOTS, {"kind": "placed", "decoder": "linear"}),
        (MANY_NODES, {"kind": "pca", "decoder": "linear"}),
        (MANY_NODES, {"kind": "pca", "decoder": "linear", "cycle": 64}),
        (MANY_NODES, {"kind": "rademacher", "decoder": "wiener"}),
        ({"field": gappy_recording(), "slots": 4}, {"kind": "points", "decoder": "wiener"}),
        ({"rounds": 500}, {"kind": "points", "decoder": "linear"}),
    ],
)
def test_the_estimate_bounds_what_a_trial_allocates_and_is_not_far_above(changes, scheme):
    scenario = small({"trials": 1, "schemes": {"one": scheme}} | changes)
    es.run(scenario, workers=1)  # so that imports and compiling are not counted
    (case,) = cases_of(scenario)
    estimate = sum(need.size for need in [*trial_needs(case), table_need([case])])
    tracemalloc.start()
    try:
        assert es.run(scenario, workers=1).failures.empty
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak <= estimate <= 5 * peak


@pytest.mark.parametrize("scheme", ["cells", "pca"])
def test_a_trials_own_training_is_freed_when_the_next_trial_starts(scheme):
    """The collector of cycles counts objects and not bytes, so it would come gigabytes too late."""
    field = {"kind": "gaussian", "train": 20}
    scenario = small({"field": field, "network.layout": "random", "schemes": {"a": scheme}})
    case = Case.of(scenario, "a")
    snapshots = weakref.ref(case.scene(0).known.training.snapshots)
    gc.disable()
    try:
        run_trial(case, 0)
        assert snapshots() is not None
        case.scene(1)
        assert snapshots() is None
    finally:
        gc.enable()
