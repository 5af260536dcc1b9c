import numpy as np
import pytest
import pywt

import ensemble_sim as es
from ensemble_sim.core.errors import InputError

BLOCKS = pywt.data.demo_signal("Blocks", 256)
HAAR = np.array([np.concatenate(pywt.wavedec(row, "haar")) for row in np.eye(256)])
both = pytest.mark.parametrize("kind", ["coordinate-descent", "iht"])


def decode(samples, projections, kind, noise=None, **settings):
    decoder = {"kind": kind, **settings}
    return es.reconstruct(samples, projections, decoder=decoder, sensor_noise_variance=noise)


def noisy_blocks(seed, slots=100):
    projections = es.Rademacher(seed, 256, slots)
    return projections @ (BLOCKS + np.random.default_rng(seed).normal(0, 0.2, 256)), projections


@pytest.mark.parametrize("seed", range(4))
def test_coordinate_descent_equals_the_papers_update_written_out(seed):
    samples, projections = noisy_blocks(seed)
    matrix, tau = projections.toarray() @ HAAR, 0.5
    energies, theta = (matrix**2).sum(axis=0), np.zeros(256)
    for _ in range(60):
        for i in range(256):
            z = theta[i] + matrix[:, i] @ (samples - matrix @ theta) / energies[i]
            theta[i] = z if abs(z) > np.sqrt(2 * tau / energies[i]) else 0
    estimate = decode(samples, projections, "coordinate-descent", tau=tau, tolerance=1e-6)
    np.testing.assert_allclose(estimate.field, HAAR @ theta, atol=1e-3)
    assert estimate.details["tau"] == pytest.approx(tau)


def test_every_step_of_iht_lowers_the_objective_even_if_too_long():
    samples, projections = noisy_blocks(0)
    costs = []
    for steps in range(1, 12):
        settings = {"tau": 0.5, "step": 50.0, "continuation": False, "max_iterations": steps}
        estimate = decode(samples, projections, "iht", **settings)
        misfit = samples - projections @ estimate.field
        costs.append(misfit @ misfit + 2 * 0.5 * estimate.details["nonzeros"])
    assert not estimate.converged
    assert np.all(np.diff(costs) < 0)


@both
@pytest.mark.parametrize("basis", ["pixel", "dct", "haar", "db4"])
@pytest.mark.parametrize("chips", [es.Rademacher, es.Walsh, None])
def test_a_sparse_field_is_recovered_with_no_tau_given(kind, basis, chips):
    from ensemble_sim.core.bases.named import make_basis
    from ensemble_sim.core.layout import Layout, grid_positions

    rng, theta = np.random.default_rng(0), np.zeros(300)
    theta[rng.choice(300, 6)] = rng.uniform(1, 3, 6)
    field = make_basis(basis, Layout(grid_positions((300,)), (300,))).synthesize(theta)
    projections = chips(1, 300, 90) if chips else rng.normal(0, 7, (90, 300))
    estimate = decode(projections @ field, projections, kind, basis=basis)
    assert estimate.converged
    np.testing.assert_allclose(estimate.field, field, atol=1e-3)


@both
@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e9, 0), (1, 290)])
def test_units_do_not_matter(kind, scale, shift):
    samples, projections = noisy_blocks(0)
    moved = scale * samples + projections @ np.full(256, shift)
    estimate = decode(moved, projections, kind, 0.04 * scale**2)
    plain = decode(samples, projections, kind, 0.04)
    np.testing.assert_allclose((estimate.field - shift) / scale, plain.field, atol=1e-3)


@pytest.mark.parametrize("kind", ["coordinate-descent", "iht", "linear"])
@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_samples_whose_squares_leave_the_range_of_floats_are_decoded_alike(kind, scale):
    samples, projections = noisy_blocks(0)
    plain, scaled = (es.reconstruct(s * samples, projections, decoder=kind) for s in (1, scale))
    np.testing.assert_allclose(scaled.field / scale, plain.field, atol=1e-3)


@both
@pytest.mark.parametrize("size", [1e-20, 1e20])
def test_weights_that_single_precision_cannot_square_are_refused(kind, size):
    samples, projections = noisy_blocks(0)
    with pytest.raises(InputError, match="divide the weights and the samples"):
        decode(samples * size, projections.toarray() * size, kind)


@both
def test_spikes_are_found_on_a_high_background(kind):
    field, projections = np.full(400, 290.0), es.Rademacher(0, 400, 80)
    field[[3, 77, 250]] += 5
    estimate = decode(projections @ field, projections, kind, basis="pixel", tau=0.4)
    np.testing.assert_allclose(estimate.field, field, atol=0.01)


@both
@pytest.mark.parametrize(("nodes", "slots"), [(1, 1), (64, 1), (64, 2), (7, 40)])
@pytest.mark.parametrize("basis", ["haar", "pixel"])
def test_degenerate_problems_have_sound_answers(kind, nodes, slots, basis):
    projections = es.Rademacher(1, nodes, slots)
    for field in (np.zeros(nodes), np.full(nodes, 3.0), np.linspace(1, 2, nodes)):
        estimate = decode(projections @ field, projections, kind, basis=basis)
        assert np.linalg.norm(estimate.field - field) <= 4 * np.linalg.norm(field)
        if slots >= nodes:
            np.testing.assert_allclose(estimate.field, field, atol=1e-3)
    assert not decode(np.ones(slots), np.zeros((slots, nodes)), kind).field.any()


@both
def test_a_basis_that_is_not_orthonormal_is_refused(kind):
    with pytest.raises(InputError, match="dmey"):
        decode(*noisy_blocks(0), kind, basis="dmey")


def test_a_dictionary_that_is_too_large_is_refused():
    projections = es.Walsh(0, 2**17, 2**14)
    with pytest.raises(InputError, match="iht"):
        decode(np.arange(2.0**14), projections, "coordinate-descent")
