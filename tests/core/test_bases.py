import numpy as np
import pytest
import pywt
import scipy.fft
from hypothesis import given
from hypothesis import strategies as st

from ensemble_sim.core.bases.named import make_basis
from ensemble_sim.core.bases.rows import BasisRows
from ensemble_sim.core.errors import InputError
from ensemble_sim.core.layout import Layout, grid_positions

pytestmark = pytest.mark.filterwarnings("ignore:Level value")


def grid(*shape):
    return Layout(grid_positions(shape), shape)


def disc(side):
    positions = grid_positions((side, side))
    cells = np.flatnonzero(np.hypot(*(positions - side / 2).T) < side / 2)
    return Layout(positions[cells], (side, side), cells)


def scattered(nodes, dimensions=2):
    return Layout(np.random.default_rng(nodes).random((nodes, dimensions)))


REGULAR = {
    "one node": grid(1),
    "dyadic line": grid(64),
    "odd line": grid(101),
    "dyadic grid": grid(16, 32),
    "odd grid": grid(7, 13),
    "tall grid": grid(21, 3),
    "uneven line": scattered(37, 1),
    "coincident": Layout(np.ones((5, 2))),
}
LAYOUTS = REGULAR | {"masked": disc(11), "scattered": scattered(90), "two": scattered(2)}
CASES = [(name, layout) for name in ("pixel", "dct", "haar") for layout in LAYOUTS]
CASES += [(name, layout) for name in ("db2", "sym5") for layout in REGULAR]


def assert_orthonormal(basis):
    identity = np.eye(basis.nodes)
    functions = basis.synthesize(identity)
    np.testing.assert_allclose(functions @ functions.T, identity, atol=1e-10)
    np.testing.assert_allclose(basis.analyze(identity), functions.T, atol=1e-12)
    return functions


@pytest.mark.parametrize(("name", "layout"), CASES)
def test_bases_are_orthonormal_with_the_constant_first(name, layout):
    basis = make_basis(name, LAYOUTS[layout])
    functions = assert_orthonormal(basis)
    if name != "pixel":
        np.testing.assert_allclose(functions[0], basis.nodes**-0.5)
    assert len(basis.bands) == LAYOUTS[layout].nodes
    assert set(np.diff(basis.bands)) <= {0, 1}
    single = np.random.default_rng(0).normal(size=(2, 1, basis.nodes)).astype(np.float32)
    assert basis.analyze(single).dtype == basis.synthesize(single).dtype == np.float32
    np.testing.assert_allclose(basis.analyze(single), single @ functions.T, atol=1e-5)


@given(st.sampled_from(["dct", "haar", "db3"]), st.integers(1, 14), st.integers(1, 14))
def test_any_grid_shape_is_orthonormal(name, rows, columns):
    assert_orthonormal(make_basis(name, grid(rows, columns)))


@pytest.mark.parametrize("family", ["db", "sym", "coif"])
def test_every_offered_wavelet_is_orthonormal(family):
    for name in pywt.wavelist(family):
        assert_orthonormal(make_basis(name, grid(22)))


@pytest.mark.parametrize("name", ["haar", "db2", "db5", "sym4", "coif1"])
def test_wavelets_equal_pywavelets_on_dyadic_sizes(name):
    image = np.random.default_rng(0).normal(size=(16, 16))
    expected = np.concatenate(pywt.wavedec(image.ravel(), name, "periodization", level=8))
    np.testing.assert_allclose(make_basis(name, grid(256)).analyze(image.ravel()), expected)

    mean, *levels = pywt.wavedec2(image, name, "periodization", level=4)
    expected = np.concatenate([mean, *(p for h, v, d in levels for p in (v, h, d))], axis=None)
    basis = make_basis(name, grid(16, 16))
    np.testing.assert_allclose(basis.analyze(image.ravel()), expected)
    assert np.bincount(basis.bands).tolist() == [1, 3, 12, 48, 192]


@pytest.mark.parametrize("columns", [53, 211])
def test_cosines_equal_scipy_in_order_of_frequency(columns):
    image = np.random.default_rng(0).normal(size=(25, columns))
    down, across = np.indices(image.shape)
    order = np.argsort(np.hypot(down / 25, across / columns), axis=None)
    expected = scipy.fft.dctn(image, norm="ortho").ravel()[order]
    basis = make_basis("dct", grid(25, columns))
    np.testing.assert_allclose(basis.analyze(image.ravel()), expected)
    np.testing.assert_allclose(basis.synthesize(expected), image.ravel())


@pytest.mark.parametrize("layout", [grid(25, 53), disc(40), scattered(1500), scattered(1500, 1)])
@pytest.mark.parametrize("name", ["dct", "haar"])
def test_the_first_functions_capture_a_smooth_field(name, layout):
    unit = layout.positions / layout.positions.max(axis=0)
    field = np.sin(3 * unit[:, 0]) + np.cos(4 * unit[:, -1])
    coefficients = make_basis(name, layout).analyze(field - field.mean())
    assert np.sum(coefficients[150:] ** 2) < 0.03 * np.sum(coefficients**2)


@pytest.mark.parametrize(("name", "layout"), CASES)
def test_basis_rows_agree_with_their_matrix(name, layout):
    basis = make_basis(name, LAYOUTS[layout])
    nodes, rng = basis.nodes, np.random.default_rng(0)
    for slots in {1, 2, nodes // 3 + 1, nodes, 2 * nodes + 3}:
        rows = BasisRows(basis, slots)
        matrix = basis.synthesize(np.eye(nodes))[np.arange(slots) % nodes]
        values, samples = rng.normal(size=nodes), rng.normal(size=slots)
        for ours, expected in [
            (rows.toarray(1), matrix[1:]),
            (rows.forward(values, 1, 9), matrix[1:9] @ values),
            (rows.backward(samples), samples @ matrix),
            (rows.gram(), matrix @ matrix.T),
            (rows.column_energy(), (matrix**2).sum(axis=0)),
            (rows.column_energy(1, 9), (matrix[1:9] ** 2).sum(axis=0)),
            (rows.column_peak(), (matrix**2).max(axis=0)),
            (
                rows.active_slots(1),
                slots - 1 if name == "dct" else (abs(matrix[1:]) > 1e-14).sum(axis=0),
            ),
        ]:
            np.testing.assert_allclose(ours, expected, atol=1e-10)


@pytest.mark.parametrize(("name", "layout"), CASES)
@pytest.mark.parametrize("falling", [True, False])
def test_scaled_basis_rows_agree_with_their_matrix(name, layout, falling):
    basis, rng = make_basis(name, LAYOUTS[layout]), np.random.default_rng(0)
    functions = np.arange(12) % basis.nodes if falling else rng.integers(basis.nodes, size=12)
    scales = np.repeat([3, 1.5, 0.5, 0], 3) if falling else rng.normal(size=12)
    rows = BasisRows(basis, functions, scales)
    matrix = basis.synthesize(np.eye(basis.nodes))[functions] * scales[:, None]
    values, samples = rng.normal(size=basis.nodes), rng.normal(size=12)
    for ours, expected in [
        (rows.subset(scales > 1).toarray(), matrix[scales > 1]),
        (rows.forward(values, 1, 9), matrix[1:9] @ values),
        (rows.backward(samples), samples @ matrix),
        (rows.gram(), matrix @ matrix.T),
        (rows.column_energy(1, 9), (matrix[1:9] ** 2).sum(axis=0)),
        (rows.column_peak(), (matrix**2).max(axis=0)),
        (rows.row_variance(np.full(basis.nodes, 2.0)), 2 * (matrix**2).sum(axis=1)),
    ]:
        np.testing.assert_allclose(ours, expected, atol=1e-10)
    assert rows.active_slots().max() <= np.count_nonzero(scales)


@pytest.mark.parametrize(
    ("name", "layout", "reason"),
    [
        ("dmey", grid(64), "orthonormal only to"),
        ("bior2.2", grid(64), "biorthogonal"),
        ("fourier", grid(64), "no basis"),
        ("morl", grid(64), "no basis"),
        ("db2", disc(8), "masked grid"),
        ("db2", scattered(20), "scattered"),
    ],
)
def test_a_basis_that_is_not_orthonormal_is_refused(name, layout, reason):
    with pytest.raises(InputError, match=reason):
        make_basis(name, layout)


def test_a_basis_is_built_once():
    layout = scattered(30)
    assert make_basis("dct", layout) is make_basis("DCT", layout)
    assert make_basis("haar", grid(8, 8)) is make_basis("db1", grid(8, 8))
