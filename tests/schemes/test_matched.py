import math

import numpy as np
import pytest

import ensemble_sim as es
from ensemble_sim.core.layout import grid_positions
from ensemble_sim.model.scene import SideInformation
from ensemble_sim.schemes.matched import Matched

GRID = es.Layout(grid_positions((16, 16)), (16, 16))


def plan(snr, slots=64, snapshots=None, **keys):
    training = None if snapshots is None else es.Training.of(snapshots)
    size = np.ones(256) if snapshots is None else np.mean(snapshots**2, axis=0)
    known = SideInformation(np.zeros(256), size, (0, 1), training)
    return Matched(**keys).plan(es.Briefing(GRID, known, slots, 0.0, snr, 0))


def powers(made):
    return np.square(made.weights(0, 0).toarray()).sum(axis=1)


def errors(total, schemes, **network):
    scenario = {
        "trials": 8,
        "slots": 100,
        "field": {"kind": "gaussian", "train": 0},
        "network": {"nodes": 1024, **network},
        "channel": {"noise_power": 1.0},
        "power": {"total": total},
        "schemes": {
            name: {"kind": "matched", "decoder": {"kind": "linear", "shrink": True}, **keys}
            for name, keys in schemes.items()
        },
    }
    return es.run(scenario, workers=1).summary().set_index("scheme")["mse"]


@pytest.mark.parametrize(("layout", "gain"), [("grid", 3), ("random", 1.5)])
def test_the_default_basis_beats_haar_on_a_smooth_plane(layout, gain):
    found = errors(1e4, {"default": {}, "haar": {"basis": "haar"}}, layout=layout)
    assert gain * found["default"] < found["haar"]


def test_sharing_the_power_pays_at_a_low_snr():
    found = errors(0.03, {"shared": {}, "equal": {"water_filling": False}})
    assert 1.4 * found["shared"] < found["equal"]


@pytest.mark.parametrize("slots", [1, 64, 256, 700])
@pytest.mark.parametrize("snr", [1e-6, 0.1, 10.0])
def test_the_powers_fall_toward_fine_detail_and_keep_their_total(snr, slots):
    made = plan(snr, slots)
    by_function = np.bincount(np.arange(slots) % 256, powers(made))
    assert by_function.sum() == pytest.approx(slots)
    assert (np.diff(by_function) < 1e-9).all()
    assert made.download_bits == 0


@pytest.mark.parametrize("made", [plan(math.inf), plan(0.01, water_filling=False)])
def test_equal_power_without_noise_or_on_request(made):
    np.testing.assert_allclose(powers(made), 1)


@pytest.mark.parametrize("name", ["haar", "dct"])
def test_training_picks_the_basis_and_the_bands_that_hold_the_field(name):
    basis = es.make_basis(name, GRID)
    band = basis.bands == basis.bands[20]
    made = plan(
        1.0, snapshots=basis.synthesize(np.random.default_rng(0).normal(size=(2000, 256)) * band)
    )
    coefficients = basis.analyze(made.weights(0, 0).toarray())
    assert np.sum(coefficients[:, band] ** 2) == pytest.approx(64)
    assert made.download_bits == 8 + 8 * (basis.bands[63] + 1)


def test_nothing_is_downloaded_where_training_decides_nothing():
    snapshots = np.random.default_rng(0).normal(size=(20, 256))
    assert plan(0.1, snapshots=snapshots, basis="db2", water_filling=False).download_bits == 0


def test_pixels_have_lone_senders_whom_phase_error_spares():
    played = es.simulate(
        {
            "slots": 16,
            "field": "heavisine",
            "network": {"nodes": 16},
            "channel": {"phase_error_std": 1.0, "frequency_offset_std": 1e3},
            "schemes": {"it": {"kind": "matched", "basis": "pixel"}},
        }
    )
    np.testing.assert_allclose(played.reconstruct().field, played.truth, atol=1e-4)
