"""Every kind of projection must agree with its own dense matrix."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ensemble_sim.core.errors import InputError
from ensemble_sim.core.operators.chips import Rademacher
from ensemble_sim.core.operators.points import Points
from ensemble_sim.core.operators.projection import Dense
from ensemble_sim.core.operators.walsh import Walsh

KINDS = {
    "rademacher": lambda nodes, slots: Rademacher(3, nodes, slots),
    "walsh": lambda nodes, slots: Walsh(3, nodes, slots),
    "dense": lambda nodes, slots: Dense(np.random.default_rng(3).normal(size=(slots, nodes))),
    "points": lambda nodes, slots: Points(np.random.default_rng(3).choice(nodes, slots), nodes),
}
every_kind = pytest.mark.parametrize("kind", KINDS)
sizes = st.integers(1, 300)


@every_kind
@given(nodes=sizes, slots=sizes, dtype=st.sampled_from([np.float32, np.float64]))
def test_products_match_the_matrix_and_keep_precision(kind, nodes, slots, dtype):
    projections = KINDS[kind](nodes, slots)
    matrix, rng = projections.toarray(), np.random.default_rng(0)
    for operator, dense in [(projections, matrix), (projections.T, matrix.T)]:
        for shape in [dense.shape[1], (dense.shape[1], 3)]:
            values = rng.normal(size=shape).astype(dtype)
            product = operator @ values
            assert product.dtype == dtype
            np.testing.assert_allclose(product, dense @ values, atol=1000 * np.finfo(dtype).eps)
    np.testing.assert_allclose(projections.gram(), matrix @ matrix.T, atol=1e-12)
    np.testing.assert_allclose(projections.column_peak(), (matrix**2).max(axis=0))


@every_kind
@given(nodes=sizes, slots=sizes, start=st.integers(0, 200), stop=st.none() | st.integers(0, 320))
def test_a_run_of_slots_matches_those_rows(kind, nodes, slots, start, stop):
    projections = KINDS[kind](nodes, slots)
    rows, values = projections.toarray()[start:stop], np.random.default_rng(0).normal(size=nodes)
    np.testing.assert_allclose(projections.toarray(start, stop), rows, atol=1e-15)
    np.testing.assert_allclose(projections.forward(values, start, stop), rows @ values, atol=1e-12)
    energy = (rows**2).sum(axis=0)
    np.testing.assert_allclose(projections.column_energy(start, stop), energy, atol=1e-14)
    assert np.array_equal(projections.active_slots(start, stop), np.count_nonzero(rows, axis=0))


@every_kind
def test_integers_complex_numbers_and_views_are_accepted(kind):
    projections = KINDS[kind](20, 7)
    for values in [list(range(20)), np.arange(20) * (1 + 2j), np.arange(40.0)[::-2]]:
        np.testing.assert_allclose(projections @ values, projections.toarray() @ values, atol=1e-12)


@every_kind
def test_a_wrong_length_is_explained(kind):
    with pytest.raises(InputError, match="ravel"):
        KINDS[kind](16, 7) @ np.ones((4, 4))
