"""The priors that `auto` tries on each layout of nodes. The methods are in `denoisers`."""

from collections.abc import Callable
from dataclasses import dataclass, field

from ensemble_sim.core.bases.named import make_basis
from ensemble_sim.recovery.amp.denoisers.blend import uncentered
from ensemble_sim.recovery.amp.denoisers.in_basis import InBasis
from ensemble_sim.recovery.amp.denoisers.irregular import Embedding, Polynomials
from ensemble_sim.recovery.amp.denoisers.local import HAAR, SYMLET, Segments, Undecimated
from ensemble_sim.recovery.amp.denoisers.network import (
    CoarseNetwork,
    NetworkDenoiser,
    ProbedNetwork,
)
from ensemble_sim.recovery.amp.denoisers.sparse import Sparse
from ensemble_sim.recovery.amp.denoisers.spectrum import Spectrum
from ensemble_sim.recovery.amp.denoisers.tiles import TILE_CELLS
from ensemble_sim.recovery.amp.passing import Denoiser
from ensemble_sim.recovery.amp.problem import Problem

Makers = dict[str, Callable[[], Denoiser]]

# With more than twice this many nodes a slot, the network works on a coarser grid that has this
# many cells a slot. More place an edge better. They are slower, and the network sees less far.
# A grid of several tiles gets fewer, since there the network would take most of the time.
_CELLS_A_SLOT, _CELLS_A_SLOT_IF_TILED = 10, 4


@dataclass(frozen=True)
class PriorFamily:
    """Priors for one kind of field. The `quick` ones race, and the `costly` only join the blend.

    A `flat` family has the field exactly level in most places.
    """

    quick: Makers
    costly: Makers = field(default_factory=dict)
    flat: bool = False


def families(problem: Problem, divergences: bool = True) -> list[PriorFamily]:
    """The families that suit the problem. The very first prior is the quickest for smooth fields.

    Without `divergences`, a denoiser may save time by returning NaN in place of its divergence.
    """
    layout, offset, embedding = problem.layout, problem.uneven_offset, Embedding(problem.layout)
    shape, adapt = embedding.shape, embedding.adapt
    smooth = PriorFamily({})
    sparse = PriorFamily({"pixel": lambda: uncentered(Sparse(), offset)}, flat=True)
    if len(shape) == 2 and layout.is_full_grid:
        smooth.quick["spectrum"] = lambda: Spectrum(shape)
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
        smooth.costly["network"] = lambda: _network(problem, embedding, divergences)
    return [smooth, sparse]


def _network(problem: Problem, embedding: Embedding, divergences: bool) -> Denoiser:
    if not divergences:
        return NetworkDenoiser(embedding)
    cells_a_slot = _CELLS_A_SLOT_IF_TILED if problem.nodes > TILE_CELLS else _CELLS_A_SLOT
    share = cells_a_slot * problem.observation.projections.slots / problem.nodes
    if share < 0.5:
        return embedding.adapt(CoarseNetwork(embedding.shape, share))
    return ProbedNetwork(embedding)
