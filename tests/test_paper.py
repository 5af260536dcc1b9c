"""The results of Haupt and Nowak, through the whole simulator."""

import pytest

from analysis import paper_projections as paper

where_the_noise_is = pytest.mark.parametrize(
    "at_sensors", [False, True], ids=["channel", "sensors"]
)


@pytest.mark.parametrize(
    ("name", "least", "most"), [("blocks", 0.29, 0.39), ("spikes", 0.0025, 0.007)]
)
def test_the_two_experiments(name, least, most):
    errors = paper.experiment(name)
    assert len(errors) == 50
    assert least < errors.mean() < most


@where_the_noise_is
def test_the_error_on_a_sparse_signal_falls_as_one_over_the_slots(at_sensors):
    assert -1.15 < paper.rate(paper.sparse_signal(), 0.05, at_sensors, trials=24) < -0.85


@where_the_noise_is
def test_the_error_on_a_compressible_signal_falls_as_the_power_two_thirds(at_sensors):
    assert -0.8 < paper.rate(paper.compressible_signal(), 0.1, at_sensors, trials=40) < -0.58


@pytest.mark.parametrize("slots", [8, 32])
def test_point_samples_miss_a_spike_as_often_as_the_law_says(slots):
    errors, law = paper.lone_spike(nodes=16, slots=slots, trials=300), (1 - 1 / 16) ** slots
    assert set(errors.round(9)) == {0, 1}
    assert abs(errors.mean() - law) < 3 * (law * (1 - law) / len(errors)) ** 0.5
