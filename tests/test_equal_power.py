"""Every analog scheme radiates the power budget, whatever the field, channel and weights."""

import numpy as np
import pytest

import ensemble_sim as es

BUDGET = 1e-3
PATH_LOSS = {"path_loss_db": 55.0, "path_loss_exponent": 2.4}
GRID = {"grid": [8, 8]}


def load(field, scheme, network=GRID, channel=None, **top):
    return es.load(
        {"slots": 16, "field": field, "network": network, "channel": channel or {}}
        | {"schemes": {"one": scheme}, **top}
    )


def radiated(scenario, trials=1):
    """Each trial's mean radiated power, over the budget."""
    rounds = [es.simulate_rounds(scenario, trial=trial) for trial in range(trials)]
    return (
        np.array([np.mean([r.metrics["radiated_power"] for r in one]) for one in rounds]) / BUDGET
    )


def bump(center):
    function = lambda x, y: np.exp(-((x - center) ** 2 + (y - center) ** 2) / 200)  # noqa: E731
    return {"function": function, "offset": 0.0}


def trending(seed, gaps=0.0):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(90, 30)).cumsum(axis=0) + np.outer(np.arange(90), rng.random(30))
    values[rng.random(values.shape) < gaps] = np.nan
    return {"values": values, "positions": rng.uniform(0, 100, (30, 2))}


def loudest_node(seed, briefing):
    weights = np.zeros((briefing.slots, briefing.deployment.nodes))
    weights[:, 27] = 1.0
    return weights


@pytest.mark.parametrize("scheme", ["rademacher", "walsh", "matched", loudest_node])
@pytest.mark.parametrize("field", [bump(50), bump(0), "terrain"])
def test_a_fixed_field_radiates_exactly_the_budget(field, scheme):
    assert radiated(load(field, scheme, channel=PATH_LOSS)) == pytest.approx(1, rel=1e-9)


@pytest.mark.parametrize("scheme", ["rademacher", "matched", "placed", "ica", "pca"])
@pytest.mark.parametrize("gaps", [0.0, 0.2])
def test_so_does_a_recording_with_a_trend_and_gaps(scheme, gaps):
    scenario = load(trending(1, gaps), {"kind": scheme, "decoder": "wiener"}, {}, PATH_LOSS)
    assert radiated(scenario) == pytest.approx(1, rel=1e-9)


@pytest.mark.parametrize("seed", range(12))
def test_generated_scenarios_radiate_it_within_sampling_error(seed):
    rng = np.random.default_rng(seed)
    fields = [
        (trending(seed, gaps=0.1), {}),
        ({"kind": "gaussian", "time_correlation": 0.999, "train": 60, "length": 5.0}, GRID),
        ({"kind": "hotspots", "count": 3, "width": 15.0, "train": 60}, GRID),
        ({"kind": "spikes", "count": 9, "amplitude": [1, 3], "train": 60}, GRID),
    ]
    field, network = fields[seed % 4]
    network = {**network, "sensor_noise_variance": rng.choice([0.0, 0.3])}
    channel = PATH_LOSS | [{}, {"fading": "rician", "fading_cutoff": 0.3}][rng.integers(2)]
    scheme = {"kind": ["points", "pca", "walsh"][seed % 3], "decoder": "kalman"}
    trials = 10 if "values" in field else 250
    shares = radiated(load(field, scheme, network, channel, seed=seed), trials)
    error = shares.std() / np.sqrt(trials)
    assert error < 0.07
    assert abs(shares.mean() - 1) < 0.02 + 3 * error


def leak(x, y, t, rng):
    start, east, north = rng.integers(8), *rng.uniform(20, 80, 2)
    return (t >= start) * np.exp(-((x - east - 2 * t) ** 2 + (y - north) ** 2) / 400)


def warming(x, y, t):
    return np.where((x < 20) & (t % 2 == 1), np.nan, t * np.sin(x / 30) + y / 50)


SCATTERED = {"positions": np.random.default_rng(0).uniform(-30, 60, (40, 2))}
CLUSTERED = {"nodes": 40, "layout": "clustered"}


@pytest.mark.parametrize("network", [GRID, SCATTERED, CLUSTERED])
@pytest.mark.parametrize("field", [warming, "front", {"kind": "front", "velocity": 7.0}])
def test_a_fixed_field_that_evolves_radiates_exactly_the_budget_over_its_rounds(field, network):
    scenario = load(field, "rademacher", network, PATH_LOSS, rounds=5)
    assert radiated(scenario, trials=2) == pytest.approx(1, rel=1e-9)


@pytest.mark.parametrize("train", [0, 40])
@pytest.mark.parametrize(
    ("field", "network"),
    [
        ({"function": leak}, GRID),
        ({"function": lambda x, y, rng: rng.normal(3, 1) * x, "hold": 2}, SCATTERED),
        ({"kind": "hotspots", "width": 15.0, "velocity": 20.0, "onset": [0, 5]}, GRID),
        ({"kind": "hotspots", "count": 3, "velocity": [9, -4], "hold": 2}, SCATTERED),
        ({"kind": "hotspots", "count": 3}, SCATTERED),
        ({"kind": "compressible"}, GRID),
        ({"kind": "compressible", "basis": "haar", "shuffle": True}, SCATTERED),
    ],
)
def test_families_radiate_it_on_average_and_their_gain_reveals_nothing(field, network, train):
    channel = PATH_LOSS | {"noise_power": 1e-12}
    scenario = load(field | {"train": train}, "rademacher", network, channel, rounds=4)
    table = es.run(
        scenario.replace({"trials": 150, "schemes.one.decoder": lambda seen: seen.offset}),
        workers=1,
    ).trials
    shares = table.radiated_power / BUDGET
    assert shares.sem() < 0.11
    assert abs(shares.mean() - 1) < 0.03 + 3 * shares.sem()
    assert table.peak_node_power.nunique() == 1


def test_points_that_miss_a_bump_are_not_amplified():
    shares = radiated(load(bump(50), "points", slots=4), trials=400)
    assert np.median(shares) < 0.5
    assert shares.mean() == pytest.approx(1, abs=0.25)


def test_the_gain_does_not_reveal_what_a_random_field_drew():
    scenario = load({"kind": "hotspots", "train": 0}, "rademacher", channel={"noise_power": 1e-6})
    told = {es.simulate(scenario, trial=t).observation.channel_noise_variance for t in range(5)}
    assert len(told) == 1


def test_the_declared_gain_radiates_in_proportion_to_the_true_mean_square():
    field = {"function": lambda x, y: 3.0, "offset": 0.0, "rms": 2.0}
    scenario = load(field, "rademacher", power={"gain": "declared"})
    assert radiated(scenario) == pytest.approx(9 / 4)
    assert radiated(scenario.replace({"power.gain": None})) == pytest.approx(1)


def test_pilots_keep_to_the_budget_where_the_declared_size_is_wrong():
    field = {"function": lambda x, y: 0.1, "offset": 0.0, "rms": 2.0}
    played = es.simulate(load(field, "rademacher", channel={"pilot_slots": 4}))
    assert played.metrics["radiated_energy"] == pytest.approx(BUDGET * 20 * 16e-6)


def test_a_field_at_its_offset_sends_nothing_and_still_decodes():
    played = es.simulate(load({"function": lambda x, y: 0.0}, "rademacher"))
    assert played.metrics["radiated_power"] == 0
    assert not played.reconstruct().field.any()


@pytest.mark.parametrize("scheme", ["rademacher", "matched", "points"])
@pytest.mark.parametrize("peak", [None, 2e-5])
def test_the_realized_peak_is_the_largest_square_that_a_node_sent(scheme, peak):
    network = {**GRID, "sensor_noise_variance": 100.0}
    played = es.simulate(load("terrain", scheme, network))
    seen = played.observation
    gain = np.linalg.norm(played.received) / np.linalg.norm(seen.centered)
    largest = np.square(gain * seen.projections.toarray() * (played.readings - seen.offset)).max()
    clipped = es.simulate(load("terrain", scheme, network, {"peak_power": peak}))
    assert clipped.metrics["realized_peak_power"] == pytest.approx(min(largest, peak or 1))


@pytest.mark.parametrize(
    "phase", [{"phase_error_std": 1.0}, {"frequency_offset_std": 500.0, "resync_interval": 4}]
)
def test_the_receiver_locks_to_a_lone_sender_but_not_to_a_sum(phase):
    for scheme, spared in (("points", True), (loudest_node, True), ("rademacher", False)):
        clean, impaired = (es.simulate(load("terrain", scheme, channel=c)) for c in ({}, phase))
        assert np.array_equal(clean.received, impaired.received) == spared


@pytest.mark.parametrize("kind", ["points", "dense"])
@pytest.mark.parametrize("channel", [{}, {"pilot_slots": 1, "fading": "rayleigh"}])
def test_the_scale_of_weights_never_matters(kind, channel):
    rng = np.random.default_rng(0)
    matrix = np.eye(64)[rng.permutation(64)[:16]] if kind == "points" else rng.normal(size=(16, 64))
    channel = {"noise_power": 1e-5, **channel}
    estimates = [
        es.simulate(load("terrain", scheme, channel=channel)).reconstruct().field
        for scale in (1.0, 2.0, 1e-6)
        for scheme in (
            lambda *_, s=scale: s * matrix,
            {"kind": "weights", "matrix": scale * matrix},
        )
    ]
    for estimate in estimates[1:]:
        np.testing.assert_allclose(estimate, estimates[0], rtol=1e-4)


def test_point_samples_of_any_sign_and_size_are_kriged():
    field, chosen = np.sin(np.arange(100) / 9), np.eye(100)[::5]
    scaled = chosen * np.random.default_rng(0).normal(size=(20, 1))
    plain, other = (es.reconstruct(p @ field, p, decoder="kriging").field for p in (chosen, scaled))
    np.testing.assert_allclose(other, plain, atol=1e-6)
