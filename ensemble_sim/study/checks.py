"""Refusing, before any work starts, what cannot run."""

import contextlib
import functools
from collections.abc import Iterator

from ensemble_sim.core.errors import InputError
from ensemble_sim.core.memory import Limit, process_limit
from ensemble_sim.recovery.base import DecoderSettings
from ensemble_sim.scenario.scenario import Scenario, metric_of
from ensemble_sim.schemes.own import OwnScheme
from ensemble_sim.study.cases import Case
from ensemble_sim.study.sizes import Need, check_memory, kept_need, table_need, trial_needs
from ensemble_sim.study.trial import world_of


def check_study(scenario: Scenario, cases: list[Case]) -> None:
    """Raise InputError if any case cannot run, or the results would not fit in memory."""
    limit, points = process_limit(), scenario.sweep_points()
    kept = kept_need(cases)
    check_memory([table_need(cases), kept], limit)
    check_size = functools.partial(_check_size, limit=limit, others=[kept])
    # All sizes come first, since the last check lays the field out.
    for check in (check_size, _check_search, _check_parts):
        for case in cases:
            with _located(points[case.point]):
                check(case)


def check_case(case: Case) -> None:
    """Raise InputError if this case cannot run."""
    _check_size(case, process_limit(), others=[])
    _check_parts(case)


def _check_parts(case: Case) -> None:
    """The scheme, the decoder, the field and the radio must suit each other."""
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


def _check_size(case: Case, limit: Limit, others: list[Need]) -> None:
    recorded = case.outline.recorded_rounds
    if recorded is not None and case.rounds > recorded:
        raise InputError(
            f"rounds: the field has {recorded} held-out snapshots, not {case.rounds}; "
            "lower rounds or field.train"
        )
    check_memory(trial_needs(case) + others, limit)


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
    """Add the sweep point to the message of an InputError."""
    try:
        yield
    except InputError as error:
        if not point:
            raise
        where = ", ".join(f"{key} = {value}" for key, value in point.items())
        raise InputError(f"{error} (at the sweep point {where})") from None
