import numpy as np
import pytest
from scipy.spatial.distance import cdist

import ensemble_sim as es
from ensemble_sim.fields.synthetic.matern import correlation_matrix
from ensemble_sim.study.cases import cases_of
from ensemble_sim.study.limits.formulas import LIMITS, limits_of
from ensemble_sim.study.limits.spectrum import _on_grid, deployment_of
from tests.ensemble.worlds import Staged

NAMES = list(LIMITS)


def gaussian(changes=None):
    table = {
        "slots": 8,
        "field": {"kind": "gaussian", "train": 0},
        "network": {"nodes": 36, "sensor_noise_variance": 0.01},
        "channel": {"noise_power": 1.0},
        "power": {"total": 10.0},
        "schemes": {"a": {"kind": "matched", "decoder": "linear"}},
    }
    return es.load(table).replace(changes or {})


def values(changes=None):
    return es.limits(gaussian(changes))[NAMES].to_numpy()[0]


@pytest.mark.parametrize(
    ("side", "smoothness", "slots", "decibels", "exact"),
    [
        (16, 0.5, 16, 0, [0.2588, 0.3161, 0.4107]),
        (16, 1.5, 16, 15, [0.0612, 0.0776, 0.1826]),
        (32, 1.5, 64, 15, [0.0100, 0.0122, 0.0330]),
    ],
)
def test_known_values(side, smoothness, slots, decibels, exact):
    changes = {"network.grid": [side, side], "field.smoothness": smoothness, "slots": slots}
    assert values(changes | {"power.total": 10 ** (decibels / 10)}) == pytest.approx(
        exact, abs=6e-5
    )


def test_uncoded_sums_are_optimal_in_the_two_known_cases():
    common = limits_of(np.array([100.0]), 100, 0.5, 1, 2.0)
    independent = limits_of(np.ones(20), 20, 0.0, 20, 10.0)
    for found, exact in ((common, 1 / 81), (independent, 1 / 11)):
        assert [found["distributed"], found["linear"]] == pytest.approx([exact, exact])


@pytest.mark.parametrize("network", [{"grid": [5, 8]}, {"grid": [1, 7]}, {"nodes": 23}])
def test_any_grid_has_the_spectrum_of_its_whole_matrix(network):
    scenario = gaussian({"network": network | {"size": [90, 40]}, "field.std": 2.0})
    places = es.simulate(scenario).deployment.positions
    z = np.sqrt(3) * cdist(places, places) / 20
    spectrum = np.linalg.eigvalsh(4 * (1 + z) * np.exp(-z))[::-1]
    exact = limits_of(spectrum, len(places), 0.0, 8, 10.0)
    assert es.limits(scenario)[NAMES].iloc[0].to_dict() == pytest.approx(exact, rel=1e-4)


def test_nodes_that_are_placed_anew_have_the_mean_limit_of_their_placements():
    scenario = gaussian({"network.layout": "clustered", "network.nodes": 16, "trials": 5})
    places = (es.simulate(scenario, trial=trial).deployment.positions for trial in range(5))
    each = np.array([values({"network.positions": one}) for one in places])
    assert np.ptp(each[:, 2]) > 0.1 * each[:, 2].mean()
    assert es.limits(scenario)[NAMES].to_numpy()[0] == pytest.approx(each.mean(axis=0), rel=1e-4)


def test_a_large_grid_continues_the_exact_ones():
    table = es.limits(gaussian({"sweep.network.grid": [[32, 32], [65, 65]]}))
    assert table["approximate"].tolist() == [False, True]
    # The linear limit is nearly the variance outside the first 8 components at any density.
    assert table["linear"][1] == pytest.approx(table["linear"][0], rel=0.01)
    assert table["cooperative"][1] < table["cooperative"][0]


@pytest.mark.parametrize(("smoothness", "length"), [(0.5, 20), (1.5, 3), (2.5, 10)])
def test_a_large_grid_has_its_limits_at_any_number_of_slots(smoothness, length):
    field = {"field.smoothness": smoothness, "field.length": length}
    scenario = gaussian(field | {"network": {"grid": [66, 68]}, "sweep.slots": [8, 1024, 4200]})
    # The solver for smaller grids is checked above, against the whole matrix.
    exact = np.sort(_on_grid(scenario.field, (66, 68), (100 * 66 / 68, 100)))[::-1]
    for _, row in es.limits(scenario).iterrows():
        expected = limits_of(exact, 66 * 68, 0.0, row["slots"], 10.0)
        assert row[NAMES].to_dict() == pytest.approx(expected, rel=0.03)


def test_the_empty_end_of_a_large_grids_last_row_does_not_raise_a_limit():
    scenario = gaussian({"field.smoothness": 1.5, "field.length": 10, "network": {"nodes": 4099}})
    positions = deployment_of(cases_of(scenario)[0], 0).positions
    exact = np.linalg.eigvalsh(correlation_matrix(positions, 10, 1.5))[::-1]
    expected = limits_of(exact, 4099, 0.0, scenario.slots, 10.0)
    for name, value in es.limits(scenario).iloc[0][NAMES].items():
        assert 0.99 < value / expected[name] < 1.001


@pytest.mark.parametrize(
    "changes", [{"network.grid": [5, 900]}, {"network.nodes": 5000, "field.length": 1e9}]
)
def test_a_limit_that_rests_on_unknown_eigenvalues_is_left_out(changes):
    table = es.limits(gaussian(changes | {"field.smoothness": 20, "sweep.slots": [256, 257]}))
    assert table[NAMES].isna().to_numpy().tolist() == [[False] * 3, [True] * 3]
    assert "over 256 slots" in table["note"][1]


def test_quadrature_and_an_even_path_loss_change_only_the_slots_and_the_snr():
    plain = values({"slots": 16, "power.total": 5.0})
    assert values({"schemes.a.quadrature": True}) == pytest.approx(plain)
    assert values({"channel.path_loss_db": 10, "power.total": 100.0}) == pytest.approx(values())


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"channel.fading": "rayleigh"}, "fades"),
        ({"channel.shadowing_std_db": 1}, "shadowing"),
        ({"channel.antennas": 2}, "antennas"),
        ({"channel.path_loss_exponent": 2}, "path losses"),
        ({"network.sensor_noise": "slot"}, "afresh"),
        ({"power.gain": "declared"}, "declared"),
        ({"schemes.a": "tdma"}, "digital"),
        ({"schemes.a": "matched", "rounds": 2}, "other rounds"),
        ({"schemes.a": "matched", "warm_up": 1}, "other rounds"),
        ({"schemes.a": "matched", "rounds": 3, "smoothing_lag": 1}, "other rounds"),
        ({"field": "terrain"}, "no training"),
    ],
)
def test_a_limit_that_may_not_hold_is_left_out_with_its_reason(changes, reason):
    row = es.limits(gaussian(changes)).iloc[0]
    assert row[NAMES].isna().all()
    assert reason in row["note"]


def test_feedback_keeps_only_one_limit_and_independent_rounds_keep_all():
    assert np.isnan(values({"schemes.a": lambda *_: np.eye(8, 36)})).tolist() == [False, True, True]
    redrawn = {"schemes.a": "matched", "rounds": 5, "field.time_correlation": 0}
    assert values(redrawn) == pytest.approx(values())
    alone = {"rounds": 5, "schemes.a.decoder": {"kind": "auto", "track": False}}
    assert values(alone) == pytest.approx(values())


def test_training_snapshots_give_the_linear_limit_of_their_law():
    rounds = es.simulate_rounds(gaussian({"rounds": 1500, "field.time_correlation": 0}))
    snapshots = np.array([played.truth for played in rounds])
    row = es.limits(gaussian({"field": es.read_field(snapshots, shape=(6, 6))})).iloc[0]
    assert row["linear"] == pytest.approx(values()[2], rel=0.05)
    assert row["approximate"]
    assert row[NAMES[:2]].isna().all()


@pytest.mark.parametrize("seed", [0, 1, 2, 4])
def test_no_scheme_goes_below_its_limits(seed):
    random = np.random.default_rng(seed)

    def stages(seed, round_index, previous):
        seen = yield es.Stage(np.kron(np.eye(2), np.ones(8)))
        yield es.Stage(np.eye(16)[8 * abs(seen.centered).argmax() :][: slots - 2], feedback_bits=1)

    slots, kinds = int(random.integers(3, 9)), ("pca", "matched", "cells", "walsh", "placed")
    changes = {
        "seed": seed,
        "trials": 40,
        "slots": slots,
        "network.nodes": 16,
        "network.sensor_noise_variance": random.choice([0.0, 0.1]),
        "field": {"kind": "gaussian", "train": 300, "length": random.uniform(20, 200)},
        "power.total": 10 ** random.uniform(-1, 2),
        "channel.sync": ["ideal", "pilots", "none"][seed % 3],
        "channel.coherence_rounds": 100,
        "channel.quadrature": seed > 2,
        "schemes": {kind: {"kind": kind, "decoder": "wiener"} for kind in kinds},
        "schemes.pca.water_filling": True,
    }
    if not seed:
        changes |= {"schemes.own.kind": Staged(stages), "schemes.own.decoder": "wiener"}
    limits = es.limits(gaussian(changes)).iloc[0]
    errors = es.run(gaussian(changes), workers=1).summary().set_index("scheme")
    assert not errors["failed"].any()
    assert limits["cooperative"] <= limits["distributed"] <= limits["linear"]
    assert (errors["mse"] > limits["cooperative"]).all()
    assert (errors["mse_high"][list(kinds)] > limits["linear"]).all()
    assert (errors["mse"][list(kinds)] > limits["distributed"]).all()
    if not seed:  # and the best linear scheme is close, so the test has teeth
        assert errors["mse_low"]["pca"] < 1.05 * limits["linear"]


def test_a_figure_has_no_limit_beside_a_scheme_that_could_pass_it(tmp_path):
    changes = {"trials": 2, "sweep.slots": [4, 8], "schemes.b.kind": "tdma"}
    es.run(gaussian(changes), out=tmp_path, workers=1, figures=False)
    results = es.open_results(tmp_path)
    with pytest.raises(es.InputError, match=r"b is digital.*where="):
        results.plot("error", limits=True)
    axes = results.plot("error", limits=True, where={"scheme": "a"}).axes[0]
    drawn = {line.get_label(): line.get_ydata()[-1] for line in axes.lines}
    assert [drawn[f"{name} limit"] for name in NAMES] == pytest.approx(values())
    with pytest.raises(es.InputError, match="at the nodes"):
        results.plot("error", y="energy", limits=True)


@pytest.mark.parametrize(
    ("decoder", "later_size", "reason"),
    [
        ("wiener", 0.3, "easier than the training ones"),
        ({"kind": "linear", "shrink": True}, 1.0, "nonlinear decoder"),
        ("wiener", 1.0, ""),
    ],
)
def test_the_limit_from_training_is_drawn_only_where_it_holds(decoder, later_size, reason):
    snapshots = np.random.default_rng(0).standard_normal((60, 16))
    snapshots[50:] *= later_size
    changes = {"field": es.read_field(snapshots, shape=(4, 4)), "field.train": 50, "trials": 1}
    results = es.run(gaussian(changes | {"network": {}, "schemes.a.decoder": decoder}), workers=1)
    if reason:
        with pytest.raises(es.InputError, match=reason):
            results.plot("error", limits=True)
    else:
        with pytest.warns(match="no cooperative or distributed"):
            lines = results.plot("error", limits=True).axes[0].lines
        assert "linear limit, approximate" in [line.get_label() for line in lines]
