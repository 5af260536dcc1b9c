"""One trial's rounds, to look at and decode by hand."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ensemble_sim.core.errors import InputError
from ensemble_sim.ensemble.simulation import Round
from ensemble_sim.ensemble.world import World
from ensemble_sim.model.catalog import suggest
from ensemble_sim.model.observation import Estimate
from ensemble_sim.model.protocols import Decoder
from ensemble_sim.model.scene import Deployment
from ensemble_sim.recovery.reconstruct import chosen_decoder
from ensemble_sim.scenario.files import Source, load
from ensemble_sim.study.cases import Case
from ensemble_sim.study.checks import check_case
from ensemble_sim.study.trial import estimate_of, one_blas_thread, play, world_of


class Simulated:
    """A round that has been played and not yet decoded.

    It has every attribute of the engine's Round: `truth`, `readings`, `received` (√W),
    `observation`, `metrics`, `node_energy` (J), `trace` and the rest.
    """

    def __init__(self, played: Round, world: World, decoder: Decoder) -> None:
        self._played = played
        self._world = world
        self._decoder = decoder

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._played, name)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *dir(self._played)]

    @property
    def deployment(self) -> Deployment:
        return self._world.knowledge.deployment

    def reconstruct(self, decoder: Any = None, previous: Estimate | None = None) -> Estimate:
        """Decode with the scheme's decoder, or another. `previous` is the estimate of the round
        before, for a decoder that tracks."""
        chosen = self._decoder if decoder is None else chosen_decoder(decoder)
        with one_blas_thread():
            return estimate_of(self._played, self._world, chosen, previous)


def simulate_rounds(
    scenario: Source,
    scheme: str | None = None,
    trial: int = 0,
    *,
    processes: Sequence[Callable[..., Any]] = (),
    trace: bool = False,
) -> Iterator[Simulated]:
    """Play a trial round by round, on the draws that `run` gives it. Any sweep is ignored.

    `scheme` may be left out if there is only one. `processes` are SimPy generator functions that
    join the trial, and `trace` records its events.
    """
    scenario = load(scenario)
    if scheme is None and len(scenario.schemes) == 1:
        (scheme,) = scenario.schemes
    if scheme not in scenario.schemes:
        raise InputError(f"name one of the schemes; {suggest(scheme or '', scenario.schemes)}")
    if not 0 <= trial < 2**32:
        raise InputError(f"trial must be from 0 to {2**32 - 1}, not {trial}")
    if processes:
        scenario = scenario.replace({"processes": (*scenario.processes, *processes)})
    case = Case.of(scenario, scheme)
    with one_blas_thread():
        check_case(case)
        world = world_of(case, trial)
        rounds = play(case, world, trace)
    decoder = scenario.schemes[scheme].decoder
    return (Simulated(played, world, decoder) for played in rounds)


def simulate(
    scenario: Source,
    scheme: str | None = None,
    trial: int = 0,
    *,
    processes: Sequence[Callable[..., Any]] = (),
    trace: bool = False,
) -> Simulated:
    """A trial's first round. See `simulate_rounds`."""
    return next(simulate_rounds(scenario, scheme, trial, processes=processes, trace=trace))
