"""Fields that change from round to round: functions, hot spots, held snapshots and fronts."""

import math

import numpy as np
import pytest
from scipy import fft

import ensemble_sim as es
from ensemble_sim.fields.catalog import as_field
from ensemble_sim.fields.moments import Moments
from tests.fields.scenes import rounds, stage


@pytest.mark.parametrize(
    "function",
    [
        lambda x, y, t: np.sin(x) + t * y,
        lambda t, x, y: math.sin(x) + t * y,
        lambda p, t: np.sin(p[:, 0]) + t * p[:, 1],
        lambda x, y, scale=1, *, t, rng=None: scale * np.sin(x) + t * y,
    ],
)
def test_t_is_the_rounds_index_and_the_offset_is_the_mean_over_the_trial(function):
    scene = stage(function, trial_rounds=4, nodes=30)(0)
    x, y = scene.deployment.positions.T
    expected = np.sin(x) + np.outer(range(4), y)
    np.testing.assert_allclose(rounds(scene, 4), expected)
    np.testing.assert_allclose(scene.known.offset, expected.mean())
    np.testing.assert_allclose(scene.known.mean_square, expected.var())
    assert scene.known.value_range == pytest.approx((expected.min(), expected.max()))
    for count in (2, 4):
        squares = np.square(expected[:count] - expected.mean()).mean(axis=0)
        np.testing.assert_allclose(scene.power(count).mean_square, squares)


def test_a_parameter_with_a_default_keeps_it_and_a_sole_t_is_the_position():
    assert set(rounds(stage(lambda x, y, t=7: t + 0 * x, nodes=4)(0), 3).ravel()) == {7}
    scene = stage({"function": lambda t: 2 * t, "line": True}, nodes=2)(0)
    assert rounds(scene, 2).tolist() == [[50, 150]] * 2


def step(x, y, t, rng):
    return (t >= rng.integers(10)) * rng.uniform(1, 3) + 0 * x


def test_a_function_of_t_and_rng_draws_once_a_trial():
    scenes = stage({"function": step, "train": 0}, trial_rounds=10, nodes=4)
    histories = np.array([rounds(scenes(trial), 10)[:, 0] for trial in range(40)])
    assert all(len(set(history) - {0}) == 1 for history in histories)
    assert (np.diff(histories) >= 0).all()
    assert len(set(histories[:, -1])) == 40
    np.testing.assert_array_equal(rounds(scenes(3), 10)[:, 0], histories[3])


def test_what_is_known_of_a_function_family_is_the_familys_and_not_the_trials():
    scenes = stage({"function": step, "train": 0}, trial_rounds=10, nodes=4)
    first, other = scenes(0), scenes(9)
    assert first.known is other.known
    assert first.power(10) is other.power(10)
    # The step is up in 55% of the rounds, with a mean of 2 and a mean square of 13/3.
    assert first.known.offset[0] == pytest.approx(0.55 * 2, rel=0.03)
    assert first.power(10).mean_square[0] == pytest.approx(0.55 * 13 / 3 - 1.1**2, rel=0.03)
    assert not first.known.offset_reveals_mean


def test_a_rare_event_gets_enough_draws():
    rare = lambda x, y, rng: (rng.random() < 0.02) + 0 * x  # noqa: E731
    scene = stage({"function": rare, "train": 0, "offset": 0.0}, nodes=4)(0)
    assert scene.power(1).mean_square[0] == pytest.approx(0.02, rel=0.15)


def test_a_function_of_rng_alone_is_fresh_each_round_and_gives_training():
    scene = stage({"function": lambda x, y, rng: rng.normal(size=len(x)), "train": 9}, nodes=5)(0)
    training = scene.known.training
    assert len(np.unique(np.vstack([rounds(scene, 6), training.snapshots]))) == 5 * 15
    assert not training.sequential


def test_an_evolving_family_trains_on_runs_of_rounds_from_many_trials():
    function = lambda x, y, t, rng: np.array([t, rng.random()])  # noqa: E731
    training = stage(function, trial_rounds=25, nodes=2)(0).known.training
    (t, drawn), follows = training.snapshots.T, np.diff(training.times) == 1
    assert training.sequential
    np.testing.assert_array_equal(np.diff(drawn) == 0, follows)
    assert set(np.diff(t)[follows]) == {1}
    np.testing.assert_allclose(np.bincount(t.astype(int)), np.full(25, 80), rtol=0.25)


@pytest.mark.parametrize(
    ("field", "message"),
    [
        ({"function": lambda x, y: x, "train": 9}, "train applies to a random field"),
        ({"function": lambda x, y, t: x, "hold": 2}, "hold applies to a random field"),
        ({"function": lambda x, y, z, t: x}, "may be x and y, t and rng"),
        ({"function": lambda x, y, rng: math.exp(x)}, r"np\.exp"),
        ({"kind": "hotspots", "onset": [5, 2]}, r"field\.onset"),
        ({"kind": "hotspots", "onset": -1}, r"field\.onset"),
        ({"kind": "gaussian", "hold": 0}, r"field\.hold"),
        ({"kind": "compressible", "basis": "db4"}, r"field\.basis"),
    ],
)
def test_bad_fields_are_refused_by_name(field, message):
    network = {"nodes": 9, "layout": "random"}
    with pytest.raises(es.InputError, match=message):
        es.simulate({"slots": 2, "field": field, "network": network, "schemes": {"a": "points"}})


def centroids(scene, count):
    values = rounds(scene, count)
    return values @ scene.deployment.positions / values.sum(axis=1, keepdims=True)


def test_a_hot_spot_appears_at_its_onset_and_moves_at_its_velocity():
    field = {"kind": "hotspots", "width": 2.0, "train": 0, "velocity": [1.5, -1], "onset": 2}
    scene = stage(field, seed=4, trial_rounds=6, grid=(50, 50))(0)
    values = rounds(scene, 6)
    assert values.any(axis=1).tolist() == [False] * 2 + [True] * 4
    centers = values[2:] @ scene.deployment.positions / values[2:].sum(axis=1, keepdims=True)
    np.testing.assert_allclose(np.diff(centers, axis=0), [[1.5, -1]] * 3, atol=1e-4)


def test_a_speed_has_a_random_direction_and_an_onset_range_is_covered():
    field = {"kind": "hotspots", "width": 4.0, "train": 0}
    scenes = stage(field | {"velocity": 2.0}, trial_rounds=2, grid=(25, 25))
    moves = np.array([np.diff(centroids(scenes(trial), 2), axis=0)[0] for trial in range(60)])
    assert np.median(np.hypot(*moves.T)) == pytest.approx(2, rel=0.02)
    assert len(np.unique(moves > 0, axis=0)) == 4
    scenes = stage(field | {"onset": [1, 3]}, trial_rounds=5, grid=(9, 9))
    assert {rounds(scenes(trial), 5).any(axis=1).argmax() for trial in range(30)} == {1, 2, 3}


def test_drawn_moments_agree_with_the_closed_form_for_hot_spots_at_rest():
    field = {"kind": "hotspots", "count": 2, "width": 12.0, "train": 0}
    exact, drawn = (stage(f, grid=(6, 9))(0).power(1) for f in (field, field | {"onset": 0}))
    assert drawn.mean_square.sum() == pytest.approx(exact.mean_square.sum(), rel=0.03)
    np.testing.assert_allclose(drawn.mean_square, exact.mean_square, rtol=0.25)


@pytest.mark.parametrize("kind", ["spikes", "hotspots", "gaussian", "compressible"])
def test_hold_repeats_each_snapshot_and_stops_the_fields_clock(kind):
    plain, held = (stage({"kind": kind, "train": 5, "hold": h}, nodes=16)(0) for h in (1, 3))
    np.testing.assert_array_equal(rounds(held, 9), np.repeat(rounds(plain, 3), 3, axis=0))
    np.testing.assert_array_equal(held.known.training.snapshots, plain.known.training.snapshots)
    assert list(map(held.time_of, range(5))) == [0, 0, 0, 1, 1]


@pytest.mark.parametrize(
    "field", [{"kind": "gaussian", "time_correlation": 0.0}, {"kind": "hotspots"}]
)
def test_a_tracker_adds_up_the_rounds_of_a_held_snapshot(field):
    # Eight rounds of four fresh sums fix all sixteen nodes, and then a new snapshot comes.
    scenario = {"slots": 4, "rounds": 9, "trials": 4, "network": {"nodes": 16}}
    scenario["field"] = field | {"hold": 8, "train": 100}
    scenario["schemes"] = {"a": {"kind": "rademacher", "decoder": "kalman"}}
    errors = es.run(scenario, workers=1).rounds.groupby("round").mse.mean()
    assert errors[7] < 1e-3 * min(errors[0], errors[8])


def test_t_stays_the_rounds_index_under_hold():
    scene = stage({"function": lambda t, rng: t, "hold": 2, "train": 0}, trial_rounds=4, nodes=2)(0)
    assert rounds(scene, 5)[:, 0].tolist() == [0, 0, 2, 2, 4]
    assert scene.known.offset[0] == pytest.approx(1, abs=0.01)


def test_the_front_follows_its_formula_and_moves():
    scene = stage({"kind": "front", "velocity": 5.0}, grid=(16, 16))(0)
    x, y = scene.deployment.positions.T / 100
    for values, shift in zip(rounds(scene, 3), (0, 0.05, 0.1), strict=True):
        edge = np.tanh(80 * (y - 0.5 - shift - 0.2 * np.sin(7 * x)))
        np.testing.assert_allclose(values, edge + 0.5 * np.sin(3 * x + 2 * y), atol=1e-12)


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("alpha", [0.5, 2.0])
def test_compressible_coefficients_fall_as_a_power_law(alpha, shuffle):
    field = {"kind": "compressible", "alpha": alpha, "std": 3.0, "shuffle": shuffle, "train": 0}
    values = rounds(stage(field | {"line": True}, nodes=200)(0), 4)
    np.testing.assert_allclose(np.mean(values**2, axis=1), 9)
    sizes = np.abs(fft.dct(values, norm="ortho"))
    assert (np.diff(sizes) < 0).all() != shuffle
    law = np.sort(sizes)[:, ::-1] * np.arange(1, 201) ** (alpha + 0.5)
    np.testing.assert_allclose(law, law[0, 0], rtol=1e-6)


@pytest.mark.parametrize("network", [{"grid": (6, 8)}, {"nodes": 300, "layout": "random"}])
@pytest.mark.parametrize("keys", [{}, {"basis": "haar"}, {"basis": "pixel", "shuffle": True}])
def test_a_compressible_fields_power_and_range_are_right_at_each_node(network, keys):
    scene = stage({"kind": "compressible", "alpha": 0.5, "train": 0, **keys}, **network)(0)
    values, power = rounds(scene, 1500), scene.power(1).mean_square
    assert power.mean() == pytest.approx(1)
    assert np.abs(values).max() < scene.known.value_range[1]
    if not keys.get("shuffle"):
        np.testing.assert_allclose(np.mean(values**2, axis=0), power, rtol=0.15)


def test_moments_skip_gaps_and_survive_a_large_mean():
    rng = np.random.default_rng(0)
    values = np.where(rng.random((50, 7)) < 0.3, np.nan, rng.normal(1e8, 1, (50, 7)))
    moments = Moments.of(values)
    np.testing.assert_allclose(moments.variance, np.nanvar(values, axis=0), rtol=1e-6)
    assert moments.overall() == pytest.approx((np.nanmean(values), np.nanvar(values)))
    squares = np.nansum((values - 1e8) ** 2, axis=0) / 50
    np.testing.assert_allclose(moments.power(np.full(7, 1e8)).mean_square, squares, rtol=1e-6)


IMAGE = np.random.default_rng(0).random((5, 5))


@pytest.mark.parametrize(
    ("field", "trial_rounds", "reveals"),
    [
        ("terrain", 3, True),
        (IMAGE, 1, True),
        (lambda x, y, t: x * t + y, 1, True),
        (lambda x, y, t: x * t + y, 2, True),
        ({"kind": "terrain", "offset": 500.0}, 1, False),
        ("blocks", 1, False),
        ({"kind": "gaussian", "train": 0}, 1, False),
        ({"values": np.stack([IMAGE, 2 * IMAGE]), "train": 0}, 1, True),
    ],
)
def test_an_offset_that_is_the_scored_mean_says_so(field, trial_rounds, reveals):
    scene = stage(as_field(field), trial_rounds=trial_rounds, nodes=25)(0)
    assert scene.known.offset_reveals_mean is reveals


def test_a_sweep_over_rounds_averages_each_trial_over_its_own():
    scenario = {
        "slots": 2,
        "trials": 1,
        "field": lambda x, y, t: t + 0 * x,
        "network": {"nodes": 4},
        "schemes": {"a": {"kind": "points", "decoder": lambda seen: seen.offset}},
        "sweep": {"rounds": [3, 5]},
    }
    assert es.run(scenario, workers=1).trials.mse.tolist() == pytest.approx([2 / 3, 2])
