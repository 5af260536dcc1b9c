import numpy as np
import pytest

import ensemble_sim as es
from ensemble_sim.schemes import placed

SMOOTH = {
    "seed": 3,
    "slots": 5,
    "trials": 20,
    "rounds": 5,
    "field": {"kind": "gaussian", "train": 800},
    "network": {"grid": [7, 7], "sensor_noise_variance": 0.01},
    "channel": {"noise_power": "-20 dBm"},
}


def means(scenario, **schemes):
    trials = es.run({**scenario, "schemes": schemes}, workers=1).trials
    return trials.groupby("scheme")[["mse", "coverage"]].mean()


def test_placement_beats_chance_with_honest_error_bars():
    found = means(
        {**SMOOTH, "trials": 200},
        greedy={"kind": "placed", "decoder": "wiener"},
        qr={"kind": "placed", "method": "qr", "decoder": "wiener"},
        chance={"kind": "points", "decoder": "wiener"},
    )
    assert found.mse["greedy"] < found.mse["qr"] < found.mse["chance"]
    assert found.coverage.between(0.85, 0.95).all()


def test_sensors_are_chosen_once_for_all_trials(monkeypatch):
    calls, choose = [], placed.least_error
    monkeypatch.setattr(placed, "least_error", lambda *given: calls.append(1) or choose(*given))
    means({**SMOOTH, "seed": 4, "trials": 3}, one={"kind": "placed", "decoder": "wiener"})
    assert len(calls) == 1


def test_a_sensor_that_fails_after_training_costs_no_more_than_its_reading():
    random = np.random.default_rng(0)
    values = 280 + 5 * random.normal(size=(200, 1)) + 0.1 * random.normal(size=(200, 3))
    values[140:, 0] = np.nan
    field = {"kind": "array", "values": values, "positions": random.random((3, 2))}
    found = means({"slots": 3, "trials": 1, "field": field}, one={"kind": "placed"})
    assert found.mse["one"] < 1e-6


@pytest.mark.parametrize(
    ("scheme", "words"),
    [
        ({"kind": "placed"}, '"placed" scheme'),
        ({"kind": "points", "decoder": "kalman"}, '"kalman" decoder'),
    ],
)
def test_a_field_without_training_is_refused(scheme, words):
    with pytest.raises(es.InputError, match=rf"{words}.*field\.train"):
        means({**SMOOTH, "field": {"kind": "blocks"}, "network": {"nodes": 64}}, one=scheme)
