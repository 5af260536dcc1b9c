"""The learned denoiser: its layers against plain NumPy, and what its weights must do."""

from importlib import resources

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from ensemble_sim.core.layout import Layout, grid_positions
from ensemble_sim.recovery.amp.denoisers import network, unet
from ensemble_sim.recovery.amp.denoisers.irregular import Embedding
from ensemble_sim.recovery.amp.denoisers.local import HAAR, Undecimated
from ensemble_sim.recovery.amp.denoisers.unet import predict_noise
from tests.recovery.problems import photograph

WEIGHTS = resources.files("ensemble_sim.recovery.amp.denoisers") / "unet.npz"


def noise(shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def on_grid(shape):
    return Embedding(Layout(grid_positions(shape), shape))


def plain_unet(noisy, empty):
    """The same layers on arrays of rows × columns × channels, in float64."""
    with np.load(WEIGHTS) as file:
        stored = {name: matrix.astype(float) for name, matrix in file.items()}

    def layer(name, x, side=3, stride=1):
        if side == 3:
            x = np.pad(x, [(1, 1), (1, 1), (0, 0)])
        windows = sliding_window_view(x, (side, side), axis=(0, 1))[::stride, ::stride]
        taps = np.moveaxis(windows, 2, -1).reshape(*windows.shape[:2], -1)
        return taps @ stored[name][:, :-1].T + stored[name][:, -1]

    def block(index, x):
        return x + layer(f"blocks.{index}.second", layer(f"blocks.{index}.first", x).clip(0))

    def doubled(x, like):
        cells = x.reshape(*x.shape[:2], 2, 2, -1).swapaxes(1, 2)
        return cells.reshape(2 * len(x), 2 * x.shape[1], -1)[: len(like), : like.shape[1]]

    inputs = np.dstack([np.pad(noisy, (1, 2), "edge"), np.pad(empty, (1, 2), constant_values=1)])
    fine = block(0, layer("entry", inputs, 4, 2))
    middle = block(1, layer("down.0", fine, 3, 2))
    coarse = block(3, block(2, layer("down.1", middle, 3, 2)))
    middle = block(4, middle + doubled(layer("up.0", coarse, 1), middle))
    fine = block(5, fine + doubled(layer("up.1", middle, 1), fine))
    return doubled(layer("exit", fine), noisy)[..., 0]


@pytest.mark.parametrize("shape", [(2, 2), (2, 75), (31, 3), (16, 24), (33, 49), (30, 62)])
def test_the_compiled_layers_equal_plain_numpy(shape):
    noisy, empty = 3 * noise(shape), noise(shape, 1) > 1
    np.testing.assert_allclose(predict_noise(noisy, empty), plain_unet(noisy, empty), atol=1e-3)


def test_the_weights_are_a_small_file_of_plain_arrays():
    assert len(WEIGHTS.read_bytes()) < 1e6
    with np.load(WEIGHTS, allow_pickle=False) as file:
        assert all(np.isfinite(matrix).all() for matrix in file.values())


@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (1e6, 0), (1, 300), (1e3, -2e5)])
def test_scale_and_offset_do_not_matter(scale, offset):
    noisy = (photograph() + 0.2 * noise((32, 32))).ravel().astype(np.float32)
    estimate, divergence = network.ProbedNetwork(on_grid((32, 32)))(noisy, 0.04)
    moved = network.ProbedNetwork(on_grid((32, 32)))(noisy * scale + offset, 0.04 * scale**2)
    np.testing.assert_allclose((moved[0] - offset) / scale, estimate, atol=1e-3)
    assert moved[1] == pytest.approx(divergence, rel=0.01)


@pytest.mark.parametrize("deviation", [0.05, 0.3, 1.5])
def test_it_beats_wavelets_on_a_photograph_that_it_never_saw(deviation):
    truth = photograph((96, 96)).ravel()
    noisy = (truth + deviation * noise(len(truth))).astype(np.float32)
    learned, wavelets = (
        np.mean((denoise(noisy, deviation**2)[0] - truth) ** 2)
        for denoise in (network.NetworkDenoiser(on_grid((96, 96))), Undecimated((96, 96), HAAR))
    )
    assert learned < 0.9 * wavelets


@pytest.mark.parametrize("kind", ["grid", "coarse", "scattered"])
def test_the_divergence_obeys_steins_lemma(kind):
    shape, positions = (100, 120), np.random.default_rng(0).random((12_000, 2))
    denoise = {
        "grid": network.ProbedNetwork(on_grid(shape)),
        "coarse": network.CoarseNetwork(shape, 0.4),
        "scattered": network.ProbedNetwork(Embedding(Layout(positions))),
    }[kind]
    truth = np.sin(30 * positions.prod(axis=1)) if kind == "scattered" else photograph(shape)
    truth, added = truth.ravel().astype(np.float32), 0.2 * noise(12_000, 1)
    (up, divergence), (down, _) = denoise(truth + added, 0.04), denoise(truth - added, 0.04)
    assert divergence == pytest.approx(np.mean((up - down) * added) / 0.08, rel=0.15)


@pytest.mark.parametrize("kind", ["network", "haar"])
def test_tiles_leave_no_seams(kind, monkeypatch):
    shape = (90, 131)
    truth = photograph(shape).ravel()
    noisy = (truth + 0.3 * noise(truth.size)).astype(np.float32)

    def denoised():
        denoise = (
            network.NetworkDenoiser(on_grid(shape))
            if kind == "network"
            else Undecimated(shape, HAAR)
        )
        return denoise(noisy, 0.09)[0]

    whole = denoised()
    monkeypatch.setattr("ensemble_sim.recovery.amp.denoisers.tiles.TILE_CELLS", 50**2)
    assert 0 < np.mean((denoised() - whole) ** 2) < 0.02 * np.mean((whole - truth) ** 2)


def test_the_training_script_writes_weights_that_run_as_they_did_in_training(tmp_path, monkeypatch):
    torch = pytest.importorskip("torch")
    from analysis.denoiser.model import UNet

    torch.manual_seed(0)
    trained, noisy, empty = UNet(), 3 * noise((21, 36)), noise((21, 36), 1) > 1
    trained.save(tmp_path / "unet.npz")
    with torch.no_grad():
        expected = trained(*(torch.tensor(grid[None, None]).float() for grid in (noisy, ~empty)))
    with monkeypatch.context() as patch:
        patch.setattr(resources, "files", lambda package: tmp_path)
        layers = unet._layers.__wrapped__()
    monkeypatch.setattr(unet, "_layers", lambda: layers)
    np.testing.assert_allclose(predict_noise(noisy, empty), expected[0, 0], atol=1e-3)
