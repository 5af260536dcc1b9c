"""Which priors suit which layout."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from ensemble_sim.core.bases import make_basis
from ensemble_sim.recovery.blind.denoisers import InBasis, Spikes, Uncentered, sparse_pixels
from ensemble_sim.recovery.blind.local import HAAR, SYMLET, Patches, Segments, Undecimated
from ensemble_sim.recovery.blind.passing import Denoiser
from ensemble_sim.recovery.blind.problem import Problem

Makers = Mapping[str, Callable[[], Denoiser]]


@dataclass(frozen=True)
class Family:
    """Priors for one kind of field. The quick `scouts` race; the `reserves` only join the blend."""

    scouts: Makers
    reserves: Makers = field(default_factory=dict)


def families(problem: Problem) -> list[Family]:
    layout = problem.layout
    shape = tuple(side for side in layout.shape or () if side > 1)

    def basis(name: str) -> Callable[[], Denoiser]:
        return lambda: InBasis(make_basis(name, layout))

    sparse = Family(
        {"pixel": lambda: uncentered(sparse_pixels, problem)},
        {"spikes": lambda: uncentered(Spikes(), problem)},
    )
    if not layout.is_full_grid:
        return [Family({"dct": basis("dct"), "haar": basis("haar")}), sparse]
    scouts = {"dct": basis("dct"), "wavelets": lambda: Undecimated(shape, HAAR)}
    if len(shape) == 1:
        smooth = Family(scouts, {"symlets": lambda: Undecimated(shape, SYMLET)})
        return [smooth, Family({"steps": lambda: uncentered(Segments(), problem)}), sparse]
    reserves = {"patches": lambda: Patches(shape, 4, 1), "big": lambda: Patches(shape, 8, 2)}
    return [Family(scouts, reserves), sparse]


def uncentered(denoise: Denoiser, problem: Problem) -> Denoiser:
    """A field that is sparse, or flat in places, is so before its offset is taken away."""
    return denoise if problem.uneven_offset is None else Uncentered(denoise, problem.uneven_offset)
