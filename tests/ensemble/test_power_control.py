import numpy as np
import pytest
from scipy.optimize import minimize

import ensemble_sim as es
from ensemble_sim.radio.control import optimal

INDEPENDENT = {"kind": "gaussian", "length": 1e-3, "time_correlation": 0.0, "train": 0}


def load(scheme, snr_db=10, field=INDEPENDENT, nodes=20, **top):
    return es.load(
        {
            "slots": 1,
            "field": field,
            "network": {"nodes": nodes},
            "channel": {"fading": "rayleigh", "noise_power": 1e-3},
            "power": {"per_node": 1e-3 * 10 ** (snr_db / 10)},
            "schemes": {"one": scheme},
            **top,
        }
    )


@pytest.mark.parametrize("seed", range(6))
def test_the_optimal_policy_is_the_one_that_a_general_solver_finds(seed):
    rng = np.random.default_rng(seed)
    gains = rng.normal(size=6) + 1j * rng.normal(size=6)
    uplink = es.Uplink(
        gains, rng.uniform(0.5, 2, 6), rng.uniform(0.2, 3, 6), 10.0 ** rng.uniform(-2, 1)
    )

    def error(amplitudes):
        scale = uplink.scale(amplitudes**2)
        misses = abs(gains) * amplitudes / scale - np.sqrt(uplink.demand)
        return misses @ misses + uplink.noise_power / scale**2

    bounds = [(1e-6, limit**0.5) for limit in uplink.limits]
    searched = minimize(error, np.sqrt(uplink.limits), bounds=bounds, tol=1e-14).fun
    assert error(np.sqrt(optimal(uplink))) == pytest.approx(searched, rel=1e-6)


@pytest.mark.parametrize(
    ("control", "snr_db", "mse"),
    [("optimal", 0, 0.0085), ("optimal", 20, 0.00078), ("full", 10, 0.0104)],
)
def test_the_error_of_the_mean_of_twenty_readings(control, snr_db, mse):
    rounds = es.simulate_rounds(load({"kind": "mean", "control": control}, snr_db, rounds=1500))
    squares = np.array([(one.reconstruct().field - one.truth).mean() ** 2 for one in rounds])
    assert squares.mean() == pytest.approx(mse, abs=3 * squares.std() / np.sqrt(len(squares)))


def test_at_full_power_the_sum_is_made_of_the_rounds_own_gains():
    scenario = load({"kind": "mean", "control": "full"}).replace(
        {"channel.noise_power": 0.0, "channel.path_loss_exponent": 2.0}
    )
    played = es.simulate(scenario)
    assert played.received[0] == pytest.approx(0.1 * abs(played.gains) @ played.truth)
    assert played.observation.samples == pytest.approx(
        played.observation.projections @ played.truth
    )


def test_rician_gains_have_their_direct_path_and_unit_power():
    changes = {"channel.fading": "rician", "channel.estimation_error": 0.1}
    gains = es.simulate(load("rademacher", field="blocks", nodes=40_000).replace(changes)).gains
    assert np.mean(abs(gains) ** 2) == pytest.approx(1, abs=0.02)
    assert gains.mean() == pytest.approx((0.9 * 4 / 5) ** 0.5, abs=0.01)


def test_the_pilots_that_a_policy_needs_are_charged_beside_the_slots():
    inverted, controlled = (
        es.simulate(load({"kind": "mean", "control": control})).metrics
        for control in ("inversion", "optimal")
    )
    assert (inverted["channel_uses"], controlled["channel_uses"]) == (1, 21)
    burst = controlled["radiated_power"] * 16e-6
    assert controlled["radiated_energy"] == pytest.approx(burst + 20 * 0.01 * 16e-6)


@pytest.mark.parametrize("kind", ["rademacher", "cells", "matched", "points"])
@pytest.mark.parametrize("control", ["optimal", "full"])
def test_no_node_exceeds_its_limit_and_no_gain_reveals_a_fixed_field(kind, control):
    scenario = load({"kind": kind, "control": control}, 20, "heavisine", nodes=256, slots=128)
    played = es.simulate(scenario)
    if kind != "points":  # a point's limit holds on average over the seeds
        assert (played.node_energy / 16e-6 <= 0.1 * (1 + 128) * (1 + 1e-9)).all()
    if kind == "rademacher" and control == "full":
        sizes = abs(played.observation.projections.toarray()[0] / played.gains)
        np.testing.assert_allclose(sizes, sizes[0])
    assert np.mean((played.reconstruct().field - played.truth) ** 2) < 0.15 * played.truth.var()


def test_a_users_policy_sets_each_nodes_power():
    def stronger_half(uplink):
        return uplink.limits * (abs(uplink.gains) > np.median(abs(uplink.gains)))

    played = es.simulate(load({"kind": "mean", "control": stronger_half}))
    sent = played.observation.projections.toarray()[0] > 0
    assert np.array_equal(sent, abs(played.gains) > np.median(abs(played.gains)))


@pytest.mark.parametrize(
    ("scheme", "field", "message"),
    [
        ({"kind": "mean", "control": lambda up: 2 * up.limits}, INDEPENDENT, "its limit of 0.01 W"),
        ({"kind": "mean", "control": lambda up: [1.0]}, INDEPENDENT, "for each of the 20 nodes"),
        ({"kind": "mean", "control": "optimum"}, INDEPENDENT, 'control: .* did you mean "optimal"'),
        ({"kind": "tdma", "control": "full"}, INDEPENDENT, "control is for analog schemes"),
        ({"kind": "tdma", "coherence_rounds": 5}, INDEPENDENT, "coherence_rounds is for analog"),
        ("mean", "terrain", "set field.offset"),
    ],
)
def test_what_cannot_work_is_explained(scheme, field, message):
    with pytest.raises(es.InputError, match=message):
        es.simulate(load(scheme, field=field))


def test_the_mean_of_a_field_that_moves_as_a_whole_is_not_shrunk():
    level = {"function": lambda x, y: 3.0, "offset": 0.0}
    played = es.simulate(load("mean", -30, level, nodes=2000).replace({"channel.fading": "none"}))
    assert played.reconstruct().field == pytest.approx(3, rel=0.05)
