"""Which priors suit which layout."""

from collections.abc import Callable
from dataclasses import dataclass, field

from ensemble_sim.core.bases import make_basis
from ensemble_sim.recovery.blind.denoisers import InBasis, uncentered
from ensemble_sim.recovery.blind.irregular import Embedding, Polynomials
from ensemble_sim.recovery.blind.local import HAAR, SYMLET, Patches, Segments, Undecimated
from ensemble_sim.recovery.blind.passing import Denoiser
from ensemble_sim.recovery.blind.problem import Problem
from ensemble_sim.recovery.blind.sparse import Sparse

Makers = dict[str, Callable[[], Denoiser]]

_NODES_FOR_EVERY_PATCH = 2**18


@dataclass(frozen=True)
class Family:
    """Priors for one kind of field. The quick `scouts` race; the `reserves` only join the blend.

    A `flat` family has the field exactly level in most places.
    """

    scouts: Makers
    reserves: Makers = field(default_factory=dict)
    flat: bool = False


def families(problem: Problem) -> list[Family]:
    layout, offset, embedding = problem.layout, problem.uneven_offset, Embedding(problem.layout)
    shape, adapt = embedding.shape, embedding.adapt
    smooth = Family({})
    sparse = Family({"pixel": lambda: uncentered(Sparse(), offset)}, flat=True)
    if layout.positions.shape[1] <= 2:
        smooth.scouts["dct"] = lambda: InBasis(make_basis("dct", layout))
    if shape:
        smooth.scouts["haar"] = lambda: adapt(Undecimated(shape, HAAR))
    if len(shape) == 1:
        smooth.reserves["symlets"] = lambda: adapt(Undecimated(shape, SYMLET))
        steps = Family({"steps": lambda: uncentered(adapt(Segments()), offset)}, flat=True)
        return [smooth, steps, sparse]

    if not layout.is_full_grid:
        smooth.scouts["polynomials"] = lambda: Polynomials(layout)
    if len(shape) == 2 and min(shape) >= 4:
        stride = 1 if layout.nodes <= _NODES_FOR_EVERY_PATCH else 2
        smooth.reserves["patches"] = lambda: adapt(Patches(shape, 4, stride))
    if len(shape) == 2 and min(shape) >= 14 and layout.nodes <= _NODES_FOR_EVERY_PATCH:
        smooth.reserves["wide-patches"] = lambda: adapt(Patches(shape, 7, 3))
    return [smooth, sparse]
