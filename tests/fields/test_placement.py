import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

import ensemble_sim as es
from ensemble_sim.core.errors import InputError
from ensemble_sim.fields.catalog import as_field
from ensemble_sim.fields.network import Network
from ensemble_sim.fields.placement import Site, grid_shape
from ensemble_sim.model.streams import Streams
from tests.fields.scenes import stage


@given(st.integers(1, 5000), st.sampled_from(["grid", "random"]))
def test_any_number_of_nodes_gets_distinct_places_inside_the_area(nodes, layout):
    deployment = Site.area(Network(nodes=nodes, layout=layout, size=40.0)).deploy(Streams(0))
    assert len(np.unique(deployment.positions, axis=0)) == nodes
    assert 0 < deployment.positions.min() <= deployment.positions.max() < 40
    assert deployment.fusion_center == (20, 20)


@given(st.integers(4, 10**6))
def test_a_grid_is_nearly_square_and_only_its_last_row_is_short(nodes):
    rows, columns = grid_shape(nodes)
    assert 0 <= rows * columns - nodes < columns
    assert max(rows, columns) <= 2 * min(rows, columns)


def test_full_grids_are_preferred():
    assert [grid_shape(n) for n in (1024, 2048, 1000)] == [(32, 32), (32, 64), (25, 40)]


def test_a_given_grid_has_square_cells_in_row_major_order():
    network = Network(grid=(2, 4), size=8.0, fusion_center=(1.0, -5.0))
    deployment = Site.area(network).deploy(Streams(0))
    assert deployment.positions[[0, 1, 4]].tolist() == [[1, 1], [3, 1], [1, 3]]
    assert (deployment.shape, deployment.fusion_center) == ((2, 4), (1, -5))


def test_impossible_networks_are_refused_with_the_mend():
    with pytest.raises(ValidationError, match="keep only one"):
        Network(nodes=100, grid=(5, 5))
    with pytest.raises(ValidationError, match="limit"):
        Network(grid=(10**5, 10**5))
    with pytest.raises(InputError, match=r"add network\.nodes"):
        Site.area(Network())
    with pytest.raises(InputError, match=r"network\.nodes = 25"):
        Site.line(Network(grid=(5, 5)), "blocks")


NOISE = np.random.default_rng(0).normal(size=(20, 5, 6))
STATIONS = {"values": NOISE.reshape(20, 30), "positions": NOISE[:2].reshape(30, 2)}
TRAINED = [{"kind": "gaussian", "train": 9}, {"kind": "spikes", "train": 9}, NOISE, STATIONS]


@pytest.mark.parametrize("field", TRAINED)
def test_each_trial_has_its_own_random_placement_and_its_own_training_there(field):
    scenes = stage(field, nodes=14, layout="random")
    first, later, again = scenes(0), scenes(1), scenes(0)
    assert not np.array_equal(first.deployment.positions, later.deployment.positions)
    assert not np.array_equal(first.known.training.snapshots, later.known.training.snapshots)
    np.testing.assert_array_equal(first.known.training.snapshots, again.known.training.snapshots)
    assert not as_field(field).outline(Network(nodes=14, layout="random")).shares_training


@pytest.mark.parametrize("field", [*TRAINED, "blocks", "terrain", {"kind": "hotspots", "train": 0}])
def test_a_placement_seed_fixes_the_nodes_for_every_trial_and_seed(field):
    network = {"nodes": 14, "layout": "random", "placement_seed": 3}
    scenes = stage(field, **network)
    first, later = scenes(0), scenes(4)
    for same in (later, stage(field, seed=99, **network)(2)):
        np.testing.assert_array_equal(first.deployment.positions, same.deployment.positions)
    other = stage(field, **network | {"placement_seed": 4})(0)
    assert not np.array_equal(first.deployment.positions, other.deployment.positions)
    assert first.known.training is later.known.training
    trained = first.known.training is not None
    assert as_field(field).outline(Network(**network)).shares_training == trained


def test_a_cost_that_depends_on_the_placement_varies_over_the_trials():
    scenario = {
        "slots": 4,
        "field": {"kind": "gaussian", "train": 20},
        "network": {"nodes": 12, "layout": "random"},
        "channel": {"path_loss_db": 55.0, "path_loss_exponent": 2.4, "noise_power": 1e-13},
        "schemes": {"tdma": {"kind": "tdma", "decoder": "linear"}},
    }
    spent = {es.simulate(scenario, trial=trial).metrics["radiated_energy"] for trial in range(4)}
    assert len(spent) == 4
