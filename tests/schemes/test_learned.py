"""The schemes uca, pca and ica, through the simulator."""

from dataclasses import replace

import numpy as np
import pytest

import ensemble_sim as es
from ensemble_sim.model.scene import Deployment, SideInformation
from ensemble_sim.schemes.catalog import SCHEMES

SPIKES = {"kind": "spikes", "count": 1, "amplitude": [0.5, 1.5]}
HOT_SPOTS = {"kind": "hotspots", "width": 6.0}
SMOOTH = {"kind": "gaussian", "length": 50.0, "train": 400, "time_correlation": 0.0}


def scenario(field, schemes, noise_power="-16 dBm", **changes):
    table = {"slots": 4, "trials": 2, "rounds": 100, "field": field, "schemes": schemes}
    table |= {"network": {"grid": [8, 8]}, "channel": {"noise_power": noise_power}}
    return es.load(table).replace(changes)


def means(study):
    return es.run(study, workers=1).trials.groupby("scheme").mean(numeric_only=True)


def briefing(snapshots, slots, snr=10.0):
    nodes = snapshots.shape[1]
    training = es.Training(lambda: snapshots, len(snapshots), nodes, faultless=True)
    variances = np.maximum(np.nanvar(snapshots, axis=0), 1e-6)
    known = SideInformation(np.nanmean(snapshots, axis=0), variances, (0, 1), training)
    deployment = Deployment(np.arange(nodes)[:, None], fusion_center=(0, 0))
    return es.Briefing(deployment, known, slots, 0.0, snr, seed=0)


def weights_of(scheme, told, round_index=0):
    return SCHEMES.build(scheme).plan(told).weights(0, round_index).toarray()


def uneven_spikes(count=400, nodes=12):
    random = np.random.default_rng(0)
    heights = random.uniform(0.5, 1.5, (count, 1)) * np.geomspace(1, 3, nodes)
    return np.eye(nodes)[random.integers(nodes, size=count)] * heights


@pytest.mark.parametrize("field", [SPIKES, HOT_SPOTS], ids=["spikes", "hot spots"])
def test_uca_halves_the_error_of_pca_and_rademacher_at_equal_energy(field):
    schemes = {kind: {"kind": kind, "decoder": "mixture"} for kind in ("uca", "pca", "rademacher")}
    found = means(scenario(field, schemes))
    for rival in ("pca", "rademacher"):
        assert found.mse["uca"] <= 0.5 * found.mse[rival]
    # The budget, 100 rounds of 4 slots at 1 mW, holds in the mean over snapshots.
    assert found.radiated_energy["uca"] == pytest.approx(100 * 4 * 16e-6 * 1e-3, rel=0.12)


def test_on_a_smooth_gaussian_field_uca_neither_gains_nor_loses():
    schemes = {kind: {"kind": kind, "decoder": "wiener"} for kind in ("uca", "pca", "rademacher")}
    errors = means(scenario(SMOOTH, schemes, rounds=40)).mse
    assert errors["uca"] == pytest.approx(errors["pca"], rel=0.03)
    assert errors["uca"] < 0.7 * errors["rademacher"]


def test_water_filling_helps_in_deep_noise_and_is_chosen_there():
    options = {"even": False, "filled": True, "default": None}
    schemes = {
        name: {"kind": "pca", "decoder": "wiener", "water_filling": choice}
        for name, choice in options.items()
    }
    found = means(scenario(SMOOTH, schemes, "10 dBm", slots=16, rounds=60))
    assert found.mse["filled"] < 0.85 * found.mse["even"]
    assert found.mse["default"] == found.mse["filled"]
    assert found.radiated_energy["filled"] == pytest.approx(found.radiated_energy["even"], rel=0.2)


def test_four_bits_a_weight_cost_little_and_the_download_is_charged():
    schemes = {
        name: {"kind": "pca", "decoder": "wiener", "bits": bits, "water_filling": False}
        for name, bits in (("exact", None), ("coarse", 4))
    }
    study = scenario(SMOOTH, schemes, rounds=30, radio={"preset": "cc2420", "wake_time": 0.0})
    found = means(study)
    assert found.mse["coarse"] == pytest.approx(found.mse["exact"], rel=0.02)
    assert 0 < found.download_energy["coarse"] < 0.5 * found.download_energy["exact"]
    held = es.simulate(study, "coarse").observation.projections.toarray()
    assert max(len(np.unique(row)) for row in held) <= 15


@pytest.mark.parametrize("kind", ["uca", "pca", "ica"])
@pytest.mark.parametrize("snr", [0.5, 100.0, np.inf])
def test_rows_spend_the_budget(kind, snr):
    told = briefing(uneven_spikes(), 3, snr)
    energies = np.square(weights_of(kind, told)) @ told.reading_mean_square
    assert energies.mean() == pytest.approx(1)
    even = np.square(weights_of({"kind": kind, "water_filling": False}, told))
    np.testing.assert_allclose(even @ told.reading_mean_square, 1)


def test_uca_is_learned_in_the_metric_of_the_nodes_energy():
    told = briefing(uneven_spikes(), 3, snr=100.0)
    costs = np.maximum(told.reading_mean_square, told.reading_mean_square.mean())
    weights = weights_of("uca", told)
    off_diagonal = ~np.eye(3, dtype=bool)
    assert np.abs((weights * costs @ weights.T)[off_diagonal]).max() < 1e-9
    assert np.abs((weights @ weights.T)[off_diagonal]).max() > 1e-3


def test_ica_unmixes_independent_sources_even_with_a_constant_first_node():
    random = np.random.default_rng(0)
    mixing = np.column_stack([np.zeros(3), random.normal(size=(3, 7))])
    told = briefing(random.laplace(size=(2000, 3)) @ mixing, 3, np.inf)
    responses = np.abs(weights_of("ica", told) @ mixing.T)
    assert sorted(responses.argmax(axis=1)) == [0, 1, 2]
    assert (responses.max(axis=1) > 0.99 * np.linalg.norm(responses, axis=1)).all()


def test_learning_happens_once_for_a_setting(monkeypatch):
    fits, fit = [], es.UCA.fit
    monkeypatch.setattr(es.UCA, "fit", lambda *arguments: fits.append(1) or fit(*arguments))
    schemes = {
        "plain": {"kind": "uca", "decoder": "map"},
        "coarse": {"kind": "uca", "decoder": "wiener", "bits": 3},
    }
    sweep = {"power.total": [0.9e-3, 1e-3]}
    means(scenario({**SPIKES, "train": 99}, schemes, trials=3, rounds=1, sweep=sweep))
    assert len(fits) == 2  # on the earlier snapshots, to choose water-filling, and then on all


def test_what_is_remembered_does_not_depend_on_what_ran_before():
    snapshots = uneven_spikes(100)
    used = briefing(snapshots, 3)
    for other in ({"kind": "uca", "stochastic": True}, {"kind": "uca", "bits": 2}, "pca"):
        weights_of(other, used)
    weights_of("uca", replace(used, snr=10.5))
    np.testing.assert_array_equal(
        weights_of("uca", used), weights_of("uca", briefing(snapshots, 3))
    )


def test_a_cycle_sends_its_sets_in_turn_and_downloads_them_all():
    walk = np.random.default_rng(0).normal(size=(300, 10)).cumsum(axis=0)
    told = briefing(walk, 2, np.inf)
    tracked = {"kind": "pca", "cycle": 4}
    first, second, fifth = (weights_of(tracked, told, index) for index in (0, 1, 4))
    assert not np.allclose(first, second, atol=1e-3)
    np.testing.assert_array_equal(first, fifth)
    np.testing.assert_array_equal(weights_of("pca", told, 0), weights_of("pca", told, 1))
    assert SCHEMES.build(tracked).plan(told).download_bits == 4 * 2 * 32
    assert SCHEMES.build({**tracked, "cycle": 1, "bits": 4}).plan(told).download_bits == 2 * 12


def test_slots_beyond_the_nodes_repeat_rows_and_lower_the_error():
    pca = {"pca": {"kind": "pca", "decoder": "wiener"}}
    study = scenario(SMOOTH, pca, "-10 dBm", rounds=60).replace({"network.grid": [2, 2]})
    few, many = (means(study.replace({"slots": slots})).mse["pca"] for slots in (4, 17))
    assert many < 0.4 * few


@pytest.mark.parametrize("kind", ["uca", "pca", "ica"])
@pytest.mark.parametrize("snr", [10.0, np.inf])
@pytest.mark.parametrize("case", ["two snapshots", "rank one", "constant", "duplicates", "gaps"])
def test_awkward_training_data_gives_sound_weights(kind, snr, case):
    spikes = uneven_spikes(60)
    snapshots = {
        "two snapshots": spikes[:2],
        "rank one": np.outer(np.arange(60), np.arange(12.0)),
        "constant": np.ones((60, 12)),
        "duplicates": np.repeat(spikes[:6], 10, axis=0),
        "gaps": np.where(np.random.default_rng(0).random(spikes.shape) < 0.2, np.nan, spikes),
    }[case]
    told = briefing(snapshots, 3, snr)
    weights = weights_of(kind, told)
    assert weights.shape == (3, 12)
    assert (np.square(weights) @ told.reading_mean_square).mean() == pytest.approx(1)
    if case == "rank one" and snr < np.inf:
        assert weights.any(axis=1).tolist() == [True, False, False]


@pytest.mark.parametrize(
    ("field", "scheme", "message"),
    [
        ({"kind": "terrain"}, "uca", r"schemes\.mine: .* set field\.train"),
        ({**SPIKES, "train": 0}, "ica", "learns from training snapshots"),
        (SPIKES, {"kind": "uca", "bits": 0}, r"schemes\.mine\.bits"),
        (SPIKES, {"kind": "pca", "cycle": 2, "water_filling": False}, "always water-filled"),
    ],
)
def test_what_cannot_run_is_refused(field, scheme, message):
    with pytest.raises(es.InputError, match=message):
        means(scenario(field, {"mine": scheme}))
