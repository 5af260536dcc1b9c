"""What a user's own SimPy process sees of the ensemble, and can do to it."""

import math
from typing import Any

import numpy as np
import simpy

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.ensemble.nodes import Nodes
from ensemble_sim.ensemble.timeline import ROUND_START
from ensemble_sim.ensemble.world import World


class Ensemble:
    """The argument of a process. A change takes effect from the slot about to start.

        def blackout(ensemble):
            yield ensemble.until_slot(100)
            ensemble.switch_off(ensemble.positions[:, 0] < 50)

    `env` is the trial's `simpy.Environment`, whose clock counts slots. `positions` are in meters.
    """

    def __init__(self, world: World, nodes: Nodes) -> None:
        self._nodes = nodes
        self._timeline = nodes.timeline
        self._streams = world.streams
        self.env = nodes.timeline.env
        self.nodes = nodes.count
        self.positions = world.knowledge.deployment.planar
        self.trial = world.streams.trial

    @property
    def time(self) -> float:
        """Seconds since the trial began."""
        return self.env.now * self._timeline.slot_duration

    @property
    def round(self) -> int:
        return self._timeline.round

    @property
    def alive(self) -> Array:
        """Which nodes have neither failed nor run out of charge."""
        return self._nodes.alive.copy()

    @property
    def switched_on(self) -> Array:
        return self._nodes.switched_on.copy()

    @property
    def charge(self) -> Array:
        """Joules left in each battery."""
        charge = self._nodes.charge
        return np.full(self.nodes, math.inf) if charge is None else np.maximum(charge, 0.0)

    def generator(self, name: str = "") -> np.random.Generator:
        """Random numbers that depend on the scenario's seed, the trial and this name alone."""
        return self._streams.generator(f"process {name}")

    def until_slot(self, slot: int, round: int | None = None) -> simpy.Event:
        """The start of this slot of a burst: in the given round, or the next time it comes."""
        if not isinstance(slot, int | np.integer) or slot < 0:
            raise InputError(f"until_slot: slots are whole numbers from 0, not {slot!r}")
        if round is None:
            round = self.round + (slot <= self._timeline.slot)
        return self._timeline.until(round, int(slot))

    def until_round(self, round: int) -> simpy.Event:
        """The start of this round, before its beacon."""
        return self._timeline.until(round, ROUND_START)

    def wait(self, seconds: float) -> simpy.Event:
        """The first slot boundary at least this long from now."""
        return self.env.timeout(math.ceil(seconds / self._timeline.slot_duration - 1e-9))

    def switch_off(self, nodes: Any) -> None:
        """Silence these nodes (addresses, a slice or a mask). They draw no power while off."""
        self._switch(nodes, on=False)

    def switch_on(self, nodes: Any) -> None:
        """A node rejoins the burst if it heard this round's beacon, or else the next round."""
        self._switch(nodes, on=True)

    def note(self, name: str, detail: str = "") -> None:
        """Add an entry to the trace."""
        self._timeline.record(name, detail)

    def _switch(self, nodes: Any, on: bool) -> None:
        try:
            chosen = np.ravel(np.arange(self.nodes)[nodes])
        except IndexError as error:
            raise InputError(
                f"choose nodes by addresses below {self.nodes}, a slice or a mask ({error})"
            ) from None
        self._nodes.switch(chosen, on)
        self.note("switch on" if on else "switch off", f"{len(chosen)} nodes")
