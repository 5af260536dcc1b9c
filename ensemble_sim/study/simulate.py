"""One trial's rounds, to look at and decode by hand."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ensemble_sim.core.errors import InputError
from ensemble_sim.ensemble.round import Round
from ensemble_sim.model.catalog import suggest
from ensemble_sim.model.observation import Estimate
from ensemble_sim.scenario.files import Source, load
from ensemble_sim.study.cases import Case
from ensemble_sim.study.checks import check_case
from ensemble_sim.study.simulated import Simulated
from ensemble_sim.study.trial import (
    Decoding,
    choice_of,
    one_blas_thread,
    play,
    world_of,
)
from ensemble_sim.study.tuning import FIRST_HELD_OUT_TRIAL, has_open_settings


def simulate_rounds(
    scenario: Source,
    scheme: str | None = None,
    trial: int = 0,
    *,
    processes: Sequence[Callable[..., Any]] = (),
    trace: bool = False,
) -> Iterator[Simulated]:
    """Play a trial round by round, on the same draws as `run`, without decoding.

    Parameters
    ----------
    scenario, scheme, trial, processes, trace
        As for `simulate`.

    Returns
    -------
    iterator of Simulated
        Each round is played when it is asked for. Batteries and failures carry over. The rounds of
        a `warm_up` come first.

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
        for note in case.outline.notes:
            warnings.warn(note, stacklevel=2)
        world = world_of(case, trial)
        settings = case.scenario.schemes[scheme]
        # Choosing can take seconds, so it waits for the first decoding unless the weights need it.
        if has_open_settings(settings, world.knowledge, case.rounds):
            settings = choice_of(case, world.knowledge).applied_to(settings)
        decoding, estimate = Decoding(case, settings, world.knowledge), None

        def decoded(played: Round) -> Estimate:
            """A plan with stages gets the estimates that `run` would give it."""
            nonlocal estimate
            estimate = decoding.simulated(played).reconstruct(previous=estimate)
            return estimate

        rounds = play(case, settings, world, trace, decoded)
    return (decoding.simulated(played) for played in rounds)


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
