"""Choosing an orthonormal basis by name, and fitting it to any layout of nodes."""

import functools
import weakref
from typing import Annotated

import numpy as np
import pydantic

from ensemble_sim.core.arrays import Array, extents
from ensemble_sim.core.bases.basis import Basis, Pixels, Reordered
from ensemble_sim.core.bases.cosines import Cosines, RaggedCosines
from ensemble_sim.core.bases.kd_order import kd_orders, snap_to_rows
from ensemble_sim.core.bases.wavelets import Haar, Periodized
from ensemble_sim.core.errors import InputError
from ensemble_sim.core.layout import Layout

_ANY_LAYOUT = ("pixel", "dct", "haar")
_CHOICES = 'choose "pixel", "dct", "haar", or one of db1…db38, sym2…sym20 and coif1…coif17'

# The bases of each irregular layout, by name. The keys are weak, where an LRU cache's are not, so
# that a large random placement is freed as soon as its trial ends.
_irregular_bases: weakref.WeakKeyDictionary[Layout, dict[str, Basis]] = weakref.WeakKeyDictionary()


def basis_name(name: str) -> str:
    """The name in its usual spelling. Raises InputError unless it is an orthonormal basis."""
    name = name.strip().lower()
    if name not in _ANY_LAYOUT:
        _taps(name)
    return "haar" if name == "db1" else name


BasisName = Annotated[str, pydantic.AfterValidator(basis_name)]


def check_basis(name: str, layout: Layout) -> None:
    """Raise the InputError that `make_basis` would, without building anything."""
    if basis_name(name) not in _ANY_LAYOUT and not layout.is_full_grid and not is_line(layout):
        raise InputError(
            f'basis "{name}" is orthonormal only on a line or a full grid, and these nodes are '
            f'{"on a masked grid" if layout.shape else "scattered"}; use "haar", "dct" or "pixel"'
        )


def make_basis(name: str, layout: Layout) -> Basis:
    """An orthonormal basis of the fields on a layout of nodes.

    Parameters
    ----------
    name : str
        "pixel", "dct" or "haar" on any layout ("dct" in at most two dimensions). On a line or a
        full grid, also PyWavelets' orthogonal wavelets: "db1" to "db38", "sym2" to "sym20" and
        "coif1" to "coif17".
    layout : Layout
        Where the nodes are, such as ``observation.layout``.

    Returns
    -------
    Basis
        Its `analyze` turns fields of shape (..., nodes) into as many coefficients, from coarse to
        fine, and its `synthesize` turns them back. Bases are cached, so asking again is cheap.

    Raises
    ------
    InputError
        If the name is unknown, or the basis would not be orthonormal on this layout.

    Notes
    -----
    Except in "pixel", which has one function for each node, the first function is the constant.
    Unevenly spaced nodes on a line are taken in order of position.

    - "haar" halves each side of a line or a full grid as evenly as whole nodes allow, to full
      depth. On a masked grid or scattered nodes it takes the halves of a k-d tree.
    - "dct" is the DCT-II, by rising frequency. On a masked grid it transforms each row at its own
      length, and then down the rows. Scattered nodes are first matched to the cells of a grid.
    - The other wavelets are periodized, to full depth. If the sides are equal powers of two, they
      are PyWavelets' in "periodization" mode. That mode is not orthonormal on an odd length, so
      there a level first splits off the last entry's difference from the mean of the others.

    The families "bior", "rbio" and "dmey" are refused, because they are not orthonormal.

    Examples
    --------
    >>> import numpy as np
    >>> import ensemble_sim as es
    >>> layout = es.Layout(np.random.default_rng(0).random((100, 2)))
    >>> basis = es.make_basis("haar", layout)
    >>> coefficients = basis.analyze(np.ones(100))
    >>> int(np.sum(np.abs(coefficients) > 1e-9))  # a constant field needs one function
    1
    >>> np.allclose(basis.synthesize(coefficients), 1)
    True
    """
    check_basis(name, layout)
    name = basis_name(name)
    if name == "pixel":
        return _grid_basis(name, (layout.nodes,))
    if layout.shape is not None and layout.cells is None:
        return _grid_basis(name, tuple(map(int, layout.shape)))
    known = _irregular_bases.setdefault(layout, {})
    if name not in known:
        known[name] = _irregular_basis(name, layout)
    return known[name]


@functools.lru_cache(maxsize=16)
def _grid_basis(name: str, shape: tuple[int, ...]) -> Basis:
    if name == "pixel":
        return Pixels(*shape)
    if name == "dct":
        if len(shape) > 2:
            raise InputError(f'basis "dct" needs a line or a plane, not shape {shape}; use "haar"')
        return Cosines(shape)
    return Haar(shape) if name == "haar" else Periodized(shape, _taps(name))


def _irregular_basis(name: str, layout: Layout) -> Basis:
    positions, line = layout.positions, (layout.nodes,)
    if is_line(layout):
        return Reordered(_grid_basis(name, line), np.lexsort(positions.T))
    if name == "haar":
        return Reordered(_grid_basis(name, line), kd_orders(positions)[0])
    if positions.shape[1] > 2:
        raise InputError('basis "dct" needs nodes on a line or a plane; use "haar"')
    if layout.shape is not None and layout.cells is not None:
        return RaggedCosines(np.unique_counts(layout.cells // layout.shape[-1]).counts)
    order, lengths = snap_to_rows(positions)
    return Reordered(RaggedCosines(lengths), order)


def is_line(layout: Layout) -> bool:
    return int(np.count_nonzero(extents(layout.positions))) <= 1


@functools.cache
def _taps(name: str) -> Array:
    """A wavelet's low-pass and high-pass analysis filters, as columns."""
    import pywt

    if name not in pywt.wavelist(kind="discrete"):
        raise InputError(f'there is no basis "{name}"; {_CHOICES}')
    wavelet = pywt.Wavelet(name)
    if not wavelet.orthogonal:
        raise InputError(f'"{name}" is a biorthogonal wavelet, not an orthonormal one; {_CHOICES}')
    low = np.array(wavelet.dec_lo)
    # An orthonormal filter has unit norm, and is orthogonal to its own even shifts.
    overlaps = np.correlate(low, low, "full")[len(low) - 1 :: 2]
    if (flaw := np.abs(overlaps - np.eye(1, len(overlaps))).max()) > 1e-9:
        raise InputError(f'the filters of "{name}" are orthonormal only to {flaw:.0e}; {_CHOICES}')
    return np.column_stack([low, wavelet.dec_hi])
