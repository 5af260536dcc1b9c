"""The scheme that sends a user's own weights."""

import numpy as np
import pytest
import scipy.sparse

import ensemble_sim as es

MATRIX = np.random.default_rng(0).normal(size=(3, 16)) * [[1], [2], [4]]
SCENARIO = """
slots = 3
trials = 2
field = { kind = "gaussian", train = 60 }
network = { grid = [4, 4] }
schemes.mine = { kind = "weights", path = "mine.npy", decoder = "wiener" }
"""


def scenario(**scheme):
    table = {"slots": 3, "trials": 2, "field": {"kind": "gaussian", "train": 60}}
    mine = {"kind": "weights", "decoder": "wiener", **scheme}
    return es.load({**table, "network": {"grid": [4, 4]}, "schemes": {"mine": mine}})


def assert_sends(study, matrix):
    played = es.simulate(study)
    ratios = played.received / (matrix @ (played.readings - played.observation.offset))
    np.testing.assert_allclose(ratios, ratios[0], rtol=1e-9)


@pytest.mark.parametrize("convert", [np.array, np.ndarray.tolist, scipy.sparse.csr_array])
def test_the_channel_carries_the_matrix_as_given(convert):
    assert_sends(scenario(matrix=convert(MATRIX)).replace({"seed": 3}), MATRIX)


def test_saved_uca_weights_are_sent(tmp_path):
    fitted = es.UCA(3, 0.1).fit(np.random.default_rng(0).laplace(size=(30, 16)))
    fitted.save(tmp_path / "uca.npz")
    assert_sends(scenario(path=tmp_path / "uca.npz"), fitted.weights)


def test_a_path_is_relative_to_the_scenario_and_a_new_file_gives_new_results(tmp_path):
    (tmp_path / "study.toml").write_text(SCENARIO)
    errors = []
    for index, matrix in enumerate((MATRIX, np.eye(3, 16))):
        np.save(tmp_path / "mine.npy", matrix)
        errors.append(es.run(tmp_path / "study.toml", workers=1).trials.mse.tolist())
        assert errors[index] == es.run(scenario(matrix=matrix), workers=1).trials.mse.tolist()
    assert errors[0] != errors[1]


def test_one_bit_weights_are_signs_with_a_scale_for_each_slot():
    study = scenario(matrix=MATRIX, bits=1)
    held = es.simulate(study).observation.projections.toarray()
    scales = np.abs(MATRIX).mean(axis=1, keepdims=True)
    np.testing.assert_allclose(held, np.sign(MATRIX) * scales, rtol=0.05)
    assert_sends(study, held)


@pytest.mark.parametrize(
    ("scheme", "message"),
    [
        ({}, "give path"),
        ({"matrix": MATRIX, "path": "mine.npy"}, "not both"),
        ({"matrix": MATRIX.T}, "16 × 3, .* transpose it"),
        ({"matrix": MATRIX[:, :9]}, "each of the 16 nodes"),
        ({"matrix": MATRIX[:2]}, "set slots = 2"),
        ({"matrix": MATRIX * np.nan}, "NaN"),
        ({"matrix": [[1, 2], [3]]}, "same length"),
        ({"matrix": "mine.npy"}, "real numbers"),
        ({"path": "absent.npy"}, r"absent\.npy.* is not a file that exists"),
    ],
)
def test_wrong_weights_are_explained(scheme, message):
    with pytest.raises(es.InputError, match=message):
        es.run(scenario(**scheme), workers=1)
