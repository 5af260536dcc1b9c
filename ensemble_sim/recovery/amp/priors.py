"""The table of the priors that `auto` tries. The methods are in `denoisers`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.bases.named import make_basis
from ensemble_sim.core.layout import Layout
from ensemble_sim.recovery.amp.denoisers.blend import uncentered
from ensemble_sim.recovery.amp.denoisers.in_basis import InBasis
from ensemble_sim.recovery.amp.denoisers.irregular import Embedding, Polynomials
from ensemble_sim.recovery.amp.denoisers.local import HAAR, SYMLET, Segments, Undecimated
from ensemble_sim.recovery.amp.denoisers.network import network
from ensemble_sim.recovery.amp.denoisers.sparse import Sparse
from ensemble_sim.recovery.amp.denoisers.spectrum import Spectrum
from ensemble_sim.recovery.amp.passing import Denoiser
from ensemble_sim.recovery.amp.problem import Problem


class Setting(NamedTuple):
    """What a prior is made for. Without `divergences`, it may return NaN for its divergence."""

    layout: Layout
    grid: Embedding
    offset: Array | None
    slots: int
    divergences: bool


@dataclass(frozen=True)
class Prior:
    """A denoiser, and the layouts that it suits.

    A layout is a "line", a full "grid", any other "plane", or a "volume". A `flat` prior has the
    field exactly level in most places.
    """

    name: str
    layouts: str
    make: Callable[[Setting], Denoiser]
    flat: bool = False


# On each layout the first is the quickest for smooth fields, and the network is the slowest by far.
PRIORS = (
    Prior("spectrum", "grid", lambda on: Spectrum(on.grid.shape)),
    Prior("dct", "line grid plane", lambda on: InBasis(make_basis("dct", on.layout))),
    Prior("haar", "line grid plane", lambda on: on.grid.adapt(Undecimated(on.grid.shape, HAAR))),
    Prior("polynomials", "plane volume", lambda on: Polynomials(on.layout)),
    Prior("symlets", "line", lambda on: on.grid.adapt(Undecimated(on.grid.shape, SYMLET))),
    Prior("network", "grid plane", lambda on: network(on.grid, on.slots, on.divergences)),
    Prior("steps", "line", lambda on: uncentered(on.grid.adapt(Segments()), on.offset), flat=True),
    Prior("pixel", "line grid plane volume", lambda on: uncentered(Sparse(), on.offset), flat=True),
)


def priors_for(problem: Problem, divergences: bool = True) -> tuple[list[Prior], Setting]:
    """The priors that suit the problem's layout, in order, and what to make them for."""
    layout, grid = problem.layout, Embedding(problem.layout)
    kind = ("volume", "line", "grid" if layout.is_full_grid else "plane")[len(grid.shape) % 3]
    slots = problem.observation.projections.slots
    setting = Setting(layout, grid, problem.uneven_offset, slots, divergences)
    return [prior for prior in PRIORS if kind in prior.layouts], setting
