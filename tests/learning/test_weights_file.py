from pathlib import Path

import numpy as np
import pytest

import ensemble_sim as es
from analysis.uca_signals import cross
from ensemble_sim.learning.weights.file import load_weights, save_weights

# Written by the first release. Never regenerate it: it stands for the files that users hold.
VERSION_1 = Path(__file__).parent / "data" / "weights-version-1.npz"


def test_version_1_opens():
    fitted = es.UCA.load(VERSION_1)
    np.testing.assert_allclose(fitted.weights, [[0.89718337, 0.44165825]], atol=1e-8)
    assert (fitted.kernel_width, fitted.settings.noise_std) == (0.1, 0.05)


@pytest.mark.parametrize("components", [1, 2])  # with 2 the width is infinite
def test_a_fit_survives_the_round_trip_under_the_name_given(tmp_path, components):
    fitted = es.UCA(components, 0.05, seed=3, restarts=5).fit(cross())
    path = tmp_path / "new" / "cross.weights"
    fitted.save(path)
    loaded = es.UCA.load(path)
    assert list(path.parent.iterdir()) == [path]
    np.testing.assert_array_equal(loaded.weights, fitted.weights)
    assert loaded.settings == fitted.settings
    assert (loaded.kernel_width, loaded.objective) == (fitted.kernel_width, fitted.objective)


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    path = tmp_path / "weights.npz"
    save_weights(path, np.eye(2))

    def fill_the_disk(file, **members):
        file.write(b"PK")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(np, "savez", fill_the_disk)
    with pytest.raises(es.InputError, match="No space left"):
        save_weights(path, np.ones((2, 2)))
    np.testing.assert_array_equal(load_weights(path)[0], np.eye(2))
    assert list(tmp_path.iterdir()) == [path]


def test_a_plain_matrix_loads_but_is_no_uca(tmp_path):
    np.save(tmp_path / "mine.npy", np.array([[1, -1, 0]], np.int8))
    weights, notes = load_weights(tmp_path / "mine.npy")
    assert (weights.tolist(), weights.dtype, notes) == ([[1, -1, 0]], np.float64, {})
    with pytest.raises(es.InputError, match="did not write"):
        es.UCA.load(tmp_path / "mine.npy")


def later_version(file):
    with np.load(VERSION_1) as members:
        np.savez(file, **{**members, "version": 2})


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (later_version, "version 2 .* upgrade"),
        (lambda file: np.save(file, np.array([{"a": 1}])), "holds no weights"),  # a pickle
        (lambda file: np.savez(file, other=np.eye(2)), "holds no weights"),
        (lambda file: file.write(b"1,2\n3,4\n"), "holds no weights"),
        (lambda file: None, "damaged"),
        (lambda file: file.write(VERSION_1.read_bytes()[:-200]), "damaged"),
        (lambda file: np.save(file, np.ones((2, 2, 2))), "slots × nodes"),
        (lambda file: np.save(file, np.ones((2, 2), complex)), "real numbers"),
        (lambda file: np.save(file, [[1, np.nan]]), "NaN"),
        (lambda file: np.save(file, np.zeros((2, 2))), "all zeros"),
    ],
)
def test_unusable_files_are_explained(tmp_path, write, message):
    with (tmp_path / "weights").open("wb") as file:
        write(file)
    with pytest.raises(es.InputError, match=message):
        load_weights(tmp_path / "weights")


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(es.InputError, match=r"cannot read .*absent\.npz"):
        load_weights(tmp_path / "absent.npz")


def test_the_weights_of_release_0_2_open():
    fitted = es.UCA.load(VERSION_1.with_name("weights-release-0.2.npz"))
    written = [[0.3799415, -0.34329469, 0.8589489], [0.92498962, 0.13476122, -0.3552937]]
    np.testing.assert_allclose(fitted.weights, written, atol=1e-7)
    assert (fitted.kernel_width, fitted.settings.noise_std) == (np.inf, 0.05)
