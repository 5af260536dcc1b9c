import itertools
from dataclasses import replace

import numpy as np
import pytest

from ensemble_sim.learning.priors.gaussian import fit_gaussian
from ensemble_sim.learning.weights.placement import _Sensors, least_error, pivoted_qr
from tests.learning.known_fields import dense, smooth_series, textbook_posterior

NODES = 14
PRIOR = fit_gaussian(smooth_series(500, NODES, length=2.0) * np.linspace(1, 3, NODES))
COSTS = PRIOR.node_variances


def error(sensors, sensor_noise=0.0, slot_noise=0.0):
    rows = np.eye(NODES)[list(sensors)]
    noise = sensor_noise * rows @ rows.T + slot_noise * np.eye(len(rows))
    return np.trace(textbook_posterior(PRIOR.mean, dense(PRIOR), rows, noise, 0.0)[1])


def test_running_updates_equal_a_fresh_posterior():
    sensors = _Sensors(PRIOR, 4, 0.1, 0.2)
    for node in (3, 9, 3, 12):
        sensors.add(node)
    sensors.drop_first()
    sensors.add(6)
    sensors.drop_first()
    now = error([3, 12, 6], 0.1, 0.2)
    assert sensors.chosen == [3, 12, 6]
    assert sensors.explained() == pytest.approx(COSTS.sum() - now)
    gains = [now - error([3, 12, 6, node], 0.1, 0.2) for node in range(NODES)]
    assert sensors.benefits() == pytest.approx(gains, rel=1e-5)
    slope = (error([3, 12, 6], 0.1, 0.2 + 1e-6) - now) / 1e-6
    assert sensors.harm_of_noise() == pytest.approx(slope, rel=1e-3)


@pytest.mark.parametrize(("sensor_noise", "snr"), [(0.0, np.inf), (0.5, np.inf), (0.1, 2.0)])
def test_greedy_is_near_the_best_of_all_sets_and_beats_qr(sensor_noise, snr):
    def cost(sensors):
        return error(sensors, sensor_noise, COSTS[list(sensors)].mean() / snr)

    best = min(map(cost, itertools.combinations_with_replacement(range(NODES), 3)))
    ours = cost(least_error(PRIOR, 3, COSTS, sensor_noise, snr))
    assert ours <= 1.03 * best
    assert ours <= cost(pivoted_qr(PRIOR, 3))


@pytest.mark.parametrize("flaw", ["gaps", "cost"])
def test_a_gappy_or_costly_node_gives_way(flaw):
    favorite = np.arange(NODES) == least_error(PRIOR, 2, COSTS, 0.0, 10.0)[0]
    prior = replace(PRIOR, gap_rates=0.5 * favorite) if flaw == "gaps" else PRIOR
    costs = COSTS * (1 + 20 * favorite) if flaw == "cost" else COSTS
    assert not favorite[least_error(prior, 2, costs, 0.0, 10.0)].any()


def test_qr_pivots_are_the_largest_remaining_columns():
    modes, expected = PRIOR.components[:5].copy(), []
    for _ in range(5):
        expected.append(np.argmax(np.square(modes).sum(axis=0)))
        column = modes[:, expected[-1]]
        modes -= np.outer(column, column @ modes) / (column @ column)
    assert pivoted_qr(PRIOR, 5).tolist() == expected


@pytest.mark.parametrize("rank", [0, 2])
@pytest.mark.parametrize("count", [1, 6, NODES, 20, 50])
def test_more_sensors_than_modes_or_nodes(rank, count):
    prior = fit_gaussian(smooth_series(30, 2)[:, :rank] @ smooth_series(2, NODES)[:rank])
    for sensors in (pivoted_qr(prior, count), least_error(prior, count, COSTS, 0.0, np.inf)):
        assert len(sensors) == count
        assert len(set(sensors)) == min(count, NODES)
    assert len(least_error(prior, count, COSTS, 0.1, 3.0)) == count
