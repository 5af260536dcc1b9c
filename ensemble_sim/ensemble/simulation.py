"""The rounds of one trial, played in a SimPy environment.

Before the first round the nodes download any weights that they cannot derive. In each round they
read the field, the readings are collected over the air or in packets, and the nodes sleep until the
next round. Nothing is decoded here.
"""

import functools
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
from ensemble_sim.ensemble.round import Round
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
    trial = _Trial(world, plan, trace)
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

    def __init__(self, world: World, plan: Plan, trace: bool) -> None:
        self.world = world
        self.knowledge = world.knowledge
        self.plan = plan
        self.timeline = Timeline(world.knowledge.channel.slot_duration, trace)
        self.nodes = Nodes(world, self.timeline)
        self.collection = (
            DigitalRounds(world, plan, self.nodes)
            if isinstance(plan, DigitalPlan)
            else AnalogRounds(world, plan, self.nodes)
        )

    def play(self, index: int, truth: Array, previous: Estimate | None) -> Activity[Round]:
        timeline, nodes = self.timeline, self.nodes
        timeline.round, nodes.accounts, nodes.radiated_energy = index, {}, 0.0
        nodes.fail_by(timeline.now)
        yield from timeline.reach(ROUND_START)
        if index == 0:
            yield from self._download()
        download_energy = nodes.spent_awake()

        start = timeline.now
        readings = self._read(truth, index)
        delivery = yield from self.collection.collect(truth, readings, previous)
        busy = timeline.now - start
        timeline.record("delivered" if delivery.observation else "nothing delivered")
        period = round((self.knowledge.radio.round_period or 0.0) / timeline.slot_duration)
        if period > busy:
            yield from nodes.wait("sleep", period - busy, listening=0.0)

        spent = list(nodes.accounts.values())
        node_energy = sum(spent[1:], spent[0]) if spent else np.zeros(nodes.count)
        metrics = {
            **self._energy_metrics(node_energy),
            "download_energy": download_energy,
            **delivery.metrics,
            "channel_uses": float(busy),
            "latency": (busy - delivery.routing_slots) * timeline.slot_duration,
            "time": timeline.now * timeline.slot_duration,
            "alive_nodes": float(np.count_nonzero(nodes.alive)),
            "outage": float(delivery.observation is None),
        }
        if nodes.first_death < math.inf:
            metrics["first_death"] = nodes.first_death * timeline.slot_duration
        nothing = np.broadcast_to(0.0, nodes.count)
        field_time = self.world.time_of(index)
        return Round(
            truth,
            readings,
            delivery.received,
            delivery.observation and replace(delivery.observation, time=field_time),
            metrics,
            node_energy,
            {state: nodes.accounts.get(state, nothing) for state in RADIO_STATES},
            timeline.take_trace(),
            delivery.parents,
            field_time,
            functools.partial(self.world.channel_gains, index),
        )

    def _download(self) -> Activity[None]:
        bits = self.plan.download_bits
        if most := np.max(bits):
            slots = self.knowledge.hardware.slots_for(bits)
            yield from self.nodes.wait(
                "download", int(np.max(slots)), slots, f"{most:g} bits a node"
            )

    def _read(self, truth: Array, index: int) -> Array:
        variance = self.knowledge.sensor_noise_variance
        if not np.any(variance):
            return truth
        generator = self.world.streams.generator("sensor noise", index)
        readings = generator.normal(0.0, np.sqrt(variance), len(truth))
        readings += truth
        return readings

    def _energy_metrics(self, node_energy: Array) -> dict[str, float]:
        totals = dict.fromkeys(RADIO_STATES, 0.0)
        totals |= {state: float(joules.sum()) for state, joules in self.nodes.accounts.items()}
        return {
            "energy": sum(totals.values()),
            "radiated_energy": self.nodes.radiated_energy,
            "worst_node_energy": float(node_energy.max()),
            **{f"{state}_energy": joules for state, joules in totals.items()},
        }
