import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from ensemble_sim.core.errors import InputError
from ensemble_sim.fields.network import Network
from ensemble_sim.fields.placement import Site, grid_shape
from ensemble_sim.model.streams import Streams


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
