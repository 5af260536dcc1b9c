"""`es.UCA` on awkward data, and its refusals."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import subspace_angles

import ensemble_sim as es
from analysis.uca_signals import one_sparse, principal, random_orthonormal


def spikes(count, nodes=16, seed=0):
    random = np.random.default_rng(seed)
    return np.eye(nodes)[random.integers(nodes, size=count)] * random.uniform(0.5, 1.5, (count, 1))


def closest_columns(weights):
    """What decides whether spikes can be told apart: the least angle between two nodes' weights."""
    columns = weights / np.linalg.norm(weights, axis=0)
    return np.degrees(np.arccos((columns.T @ columns - 2 * np.eye(weights.shape[1])).max()))


def assert_orthonormal(weights):
    np.testing.assert_allclose(weights @ weights.T, np.eye(len(weights)), atol=1e-8)


def test_spikes_get_a_finite_width_and_well_spread_weights():
    fitted = es.UCA(3, 0.02).fit(spikes(400))
    assert 0.02 <= fitted.kernel_width < 0.5
    by_chance = [closest_columns(random_orthonormal(3, 16, seed)) for seed in range(100)]
    assert closest_columns(fitted.weights) > max(by_chance)


def test_gaussian_data_gets_pca():
    snapshots = np.random.default_rng(0).normal(size=(500, 12)) * 0.7 ** np.arange(12)
    fitted = es.UCA(3, 0.02).fit(snapshots)
    assert (fitted.kernel_width, fitted.objective) == (np.inf, None)
    overlaps = np.abs(fitted.weights @ principal(snapshots, 3).T)
    np.testing.assert_allclose(overlaps, np.eye(3), atol=1e-8)


def test_a_seed_fixes_the_result():
    first, again, other = (es.UCA(2, 0.02, seed).fit(spikes(200)).weights for seed in (0, 0, 1))
    np.testing.assert_array_equal(first, again)
    assert not np.allclose(first, other, atol=0.01)


@pytest.mark.parametrize(("unit", "mean"), [(1e-9, 0.0), (1e6, 0.0), (1.0, 290.0)])
def test_units_and_offsets_do_not_matter(unit, mean):
    plain = es.UCA(3, 0.02).fit(spikes(300))
    moved = es.UCA(3, 0.02 * unit).fit(spikes(300) * unit + mean)
    assert moved.kernel_width == pytest.approx(plain.kernel_width * unit)
    assert moved.objective == pytest.approx(plain.objective, abs=0.02)


def test_restarts_escape_the_pca_start():
    signals = one_sparse() * (1 + 0.1 / np.arange(1, 17))
    stuck, free = (es.UCA(2, 0.2, kernel_width=1.0, restarts=n).fit(signals) for n in (0, 2))
    assert free.objective > stuck.objective + 1


def test_minibatches_find_weights_as_good():
    fitted = es.UCA(3, 0.02, kernel_width=0.1, batch_size=100).fit(spikes(1000))
    assert closest_columns(fitted.weights) > 30


def test_a_full_batch_needs_no_matrix_of_pairs():
    snapshots = spikes(6000, nodes=8)
    fitting = es.UCA(2, 0.02, kernel_width=0.02, batch_size=6000, restarts=0, iterations=1)
    fitting.fit(snapshots[:50])
    tracemalloc.start()
    fitting.fit(snapshots)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 6000**2 / 4


def test_gaps_may_be_nan_or_masked():
    snapshots = spikes(400)
    gaps = np.random.default_rng(1).random(snapshots.shape) < 0.05
    from_nan = es.UCA(3, 0.02).fit(np.where(gaps, np.nan, snapshots)).weights
    masked = np.ma.array(np.where(gaps, -999.0, snapshots), mask=gaps)
    np.testing.assert_array_equal(es.UCA(3, 0.02).fit(masked).weights, from_nan)
    assert closest_columns(from_nan) > 30


def test_duplicates_only_shift_the_objective():
    once, thrice = (
        es.UCA(3, 0.02, kernel_width=0.1).fit(np.tile(spikes(100), (copies, 1)))
        for copies in (1, 3)
    )
    assert thrice.objective == pytest.approx(once.objective - np.log(3), abs=0.03)


def test_constant_nodes_get_no_weight():
    snapshots = np.column_stack([spikes(300), np.full((300, 2), 17.3)])
    weights = es.UCA(3, 0.02).fit(snapshots).weights
    assert np.abs(weights[:, 16:]).max() < 1e-9
    assert closest_columns(weights[:, :16]) > 30


def test_projections_past_the_rank_span_the_data_and_stay_orthonormal():
    random = np.random.default_rng(0)
    span = random.normal(size=(2, 9))
    weights = es.UCA(5, 0.1).fit(random.normal(size=(80, 2)) @ span).weights
    assert_orthonormal(weights)
    assert subspace_angles(weights[:2].T, span.T).max() < 1e-6


def test_far_more_nodes_than_snapshots():
    snapshots = np.repeat(spikes(120, nodes=10), 2000, axis=1) / np.sqrt(2000)
    weights = es.UCA(2, 0.02).fit(snapshots).weights
    assert_orthonormal(weights)
    assert closest_columns(weights[:, ::2000]) > 15


def test_node_scales_are_held_orthonormal():
    scale = np.geomspace(0.3, 3, 16)
    weights = es.UCA(3, 0.02).fit(spikes(400) * scale, node_scale=scale).weights
    assert_orthonormal(weights * scale)
    assert closest_columns(weights) > 25


@given(
    count=st.sampled_from([2, 3, 10, 49, 50, 70]),
    nodes=st.integers(1, 8),
    share=st.floats(0.01, 1),
    noise_std=st.sampled_from([0.0, 0.05, 1e3]),
    levels=st.integers(1, 3),
    busy=st.sampled_from([0.02, 1.0]),
)
def test_any_small_set_gives_orthonormal_weights(count, nodes, share, noise_std, levels, busy):
    random = np.random.default_rng(count + nodes)
    snapshots = random.integers(levels, size=(count, nodes)) * (random.random((count, 1)) < busy)
    components = int(np.ceil(share * nodes))
    weights = es.UCA(components, noise_std, restarts=1).fit(snapshots).weights
    assert weights.shape == (components, nodes)
    assert_orthonormal(weights)


@pytest.mark.parametrize(
    ("snapshots", "message"),
    [
        (np.ones((1, 4)), "at least 2 training snapshots"),
        (np.full((5, 4), np.nan), "at least 2 training snapshots"),
        (np.ones(4), "snapshots × nodes"),
        (np.ones((0, 4)), "snapshots × nodes"),
        (np.ones((5, 4), complex), "real numbers"),
        ([[1, 2], [3]], "same number of nodes"),
        ([[1, np.inf], [3, 4]], "infinite"),
        (np.ones((5, 1)), "components = 2 is more than the 1 nodes"),
    ],
)
def test_bad_snapshots_are_explained(snapshots, message):
    with pytest.raises(es.InputError, match=message):
        es.UCA(2, 0.1).fit(snapshots)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"components": 0}, "components: must be greater than 0"),
        ({"noise_std": -1}, "noise_std"),
        ({"kernel_width": float("nan")}, "kernel_width"),
        ({"restart": 2}, 'did you mean "restarts"'),
        ({"stochastic": True, "method": "fixed-point"}, "no fixed point"),
    ],
)
def test_bad_options_are_explained(changes, message):
    with pytest.raises(es.InputError, match=message):
        es.UCA(**{"components": 2, "noise_std": 0.1, **changes})


def test_misuse_is_explained():
    with pytest.raises(es.InputError, match="call fit"):
        _ = es.UCA(2, 0.1).weights
    with pytest.raises(es.InputError, match="node_scale must be 16"):
        es.UCA(2, 0.1).fit(spikes(20), node_scale=np.zeros(16))
