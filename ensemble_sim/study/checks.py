"""Refusing, before any work starts, what cannot run."""

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ensemble_sim.core.errors import InputError
from ensemble_sim.core.memory import Limit, process_limit
from ensemble_sim.recovery.base import DecoderSettings
from ensemble_sim.recovery.smoothing import check_smooths
from ensemble_sim.scenario.keys import key_by_key
from ensemble_sim.scenario.scenario import Scenario, metric_of, objective_of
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
    searches = [case.scenario.search.description() for case in cases if case.scenario.search]
    aims = {(one["objective"], one["metric"]) if "objective" in one else () for one in searches}
    if len(aims) > 1:
        raise InputError("sweep: all points must search for designs by one objective and metric")
    # All sizes come first, since the other checks lay the field out.
    for check in (check_size, _check_search, _check_parts):
        for case in cases:
            with _located(points[case.point]):
                check(case)
    for case in cases:
        _refuse_idle_sweep(case, points[case.point])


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
                f"metrics.{name}: the offset was taken from the snapshots that are scored, so "
                "it gives the field's mean away; set field.offset, such as 0"
            )
    if case.scenario.smoothing_lag:
        check_smooths(scheme.decoder, f"schemes.{case.scheme}.decoder")
    try:
        scheme.check(world.knowledge.briefing)
        world.knowledge.check(scheme)
        # What a user's own scheme sends is not known until it runs.
        if isinstance(scheme.decoder, DecoderSettings) and not isinstance(scheme, OwnScheme):
            knowledge = world.knowledge
            sampling = "weights" if knowledge.slot == "unaligned" else scheme.sampling
            scheme.decoder.check(replace(knowledge.briefing, slots=knowledge.rows), sampling)
    except InputError as error:
        raise InputError(f"schemes.{case.scheme}: {error}") from None


def _check_size(case: Case, limit: Limit, others: list[Need]) -> None:
    recorded = case.outline.recorded_rounds
    if recorded is not None and case.rounds > recorded:
        keys = "warm_up + rounds" if case.scenario.warm_up else "rounds"
        raise InputError(
            f"{keys}: the field has {recorded} held-out snapshots, not {case.rounds}; "
            f"lower {keys} or field.train"
        )
    check_memory(trial_needs(case) + others, limit)


def _check_search(case: Case) -> None:
    for table in ("search", "goal"):
        if getattr(case.scenario, table):
            metric_of(case.scenario, table)
    if not (search := case.scenario.search):
        return
    if "power" in search.varied and case.scenario.channel.noise_power == 0:
        raise InputError(
            "search: on a noiseless channel the error does not depend on power; set "
            'channel.noise_power, such as "-90 dBm", or take "power" out of search.vary'
        )
    if search.finds_design:
        _check_design(case)
    elif search.varied == ["slots"] and not case.scenario.schemes[case.scheme].uses_slots:
        raise InputError(
            f"search.vary: schemes.{case.scheme} takes as many slots as its packets need; "
            'to vary its reporters, set search.objective, such as "energy"'
        )


def _check_design(case: Case) -> None:
    scenario, search = case.scenario, case.scenario.search
    assert search
    objective = objective_of(scenario).name
    if objective == search.metric:
        raise InputError(f'search.objective: "{objective}" has the target; name a cost instead')
    if objective == "projected_lifetime":
        knowledge = world_of(case, 0).knowledge
        if np.min(knowledge.deployment.each("battery", knowledge.hardware.battery)) == np.inf:
            raise InputError("search.objective: projected_lifetime needs radio.battery; set it")
        if knowledge.period(0) is None:
            raise InputError(
                "search.objective: without radio.round_period, the slowest design would have the "
                "longest projected_lifetime; set the period"
            )
    if "nodes" in search.varied and len(set(scenario.network.grid or ())) > 1:
        raise InputError(
            "search.vary: network.grid gives the area its shape, which other numbers of nodes "
            "would lose; write network.nodes, and network.size = [width, height]"
        )
    if search.max_slots and "slots" not in search.varied:
        raise InputError(
            'search: max_slots does nothing unless vary has "slots"; add it, or remove it'
        )
    if search.max_nodes:
        try:
            _check_size(case.varied({"network.nodes": search.max_nodes}), process_limit(), [])
        except InputError as error:
            raise InputError(f"search.max_nodes: {error}") from None


def _refuse_idle_sweep(case: Case, point: dict[str, object]) -> None:
    """A search for a design sets the keys that it varies, whatever the sweep says."""
    if not ((search := case.scenario.search) and search.finds_design):
        return
    searched = {
        "nodes": ("network.nodes", "network.grid"),
        "slots": ("slots", f"schemes.{case.scheme}.slots", f"schemes.{case.scheme}.reporters"),
        "power": ("power.total", "power.per_node", "power.exponent"),
    }
    for key, _ in (change for item in point.items() for change in key_by_key(case.scenario, *item)):
        for name in search.varied:
            if key in searched[name]:
                raise InputError(
                    f'sweep: the search sets "{key}" itself; take it out of the sweep, or '
                    f'"{name}" out of search.vary'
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
