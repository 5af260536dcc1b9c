"""Refusing, before any work starts, what cannot run."""

import contextlib
from collections.abc import Iterator

import psutil

from ensemble_sim.core.errors import InputError
from ensemble_sim.recovery.base import DecoderSettings
from ensemble_sim.scenario.scenario import Scenario, metric_of
from ensemble_sim.schemes.own import OwnScheme
from ensemble_sim.study.cases import Case
from ensemble_sim.study.trial import world_of

_ENGINE_BYTES_A_NODE = 200
_BYTES_A_ROW = 600


def trial_bytes(case: Case) -> float:
    """Roughly the bytes that one trial needs."""
    scheme, nodes = case.scenario.schemes[case.scheme], case.outline.nodes
    needed = (
        case.outline.bytes_needed
        + _ENGINE_BYTES_A_NODE * nodes
        + scheme.bytes_needed(nodes, case.slots)
    )
    if isinstance(scheme.decoder, DecoderSettings):
        needed += scheme.decoder.bytes_needed(nodes, case.slots)
    return needed


def check_study(scenario: Scenario, cases: list[Case]) -> None:
    """Sizes come first, since the other checks lay the field out."""
    rows = sum(case.scenario.trials * case.rounds for case in cases)
    _check_memory(rows * _BYTES_A_ROW, f"trials: a table of {rows:,} rows", "trials or rounds")
    points = scenario.sweep_points()
    for check in (_check_size, _check_search, check_case):
        for case in cases:
            with _located(points[case.point]):
                check(case)


def check_case(case: Case) -> None:
    _check_size(case)
    scheme = case.scenario.schemes[case.scheme]
    world = world_of(case, 0)
    for name, metric in case.scenario.metrics.items():
        if metric.kind == "mse_of_mean" and world.knowledge.side_information.offset_reveals_mean:
            raise InputError(
                f"metrics.{name}: the offset was taken from the only snapshot that is scored, so "
                "it gives the field's mean away; set field.offset, such as 0"
            )
    try:
        scheme.check(world.knowledge.briefing)
        world.knowledge.check(scheme)
        # What a user's own scheme sends is not known until it runs.
        if isinstance(scheme.decoder, DecoderSettings) and not isinstance(scheme, OwnScheme):
            scheme.decoder.check(world.knowledge.briefing, scheme.sampling)
    except InputError as error:
        raise InputError(f"schemes.{case.scheme}: {error}") from None


def _check_size(case: Case) -> None:
    recorded = case.outline.recorded_rounds
    if recorded is not None and case.rounds > recorded:
        raise InputError(
            f"rounds: the field has {recorded} held-out snapshots, not {case.rounds}; "
            "lower rounds or field.train"
        )
    _check_memory(
        trial_bytes(case),
        f"schemes.{case.scheme}: a trial of {case.outline.nodes:,} nodes and {case.slots:,} slots",
        'network.nodes or slots (the scheme "walsh" needs no matrix)',
    )


def _check_memory(needed: float, what: str, keys: str) -> None:
    available = psutil.virtual_memory().total
    if needed > available:
        raise InputError(
            f"{what} needs about {needed / 1e9:,.0f} GB of memory and this machine has "
            f"{available / 1e9:,.0f} GB; lower {keys}"
        )


def _check_search(case: Case) -> None:
    for table in ("search", "goal"):
        if getattr(case.scenario, table):
            metric_of(case.scenario, table)
    search = case.scenario.search
    if search and search.vary == "power" and case.scenario.channel.noise_power == 0:
        raise InputError(
            "search: on a noiseless channel the error does not depend on power; set "
            'channel.noise_power, such as "-90 dBm", or search.vary = "slots"'
        )
    if search and search.vary == "slots" and not case.scenario.schemes[case.scheme].uses_slots:
        raise InputError(
            f"search.vary: schemes.{case.scheme} takes as many slots as its packets need; "
            "remove it, or sweep its reporters"
        )


@contextlib.contextmanager
def _located(point: dict[str, object]) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        if not point:
            raise
        where = ", ".join(f"{key} = {value}" for key, value in point.items())
        raise InputError(f"{error} (at the sweep point {where})") from None
