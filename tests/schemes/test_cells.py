import numpy as np
import pytest

import ensemble_sim as es

RNG = np.random.default_rng(0)
DISC = np.hypot(*(np.indices((40, 48)) - 20)) < 19


def wave(x, y):
    return np.sin(x / 17) * np.cos(y / 23)


DEPLOYMENTS = {
    "line": ("heavisine", {"nodes": 1500}),
    "random line": ("heavisine", {"nodes": 1500, "layout": "random"}),
    "grid": ({"function": wave}, {"grid": [37, 53]}),
    "short last row": ({"function": wave}, {"nodes": 1511}),
    "scattered": ({"function": wave}, {"nodes": 3000, "layout": "random"}),
    "mask": (np.where(DISC, wave(*np.indices(DISC.shape) * 2.0), np.nan), {}),
}


def load(field, network, slots=64, **scheme):
    schemes = {"cells": {"kind": "cells", **scheme}}
    return es.load({"slots": slots, "field": field, "network": network, "schemes": schemes})


def nmse(scenario, decoder=None, trials=1):
    played = [es.simulate(scenario, trial=trial) for trial in range(trials)]
    errors = [
        np.mean((p.reconstruct(decoder).field - p.truth) ** 2) / p.truth.var() for p in played
    ]
    return np.mean(errors)


def test_a_node_derives_its_chips_from_the_seed_and_its_position():
    played = es.simulate(load("terrain", {"grid": [12, 20]}, cells=[3, 4], chips="rademacher"))
    chips = played.observation.projections
    for node, (x, y) in enumerate(played.deployment.positions):
        key = np.array(
            [chips.shared_by_cells.by_cell.seed, int(y / 20) * 4 + int(x / 25)], np.uint64
        )
        word = int(np.random.Philox(key=key).random_raw())
        assert chips.chips()[:, node].tolist() == [1 - 2 * (word >> j & 1) for j in range(64)]


@pytest.mark.parametrize("chips", ["rademacher", "walsh", "none"])
@pytest.mark.parametrize("name", DEPLOYMENTS)
def test_the_fast_products_are_those_of_the_matrix(name, chips):
    weights = es.simulate(load(*DEPLOYMENTS[name], cells=45, chips=chips)).observation.projections
    matrix, x, y = weights.toarray(), RNG.normal(size=weights.nodes), RNG.normal(size=64)
    if chips != "none":
        np.testing.assert_allclose(np.abs(matrix), weights.nodes**-0.5)
    np.testing.assert_allclose(weights.column_energy(), np.sum(matrix**2, axis=0))
    np.testing.assert_allclose(weights @ x, matrix @ x, atol=1e-12)
    np.testing.assert_allclose(weights.T @ y, matrix.T @ y, atol=1e-12)
    np.testing.assert_allclose(weights.gram(x**2), matrix * x**2 @ matrix.T, atol=1e-10)


@pytest.mark.parametrize("chips", ["rademacher", "walsh"])
@pytest.mark.parametrize(("nodes", "cells"), [(1024, 64), (4096, 64), (4096, 256)])
def test_the_received_power_is_nodes_over_cells_times_the_radiated(nodes, cells, chips):
    level = {"function": lambda x, y: 2.0, "offset": 0.0}
    played = es.simulate(load(level, {"nodes": nodes}, slots=8192, cells=cells, chips=chips))
    gain = np.mean(played.received**2) / played.metrics["radiated_power"]
    assert gain == pytest.approx(nodes / cells, rel=0.05)


@pytest.mark.parametrize("decoder", ["auto", "amp", "iht"])
@pytest.mark.parametrize("name", DEPLOYMENTS)
def test_a_smooth_field_is_recovered_on_every_deployment(name, decoder):
    assert nmse(load(*DEPLOYMENTS[name], slots=128, cells=128), decoder) < 0.04


def test_the_error_stays_level_as_a_nodes_power_falls_with_the_square_of_density():
    power = {"power.per_node": 2e-16, "power.exponent": -2.0, "channel.noise_power": 1e-12}
    sparse, dense = (
        nmse(load("blocks", {"nodes": nodes}, slots=200).replace(power), trials=8)
        for nodes in (1024, 65_536)
    )
    assert dense < 0.3
    assert dense == pytest.approx(sparse, rel=0.15)


def test_a_radian_of_phase_error_averages_out_within_the_cells():
    scenario = load("blocks", {"nodes": 16_384}, slots=200)
    scenario = scenario.replace({"channel.noise_power": 1e-3, "channel.phase_error_std": 1.0})
    assert nmse(scenario, trials=3) < 0.2 * nmse(scenario.replace({"schemes.cells": "walsh"}))


@pytest.mark.parametrize("side", [40, 64, 90])
@pytest.mark.parametrize("slots", [256, 1024])
def test_rounding_narrow_cells_keeps_near_two_cells_a_slot(side, slots):
    played = es.simulate(load("terrain", {"grid": [side, side]}, slots=slots))
    cells = len(np.unique(played.observation.projections.chips().T, axis=0))
    assert 0.65 < cells / min(2 * slots, side**2) < 1.45


@pytest.mark.parametrize("field", ["blocks", "heavisine"])
def test_with_few_slots_more_power_does_not_raise_the_error(field):
    scenario = load(field, {"nodes": 256}, slots=16).replace({"channel.noise_power": 1.0})
    faint, loud = (nmse(scenario.replace({"power.total": snr}), trials=4) for snr in (0.3, 100.0))
    assert loud < faint


def test_a_lower_snr_gets_fewer_cells():
    scenario = load("terrain", {"grid": [128, 128]}, slots=256)
    counts = [
        len(np.unique(played.observation.projections.chips().T, axis=0))
        for noise in (0.0, 1e-3, 1.0)
        for played in [es.simulate(scenario.replace({"channel.noise_power": noise}))]
    ]
    assert 2 * 256 >= counts[0] > counts[1] > counts[2]


@pytest.mark.parametrize(
    ("cells", "message"),
    [([4, 4], "lie on a line; write cells = 16"), (10**9, "nearly all cells empty"), (0, "cells")],
)
def test_cells_that_cannot_be_cut_are_refused(cells, message):
    with pytest.raises(es.InputError, match=message):
        es.run(load("blocks", {"nodes": 64}, cells=cells))


def test_clustered_cells_lose_little_more_than_the_detail_within_them():
    study = {
        "slots": 32,
        "field": {"kind": "gaussian", "train": 0},
        "network": {"nodes": 512, "layout": "clustered"},
        "channel": {"noise_power": 1e-6},
        "schemes": {"it": {"kind": "cells", "cells": 32}},
    }
    ours = within_cells = 0.0
    for trial in range(4):
        played = es.simulate(study, trial=trial)
        partition = played.observation.projections.shared_by_cells.partition
        within_cells += np.var(played.truth - partition.means(played.truth)[partition.cell_of])
        ours += np.mean((played.reconstruct().field - played.truth) ** 2)
    assert ours < within_cells


@pytest.mark.parametrize("name", DEPLOYMENTS)
def test_without_chips_each_node_sends_once_and_each_slot_holds_one_cells_sum(name):
    scenario = load(*DEPLOYMENTS[name], chips="none").replace({"channel.noise_power": 1e-6})
    played = es.simulate(scenario)
    matrix = played.observation.projections.toarray()
    assert set(np.unique(matrix)) == {0, 1}
    assert (matrix.sum(axis=0) == 1).all()
    assert 50 <= np.count_nonzero(matrix.any(axis=1)) <= 64
    assert played.metrics["radiated_power"] == pytest.approx(1e-3, rel=0.03)
    assert nmse(scenario) < 0.02


def test_plain_sums_tie_with_shared_signs_and_keep_a_real_radio_on_for_less():
    def play(chips):
        scenario = load("terrain", {"grid": [32, 32]}, slots=256, cells=64, chips=chips)
        changes = {"channel.noise_power": 1e-2, "radio.preset": "cc2420", "trials": 8}
        return es.run(scenario.replace(changes), workers=1).summary().iloc[0]

    plain, signs = play("none"), play("walsh")
    assert plain["mse"] == pytest.approx(signs["mse"], rel=0.1)
    assert plain["energy"] < 0.8 * signs["energy"]


def test_without_chips_more_cells_than_slots_are_refused():
    with pytest.raises(es.InputError, match=r'chips = "none".*cells = 100.*slots = 64'):
        es.run(load("blocks", {"nodes": 512}, cells=100, chips="none"))
