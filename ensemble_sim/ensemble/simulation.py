"""The rounds of one trial, played in a SimPy environment.

Before the first round the nodes download any weights that they cannot derive. In each round they
read the field, the readings are collected over the air or in packets, and the nodes sleep until the
next round. They sleep through the rounds that a scheme's `every` skips. Nothing is decoded here.
"""

import math
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.ensemble.analog.rounds import AnalogRounds
from ensemble_sim.ensemble.digital.rounds import DigitalPlan, DigitalRounds
from ensemble_sim.ensemble.nodes import Nodes
from ensemble_sim.ensemble.process_api import Ensemble
from ensemble_sim.ensemble.round import Delivery, Round
from ensemble_sim.ensemble.timeline import ROUND_START, Activity, Timeline
from ensemble_sim.ensemble.world import World
from ensemble_sim.model.metric import RADIO_STATES
from ensemble_sim.model.observation import Estimate
from ensemble_sim.model.protocols import Plan

Process = Callable[[Ensemble], Activity[Any]]


def run_rounds(
    world: World,
    plan: Plan,
    rounds: int,
    processes: Sequence[Process] = (),
    trace: bool = False,
    estimate_of: Callable[[Round], Estimate | None] = lambda _: None,
) -> Iterator[Round]:
    """Play each round when it is asked for. Batteries, failures and seeds carry over.

    A plan with stages is told the estimate of the round before, which `estimate_of` supplies.
    """
    trial = _Trial(world, plan, rounds, trace)
    env = trial.timeline.env
    for process in processes:
        activity: Any = process(Ensemble(world, trial.nodes))
        if not isinstance(activity, Generator):
            raise InputError(
                "processes: a process must yield events, as in `yield ensemble.until_slot(100)`"
            )
        env.process(activity)
    last: Round | None = None
    for index, truth in zip(range(rounds), world.snapshots(), strict=False):
        previous = estimate_of(last) if last else None
        playing: Any = env.process(trial.play(index, truth, previous))
        # env.run would keep the round's arrays alive in a reference cycle, so step by hand.
        while not playing.processed:
            env.step()
        last = playing.value if plan.stages else None
        yield playing.value


class _Trial:
    """The state that lasts from round to round: the clock, the nodes and the way of collecting."""

    def __init__(self, world: World, plan: Plan, rounds: int, trace: bool) -> None:
        self.world = world
        self.knowledge = world.knowledge
        self.plan = plan
        self.timeline = Timeline(world.knowledge.channel.slot_duration, trace)
        self.nodes = Nodes(world, self.timeline)
        self.collection = (
            DigitalRounds(world, plan, self.nodes)
            if isinstance(plan, DigitalPlan)
            else AnalogRounds(world, plan, self.nodes, rounds)
        )
        self._last_busy = 0  # the slots that the last collection took
        self._rounds = rounds
        self._spans: list[int] = []  # of the rounds that collected, in slots, without any routing

    def play(self, index: int, truth: Array, previous: Estimate | None) -> Activity[Round]:
        timeline, nodes = self.timeline, self.nodes
        timeline.round, nodes.accounts, nodes.radiated_energy = index, {}, 0.0
        nodes.fail_by(timeline.now)
        yield from timeline.reach(ROUND_START)
        if index == 0:
            yield from self._download()
        download_energy = nodes.spent_awake()

        start = timeline.now
        readings = self.world.readings(truth, index)
        if index % self.knowledge.every:
            delivery = Delivery(
                np.empty(0), None, {"transmissions": 0.0, "outage": 0.0}, quiet=True
            )
        else:
            delivery = yield from self._collect(truth, readings, previous)
        busy = timeline.now - start
        # With no period, a skipped round lasts as long as the last one that collected.
        period = self.knowledge.period_slots(index) or self._last_busy
        if period > busy:
            yield from nodes.wait("sleep", period - busy, listening=0.0)

        spent = list(nodes.accounts.values())
        node_energy = sum(spent[1:], spent[0]) if spent else np.zeros(nodes.count)
        metrics = {
            **self._energy_metrics(node_energy),
            "download_energy": download_energy,
            "sync_energy": 0.0,
            **delivery.metrics,
            "channel_uses": float(busy),
            "time": timeline.now * timeline.slot_duration,
            "alive_nodes": float(np.count_nonzero(nodes.alive)),
        }
        if nodes.first_death < math.inf:
            metrics["first_death"] = nodes.first_death * timeline.slot_duration
        if index == self._rounds - 1 and not math.isnan(life := self._projected_lifetime()):
            metrics["projected_lifetime"] = life
        nothing = np.broadcast_to(0.0, nodes.count)
        field_time, seen = self.world.time_of(index), delivery.observation
        return Round(
            truth,
            readings,
            delivery.received,
            seen and replace(seen, time=field_time, is_series=self.world.is_series),
            metrics,
            node_energy,
            {state: nodes.accounts.get(state, nothing) for state in RADIO_STATES},
            timeline.take_trace(),
            delivery.parents,
            field_time,
            self.world.impairments(index),
            self.world.uplink_loss,
            delivery.quiet,
            bool(metrics["transmissions"] or (self.collection.senders & nodes.working).any()),
            delivery.sent,
            self.world.uplink_loss if delivery.link_loss is None else delivery.link_loss,
            start * timeline.slot_duration,
        )

    def _collect(
        self, truth: Array, readings: Array, previous: Estimate | None
    ) -> Activity[Delivery]:
        timeline, start = self.timeline, self.timeline.now
        delivery = yield from self.collection.collect(truth, readings, previous)
        self._last_busy = timeline.now - start
        has_arrived = delivery.observation and not delivery.quiet
        timeline.record("delivered" if has_arrived else "nothing delivered")
        steady = self._last_busy - delivery.routing_slots
        self._spans.append(max(self.knowledge.period_slots(timeline.round), steady))
        latency = steady * timeline.slot_duration
        metrics = {"latency": latency, "outage": float(not has_arrived), **delivery.metrics}
        return replace(delivery, metrics=metrics)

    def _projected_lifetime(self) -> float:
        """The seconds until the first battery is empty, if the rounds go on as they have settled.

        The one-off costs have been paid already, out of the charge that is left. It is NaN with no
        batteries, or with too little to go by.
        """
        nodes, seconds, drain = self.nodes, self.timeline.slot_duration, self.collection.drain
        if nodes.first_empty < math.inf:
            return nodes.first_empty * seconds
        if not drain:
            return math.nan
        apart = self.knowledge.every * max(float(np.mean(self._spans)), 1.0) * seconds
        watts = (nodes.hardware.sleep_power + drain.joules() / apart)[nodes.alive]
        with np.errstate(divide="ignore", invalid="ignore"):
            left = nodes.usable_charge()[nodes.alive] / watts.clip(0)
        return self.timeline.now * seconds + float(left.min()) if len(left) else math.nan

    def _download(self) -> Activity[None]:
        bits = self.plan.download_bits
        if most := np.max(bits):
            slots = self.knowledge.hardware.slots_for(bits)
            yield from self.nodes.wait(
                "download", int(np.max(slots)), slots, f"{most:g} bits a node"
            )

    def _energy_metrics(self, node_energy: Array) -> dict[str, float]:
        totals = dict.fromkeys(RADIO_STATES, 0.0)
        totals |= {state: float(joules.sum()) for state, joules in self.nodes.accounts.items()}
        return {
            "energy": sum(totals.values()),
            "radiated_energy": self.nodes.radiated_energy,
            "worst_node_energy": float(node_energy.max()),
            **{f"{state}_energy": joules for state, joules in totals.items()},
        }
