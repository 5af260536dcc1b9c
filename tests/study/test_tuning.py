"""A study chooses a scheme's settings and its decoder together, on held-out training snapshots."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import ensemble_sim as es
from ensemble_sim.study import trial
from ensemble_sim.study.cases import Case
from ensemble_sim.study.trial import world_of
from ensemble_sim.study.tuning import choose

NAMED = ("wiener", "mixture", "kalman", "linear")
SLOW = {"kind": "gaussian", "smoothness": 0.5, "time_correlation": 0.999, "train": 1000}


def recording(seed, count=200, nodes=24, trend=0.0, gaps=0.0, correlation=0.9):
    """A field that is smooth in space and autoregressive in time, at scattered stations."""
    rng = np.random.default_rng(seed)
    positions = rng.uniform(0, 100, (nodes, 2))
    root = np.linalg.cholesky(np.exp(-np.linalg.norm(positions[:, None] - positions, axis=2) / 60))
    values = rng.normal(size=(count, nodes)) @ root.T
    for t in range(1, count):
        values[t] = correlation * values[t - 1] + np.sqrt(1 - correlation**2) * values[t]
    values += trend * np.outer(np.linspace(0, 1, count), root @ rng.normal(size=nodes))
    values[rng.random(values.shape) < gaps] = np.nan
    return {"values": values + 280, "positions": positions}


def study(field, schemes, **top):
    return es.load({"slots": 3, "trials": 1, "field": field, "schemes": schemes, **top})


def errors(scenario):
    results = es.run(scenario, workers=1)
    assert results.failures.empty
    return results.summary().set_index("scheme")["mse"]


LOSSY = {"path_loss_db": 30.0, "path_loss_exponent": 2.0, "noise_power": 1e-12}
GENERATED = [
    (recording(0, trend=4.0), {}),
    (recording(1, correlation=0.998), {}),
    (recording(2, gaps=0.1), {}),
    (recording(3, correlation=0.3), LOSSY),
    (recording(4, count=50, nodes=60, trend=3.0), LOSSY),
]


@pytest.mark.parametrize("kind", ["rademacher", "points", "placed", "pca"])
def test_the_default_is_about_as_good_as_the_best_named_decoder(kind):
    named = (*NAMED, "kriging" if kind in ("points", "placed") else "amp")
    schemes = {name: {"kind": kind, "decoder": name} for name in ("auto", *named)}
    found = [errors(study(field, schemes, channel=channel)) for field, channel in GENERATED]
    ratios = [mse["auto"] / mse.min() for mse in found]
    assert np.exp(np.mean(np.log(ratios))) <= 1.15


def test_on_a_slow_field_pca_gets_a_long_cycle_and_beats_tracked_chips():
    schemes = {"pca": "pca", "chips": {"kind": "rademacher", "decoder": "kalman"}}
    scenario = study(SLOW, schemes, network={"grid": [8, 8]}, slots=4, rounds=150)
    trials = es.run(scenario, workers=1).trials.set_index("scheme")
    assert trials.loc["pca", "chosen"] == "kalman"
    assert trials.loc["pca", "cycle"] >= 8
    assert trials.loc["pca", "mse"] <= trials.loc["chips", "mse"]


def test_a_trial_of_one_round_is_not_tracked():
    results = es.run(study(SLOW, {"pca": "pca"}, network={"grid": [5, 5]}), workers=1)
    assert results.trials["chosen"].tolist() != ["kalman"]
    assert "cycle" not in results.trials


def test_the_real_scheme_is_played_with_fresh_seeds_on_snapshots_that_it_has_not_seen():
    field, seen = recording(5, count=100), []

    def spy(seed, briefing):
        seen.append((seed, briefing.known.training.count, briefing.known.offset))
        return np.random.default_rng(seed).normal(size=(3, 24))

    errors(study(field, {"own": spy}, power={"gain": "declared"}))  # so nothing is calibrated
    held_out = [entry for entry in seen if entry[1] == 56]
    real = [entry for entry in seen if entry[1] == 70]
    assert (len(held_out), len(real)) == (14, 30)
    assert len({seed for seed, *_ in seen}) == 44
    np.testing.assert_allclose(held_out[0][2], field["values"][:56].mean(axis=0))


def test_the_test_snapshots_do_not_move_the_choice():
    field = recording(6)
    other = {**field, "values": field["values"].copy()}
    other["values"][140:] = np.random.default_rng(0).normal(280, 9, (60, 24))
    first, second = (es.simulate(study(one, {"pca": "pca"})) for one in (field, other))
    assert first.reconstruct().chosen == second.reconstruct().chosen == "kalman"
    assert np.array_equal(
        first.observation.projections.matrix, second.observation.projections.matrix
    )


def test_the_choice_is_made_once_for_all_workers_and_trials(monkeypatch):
    calls, choice_of = [], trial.choice_of
    scenario = study(recording(7), {"pca": "pca", "points": "points"}, trials=6, rounds=5)
    alone = es.run(scenario, workers=1).trials
    monkeypatch.setattr(trial, "choice_of", lambda *a: calls.append(1) or choice_of(*a))
    with ThreadPoolExecutor(2) as executor:
        shared = es.run(scenario, executor=executor).trials
    assert not calls  # no trial made a choice of its own
    pd.testing.assert_frame_equal(shared, alone)


def test_rounds_decoded_by_hand_get_the_choice_of_a_run():
    scenario, estimate, squares = study(recording(8), {"pca": "pca"}, rounds=12), None, []
    for played in es.simulate_rounds(scenario):
        estimate = played.reconstruct(previous=estimate)
        squares.append((estimate.field - played.truth) ** 2)
    assert np.mean(squares) == pytest.approx(errors(scenario)["pca"], rel=1e-9)
    assert played.reconstruct("mixture").details["clusters"] >= 1


@pytest.mark.parametrize("kind", ["pca", "points"])
def test_a_warming_climate_is_tracked(kind):
    iris = pytest.importorskip("iris_sample_data")
    field = {"kind": "file", "path": f"{iris.path}/E1_north_america.nc"}
    scenario = study(field, {kind: kind}, slots=12, channel={"noise_power": 0})
    (row,) = es.run(scenario, workers=1).trials.itertuples()
    assert row.chosen == "kalman"
    assert row.mse < {"pca": 0.16, "points": 0.4}[kind]


def test_a_rival_that_halves_the_error_on_sparse_events_replaces_the_filter():
    rng = np.random.default_rng(0)
    values = np.eye(24)[rng.integers(24, size=400)] * rng.uniform(2, 5, (400, 1))
    field = {"values": values, "positions": rng.uniform(0, 100, (24, 2))}
    schemes = {name: {"kind": "rademacher", "decoder": name} for name in ("auto", "kalman")}
    mse = errors(study(field, schemes, slots=10))
    assert mse["auto"] < mse["kalman"] / 2


def test_tuning_never_asks_for_the_gain_that_was_calibrated_on_the_scored_rounds():
    values = np.random.default_rng(0).normal(size=(60, 6)).cumsum(axis=0)
    schemes = {"a": {"kind": lambda seed, briefing: np.eye(6)[:3], "every": 2}}
    scenario = es.load({"field": es.Field(values, np.arange(6.0)), "slots": 3, "schemes": schemes})
    knowledge = replace(world_of(Case.of(scenario, "a"), 0).knowledge, calibrate=pytest.fail)
    assert choose(scenario.schemes["a"], knowledge, 18).decoder is not None
