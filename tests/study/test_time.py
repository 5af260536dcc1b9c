"""A recording's times reach the decoder, and a lost round is scored with the last forecast."""

import numpy as np
import pandas as pd
import pytest

import ensemble_sim as es
from ensemble_sim.recovery.rounds import decode_round
from tests.small import small

HOURS = np.array([0, 2, 4, 8, 10, 58, 59, 107])


def rounds(times):
    values = np.random.default_rng(0).normal(size=(len(HOURS), 6))
    field = es.Field(values, np.arange(6.0), times=times)
    scenario = {"field": field, "slots": 3, "rounds": 3, "schemes": {"a": {"kind": "rademacher"}}}
    return list(es.simulate_rounds(scenario))


DATES = np.datetime64("2020-02-28T00:00:00") + HOURS.astype("timedelta64[h]")


@pytest.mark.parametrize("times", [HOURS, 500.0 - HOURS, DATES, DATES.tolist()])
def test_times_are_counted_in_usual_steps_of_the_training(times):
    seen = [played.observation for played in rounds(times)]
    assert seen[0].training.times.tolist() == [0, 1, 2, 4, 5]
    assert [observation.time for observation in seen] == [29, 29.5, 53.5]


def test_snapshots_without_times_are_one_step_apart():
    assert [played.observation.time for played in rounds(None)] == [5, 6, 7]


def test_a_missing_time_is_refused():
    with pytest.raises(es.InputError, match="none missing"):
        rounds(np.where(HOURS == 8, np.nan, HOURS))


def test_lost_rounds_take_the_forecast_and_call_no_decoder():
    def decoder(observation):
        assert observation.time == 29
        return es.Estimate(
            np.zeros(6), memory="kept", forecast=lambda t: es.Estimate(np.full(6, t))
        )

    first, *later = rounds(HOURS)
    estimate = first.reconstruct(decoder)
    for played in later:
        estimate = decode_round(decoder, None, played.field_time, np.zeros(6), estimate)
        assert (estimate.field == played.observation.time).all()
        assert (estimate.memory, estimate.chosen) == ("kept", "nothing received")


@pytest.mark.parametrize(
    ("index", "keys"),
    [
        (pd.Index(np.arange(6), name="time (h)"), {}),
        (pd.Index(1.7e9 + 3600 * np.arange(6), name="time"), {"time_unit": "s"}),
        (pd.to_timedelta(np.arange(6), "h").rename("time"), {}),
    ],
)
def test_times_in_a_stated_unit_pace_the_rounds_as_dates_do(index, keys):
    def energy(index, keys):
        values = pd.DataFrame(np.arange(12.0).reshape(6, 2), index, ["a", "b"])
        field = {"values": values, "positions": {"a": [0, 0], "b": [9, 0]}, "train": 2} | keys
        changes = {"field": field, "network": None, "slots": 2, "schemes.chips": None}
        study = small(changes | {"trials": 1, "radio.preset": "cc2420", "power.total": 1e-4})
        return es.run(study, workers=1).trials["energy"][0]

    hourly = energy(pd.date_range("2024", periods=6, freq="h"), {})
    assert energy(index, keys) == pytest.approx(hourly)
    assert energy(pd.Index(np.arange(6), name="time"), {}) < hourly / 100
