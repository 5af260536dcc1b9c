"""Rounds that are paid for but not scored, and lifetimes that end with the network."""

import numpy as np
import pandas as pd
import pytest

import ensemble_sim as es

VALUES = np.random.default_rng(0).normal(size=(12, 6)).cumsum(axis=0)
DATES = np.datetime64("2020-02-28") + np.arange(12)
RECORDING = {"field": es.Field(VALUES, np.arange(6.0), times=DATES), "power": {"gain": "declared"}}
FRONT = {"field": {"kind": "front", "velocity": 9.0}, "network": {"nodes": 16}, "metric": "map_mse"}


def run(study, scheme="tree", **changes):
    scheme = {"kind": scheme} if isinstance(scheme, str) else scheme
    schemes = {"a": {"decoder": "linear", **scheme}}
    return es.run({"slots": 3, "trials": 2, "schemes": schemes, **study, **changes}, workers=1)


@pytest.mark.parametrize(
    ("study", "warm_up", "rounds"), [(FRONT, 2, 2), (FRONT, 3, 1), (RECORDING, 2, None)]
)
def test_a_warm_up_changes_only_what_is_scored(study, warm_up, rounds):
    study = study | {"radio": {"preset": "cc2420", "battery": 1e9}}
    whole, warmed = run(study, rounds=4), run(study, warm_up=warm_up, rounds=rounds)
    later = whole.rounds.query("round >= @warm_up")
    error = study.get("metric", "mse")
    np.testing.assert_allclose(warmed.trials[error], later.groupby("trial")[error].mean())
    costs = ["energy", "energy_per_round", "routing_energy", "worst_node_energy", "time"]
    pd.testing.assert_frame_equal(warmed.trials[costs], whole.trials[costs])
    pd.testing.assert_frame_equal(warmed.summary()[costs], whole.summary()[costs])
    if rounds != 1:
        columns = ["round", error, "energy"]
        np.testing.assert_array_equal(warmed.rounds[columns], later[columns])


def test_figures_show_the_scored_rounds():
    results = run(RECORDING, warm_up=2)
    for index, date in ((0, "2020-03-09"), (2, "2020-03-09"), (-1, "2020-03-10")):
        assert results.plot("fields", round=index, trial=1).get_suptitle().endswith(date)
    with pytest.raises(es.InputError, match="from 2 to 3"):
        results.plot("fields", round=1)


@pytest.mark.parametrize("keys", [{"warm_up": 4}, {"warm_up": 2, "rounds": 3}])
def test_a_warm_up_must_fit_into_a_recording(keys):
    with pytest.raises(es.InputError, match=r"warm_up \+ rounds: .* 4 held-out snapshots, not 5"):
        run(RECORDING, **keys)


def remembering(observation):
    field = np.zeros(16) if observation.memory is None else observation.memory.copy()
    field[observation.projections.indices] = observation.samples
    return es.Estimate(field, memory=field, forecast=lambda _: es.Estimate(field))


STILL = {"field": "terrain", "network": {"nodes": 16}, "slots": 4, "rounds": 8}


def test_a_cold_start_decides_no_lifetime():
    study = STILL | {"goal": {"mse": 1e-6}, "radio": {"round_period": 1.0}}
    scheme = {"kind": "points", "decoder": remembering}
    for warm_up, lifetime in ((2, 0), (3, 11)):
        trials = run(study, scheme, warm_up=warm_up).trials
        assert trials["lifetime"].tolist() == pytest.approx([lifetime] * 2)


@pytest.mark.parametrize(
    "scheme",
    [
        "points",
        {"kind": "points", "every": 2},
        {"kind": "tree", "report_change": 1.0},
        {"kind": lambda seed, briefing: np.eye(16)[:4]},
    ],
)
def test_a_lifetime_ends_when_no_node_can_send(scheme):
    def fail(ensemble):
        yield ensemble.until_round(5)
        is_fixed = isinstance(scheme, dict) and callable(scheme["kind"])
        ensemble.switch_off(np.arange(4 if is_fixed else 16))

    study = STILL | {"goal": {"mse": 1e12}, "radio": {"round_period": 1.0}, "processes": [fail]}
    trials = run(study, scheme).trials
    assert trials["lifetime"].tolist() == pytest.approx([5, 5])
    assert (trials["met_goal"].all(), trials["outlived_run"].any()) == (True, False)
