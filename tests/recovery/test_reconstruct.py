import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator, aslinearoperator

import ensemble_sim as es

P = es.Rademacher(seed=1, nodes=16, slots=8)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"samples": [1.0] * 7 + [np.nan]}, "samples holds 1 NaN.* index 7"),
        ({"samples": np.ones(9)}, "projections have 8 rows"),
        ({"samples": np.ones(8) * 1j}, "real numbers"),
        ({"shape": (3, 5)}, "holds 15 nodes"),
        ({"positions": np.zeros((15, 2))}, "give 16 rows"),
        ({"shape": (4, 4), "positions": np.zeros((16, 2))}, "only one of"),
        ({"mask": np.ones((3, 3))}, "16 True cells"),
        ({"projections": np.ones(8)}, "slots × nodes matrix"),
        ({"sensor_noise_variance": -1}, "none below zero"),
        ({"training": np.ones((5, 3))}, "snapshots × 16 nodes"),
        ({"decoder": "lasso"}, 'no decoder of kind "lasso"'),
        ({"decoder": {"kind": "amp", "bassis": "haar"}}, 'did you mean "basis"'),
        ({"decoder": lambda observation: np.zeros(3)}, "returned 3 values for 16 nodes"),
        ({"decoder": lambda observation: np.full(16, np.nan)}, "estimate holds 16 NaN"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(es.InputError, match=message):
        es.reconstruct(**{"samples": np.ones(8), "projections": P, **arguments})


def test_a_users_decoder_gets_a_users_matrix():
    rng = np.random.default_rng(0)
    matrix, field = rng.normal(size=(20, 12)), rng.normal(size=12)

    def least_squares(observation):
        assert observation.layout.shape == (3, 4)
        return np.linalg.lstsq(observation.projections.toarray(), observation.samples)[0]

    estimate = es.reconstruct(matrix @ field, matrix, shape=(3, 4), decoder=least_squares)
    np.testing.assert_allclose(estimate.field, field)


def test_a_matrix_that_picks_nodes_is_decoded_as_point_samples():
    field = np.sin(np.arange(257) / 20)
    estimate = es.reconstruct(field[::4], np.eye(257)[::4])
    assert np.mean((estimate.field - field) ** 2) < 1e-4


def test_any_linear_operator_serves():
    ours, scaled = (es.reconstruct(np.arange(8), each, decoder="linear") for each in (P, P * 2.0))
    np.testing.assert_allclose(2 * scaled.field, ours.field, atol=1e-6)


@pytest.mark.parametrize("operator", [P, es.Walsh(1, 12, 8), es.Points([3, 3, 0], 5)])
def test_scipys_own_names_for_the_transpose_work(operator):
    for transposed in (operator.T, operator.H, operator.adjoint(), operator.transpose()):
        np.testing.assert_allclose(transposed @ np.eye(operator.slots), operator.toarray().T)


class Chain:
    """An operator as PyLops has them: no SciPy class, and products with flat vectors only."""

    def __init__(self, matrix, weights):
        self.shape, self.dtype = matrix.shape, matrix.dtype
        self.matvec = lambda values: matrix @ (weights * values)
        self.rmatvec = lambda samples: weights * (samples @ matrix)


@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize("kind", ["chain", "flat", "sparse"])
def test_any_operator_decodes_as_its_matrix_does(kind, is_large, monkeypatch):
    random = np.random.default_rng(0)
    matrix, weights = random.normal(size=(100, 200)) / 14, random.uniform(0.8, 1.2, 200)
    chain, field = Chain(matrix, weights), np.sin(np.arange(200) / 8)
    operator = {
        "chain": chain,
        "flat": LinearOperator(chain.shape, chain.matvec, chain.rmatvec, dtype=float),
        "sparse": csr_array(matrix * weights),
    }[kind]
    expected = es.reconstruct(chain.matvec(field), matrix * weights).field
    if is_large:
        monkeypatch.setattr("ensemble_sim.recovery.reconstruct._MOST_ENTRIES", 0)
        monkeypatch.setattr("ensemble_sim.recovery.amp.rows._QUICKLY_FACTORED", (0, 0))
    found = es.reconstruct(chain.matvec(field), operator).field
    np.testing.assert_allclose(found, expected, atol=0.01 if is_large else 1e-4)


@pytest.mark.parametrize(
    ("operator", "message"),
    [
        (LinearOperator((2, 3), lambda values: values[:2], dtype=float), "no adjoint"),
        (aslinearoperator(1j * np.ones((2, 3))), "must be real"),
    ],
)
def test_an_operator_that_cannot_serve_says_why(operator, message):
    with pytest.raises(es.InputError, match=message):
        es.reconstruct([1.0, 2.0], operator)
