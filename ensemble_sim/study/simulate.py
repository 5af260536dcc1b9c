"""One trial's rounds, to look at and decode by hand."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ensemble_sim.core.errors import InputError
from ensemble_sim.ensemble.knowledge import Knowledge
from ensemble_sim.ensemble.simulation import Round
from ensemble_sim.model.catalog import suggest
from ensemble_sim.model.observation import Estimate
from ensemble_sim.model.protocols import Decoder
from ensemble_sim.model.scene import Deployment
from ensemble_sim.recovery.reconstruct import chosen_decoder
from ensemble_sim.scenario.files import Source, load
from ensemble_sim.schemes.base import SchemeSettings
from ensemble_sim.study.cases import Case
from ensemble_sim.study.checks import check_case
from ensemble_sim.study.trial import choice_of, estimate_of, one_blas_thread, play, world_of
from ensemble_sim.study.tuning import FIRST_HELD_OUT_TRIAL, choose, has_open_settings, tunes_itself


@dataclass(frozen=True)
class _Decoding:
    """How the rounds of one trial are decoded. `scheme` has the settings that were played."""

    case: Case
    scheme: SchemeSettings
    knowledge: Knowledge

    def decoder(self, named: Any) -> Decoder:
        """The decoder that `run` would use, or a named one, tuned to the scheme as played."""
        own = self.case.scenario.schemes[self.case.scheme].decoder
        if named is None or (decoder := chosen_decoder(named)) == own:
            return choice_of(self.case, self.knowledge).decoder or own
        training = self.knowledge.side_information.training
        if training is None or not tunes_itself(decoder):
            return decoder
        scheme = self.scheme.model_copy(update={"decoder": decoder})
        choice = training.remember(
            ("choice", self.case.key, repr(decoder)),
            lambda: choose(scheme, self.knowledge, self.case.rounds, settings_are_fixed=True),
        )
        return choice.decoder or decoder


class Simulated:
    """A round that has been played and not yet decoded.

    Attributes
    ----------
    truth, readings : ndarray of shape (nodes,)
        The noiseless field and what the sensors read, with NaN where a node has no reading.
    received : ndarray of shape (slots,)
        The raw output of the channel, in √W. For a digital scheme, the values delivered.
    observation : Observation or None
        What a decoder gets; None if nothing arrived.
    metrics : dict of str to float
        The round's costs, under the names of the result tables' columns.
    node_energy : ndarray of shape (nodes,)
        The joules that each node spent. `accounts` splits them by the radio's state.
    deployment : Layout
        The nodes' `positions` and the `fusion_center`, in meters.
    parents : ndarray of shape (nodes,), or None
        A digital scheme's routing tree, where −1 is the fusion center and −2 means no route.
    trace : list or None
        The round's events, if they were asked for.
    """

    def __init__(self, played: Round, decoding: _Decoding) -> None:
        self._played = played
        self._decoding = decoding

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._played, name)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *dir(self._played)]

    @property
    def deployment(self) -> Deployment:
        return self._decoding.knowledge.deployment

    def reconstruct(self, decoder: Any = None, previous: Estimate | None = None) -> Estimate:
        """Decode this round.

        Parameters
        ----------
        decoder : str, dict or callable, optional
            A decoder's kind, a table of its settings, or a function of an `Observation`. By
            default it is the scheme's own.
        previous : Estimate, optional
            The estimate of the round before, for a decoder that tracks.

        Returns
        -------
        Estimate

        Examples
        --------
        >>> simulate("blocks", "paper").reconstruct("linear").field.shape
        (1024,)
        """
        decoding = self._decoding
        with one_blas_thread():
            return estimate_of(
                self._played, decoding.knowledge, decoding.decoder(decoder), previous
            )


def simulate_rounds(
    scenario: Source,
    scheme: str | None = None,
    trial: int = 0,
    *,
    processes: Sequence[Callable[..., Any]] = (),
    trace: bool = False,
) -> Iterator[Simulated]:
    """Play a trial round by round, on the same draws as `run`, without decoding.

    The parameters are those of `simulate`.

    Returns
    -------
    iterator of Simulated
        Each round is played when it is asked for. Batteries and failures carry over.

    Examples
    --------
    >>> scenario = load("blocks").replace({"rounds": 3})
    >>> estimate = None
    >>> for played in simulate_rounds(scenario, "points"):
    ...     estimate = played.reconstruct(previous=estimate)
    """
    scenario = load(scenario)
    if scheme is None and len(scenario.schemes) == 1:
        (scheme,) = scenario.schemes
    if scheme not in scenario.schemes:
        raise InputError(f"name one of the schemes; {suggest(scheme or '', scenario.schemes)}")
    if not 0 <= trial < FIRST_HELD_OUT_TRIAL:
        raise InputError(f"trial must be from 0 to {FIRST_HELD_OUT_TRIAL - 1}, not {trial}")
    if processes:
        scenario = scenario.replace({"processes": (*scenario.processes, *processes)})
    case = Case.of(scenario, scheme)
    with one_blas_thread():
        check_case(case)
        world = world_of(case, trial)
        settings = case.scenario.schemes[scheme]
        # Choosing can take seconds, so it waits for the first decoding unless the weights need it.
        if has_open_settings(settings, world.knowledge, case.rounds):
            settings = choice_of(case, world.knowledge).applied_to(settings)
        rounds = play(case, settings, world, trace)
    decoding = _Decoding(case, settings, world.knowledge)
    return (Simulated(played, decoding) for played in rounds)


def simulate(
    scenario: Source,
    scheme: str | None = None,
    trial: int = 0,
    *,
    processes: Sequence[Callable[..., Any]] = (),
    trace: bool = False,
) -> Simulated:
    """Play the first round of a trial, on the same draws as `run`, without decoding it.

    Parameters
    ----------
    scenario : Scenario, path, bundled name or dict
        Any sweep in it is ignored.
    scheme : str, optional
        The name of one of its schemes. It may be left out if there is only one.
    trial : int
        Which trial to play.
    processes : sequence of generator functions
        SimPy processes that join the trial, besides the scenario's own.
    trace : bool
        Whether to record the round's events.

    Returns
    -------
    Simulated
        The round, with its `truth`, `observation` and `metrics`. Call `reconstruct` to decode it.

    Examples
    --------
    >>> played = simulate("blocks", "paper", trial=3)
    >>> played.truth.shape, played.received.shape
    ((1024,), (200,))
    """
    return next(simulate_rounds(scenario, scheme, trial, processes=processes, trace=trace))
