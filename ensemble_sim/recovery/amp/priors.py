"""Which priors suit which layout."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from ensemble_sim.core.bases.named import make_basis
from ensemble_sim.recovery.amp.denoisers.blend import uncentered
from ensemble_sim.recovery.amp.denoisers.in_basis import InBasis
from ensemble_sim.recovery.amp.denoisers.irregular import Embedding, Polynomials
from ensemble_sim.recovery.amp.denoisers.local import (
    HAAR,
    SYMLET,
    CoarsePatches,
    Patches,
    Segments,
    Undecimated,
)
from ensemble_sim.recovery.amp.denoisers.sparse import Sparse
from ensemble_sim.recovery.amp.passing import Denoiser
from ensemble_sim.recovery.amp.problem import Problem

Makers = dict[str, Callable[[], Denoiser]]

_CELLS_FOR_WIDE_PATCHES = 2**18


@dataclass(frozen=True)
class PriorFamily:
    """Priors for one kind of field. The quick `quick` race; the `costly` only join the blend.

    A `flat` family has the field exactly level in most places.
    """

    quick: Makers
    costly: Makers = field(default_factory=dict)
    flat: bool = False


def families(problem: Problem) -> list[PriorFamily]:
    layout, offset, embedding = problem.layout, problem.uneven_offset, Embedding(problem.layout)
    shape, adapt = embedding.shape, embedding.adapt
    smooth = PriorFamily({})
    sparse = PriorFamily({"pixel": lambda: uncentered(Sparse(), offset)}, flat=True)
    if layout.positions.shape[1] <= 2:
        smooth.quick["dct"] = lambda: InBasis(make_basis("dct", layout))
    if shape:
        smooth.quick["haar"] = lambda: adapt(Undecimated(shape, HAAR))
    if len(shape) == 1:
        smooth.costly["symlets"] = lambda: adapt(Undecimated(shape, SYMLET))
        steps = PriorFamily({"steps": lambda: uncentered(adapt(Segments()), offset)}, flat=True)
        return [smooth, steps, sparse]

    if not layout.is_full_grid:
        smooth.quick["polynomials"] = lambda: Polynomials(layout)
    if len(shape) == 2:
        share = problem.observation.projections.slots / layout.nodes
        smooth.costly.update(_patch_priors(embedding, share))
    return [smooth, sparse]


def _patch_priors(embedding: Embedding, slots_a_node: float) -> Makers:
    """A patch's mean passes unshrunk, so the fewer the slots, the more a patch must cover."""
    shape, adapt = embedding.shape, embedding.adapt
    coarse = tuple(int(side * (4 * slots_a_node) ** 0.5) for side in shape)
    small = math.prod(shape) <= _CELLS_FOR_WIDE_PATCHES
    makers: Makers = {}
    if min(shape) >= 4 and slots_a_node > (1 / 16 if small else 1 / 8):
        makers["patches"] = lambda: adapt(Patches(shape, 4))
    if min(shape) >= 14 and slots_a_node > 1 / 32 and small:
        makers["wide-patches"] = lambda: adapt(Patches(shape, 7, stride=3))
    if min(coarse) >= 8 and slots_a_node <= 1 / 8:
        makers["coarse-patches"] = lambda: adapt(CoarsePatches(shape, coarse))
    return makers
