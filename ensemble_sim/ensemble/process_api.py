"""What a user's own SimPy process can see of the ensemble, and do to it."""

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
    """The argument that a user's process is called with.

    A process is a generator function. It starts with the trial, and waits by yielding the events
    that `until_slot`, `until_round` and `wait` return. What it changes takes effect from the slot
    that is about to start. The fusion center is not told.

    Attributes
    ----------
    nodes : int
        The number of nodes. Their addresses run from 0.
    positions : ndarray of shape (nodes, 2)
        The nodes' x and y, in meters.
    trial : int
        The trial's index.
    env : simpy.Environment
        The trial's environment, whose clock counts slots.

    Examples
    --------
    >>> import ensemble_sim as es
    >>> def blackout(ensemble):
    ...     yield ensemble.until_slot(100)
    ...     ensemble.switch_off(ensemble.positions[:, 0] < 50)
    >>> whole = es.simulate("blocks", "paper")
    >>> cut = es.simulate("blocks", "paper", processes=[blackout])
    >>> bool(cut.metrics["energy"] < whole.metrics["energy"])
    True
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
        """The index of the present round, from 0."""
        return self._timeline.round

    @property
    def alive(self) -> Array:
        """Which nodes have neither failed nor run out of charge: a copy, of shape (nodes,)."""
        return self._nodes.alive.copy()

    @property
    def switched_on(self) -> Array:
        """Which nodes are switched on, whether alive or not: a copy, of shape (nodes,)."""
        return self._nodes.switched_on.copy()

    @property
    def charge(self) -> Array:
        """The joules left in each battery, or infinity without one: a copy, of shape (nodes,)."""
        charge = self._nodes.charge
        return np.full(self.nodes, math.inf) if charge is None else np.maximum(charge, 0.0)

    def generator(self, name: str = "") -> np.random.Generator:
        """Random numbers that depend only on the scenario's seed, the trial and `name`.

        Parameters
        ----------
        name : str, optional
            Different names give independent streams. The same name starts the same stream again, so
            keep the generator rather than asking twice.

        Returns
        -------
        numpy.random.Generator

        Examples
        --------
        >>> import ensemble_sim as es
        >>> def lose_a_hundred(ensemble):
        ...     yield ensemble.until_slot(0)
        ...     order = ensemble.generator("losses").permutation(ensemble.nodes)
        ...     ensemble.switch_off(order[:100])
        ...     print(ensemble.switched_on.sum())
        >>> played = es.simulate("blocks", "paper", processes=[lose_a_hundred])
        924
        """
        return self._streams.generator(f"process {name}")

    def until_slot(self, slot: int, round: int | None = None) -> simpy.Event:
        """An event for the start of a slot of a burst.

        Parameters
        ----------
        slot : int
            The slot's index in the burst, from 0.
        round : int, optional
            The round's index. By default, the next round in which that slot starts.

        Returns
        -------
        simpy.Event
            Yield it to wait. If the slot is already past, the process goes on at once.

        Examples
        --------
        >>> import ensemble_sim as es
        >>> def watch(ensemble):
        ...     yield ensemble.until_slot(100)
        ...     print(ensemble.round, ensemble.alive.sum())
        >>> played = es.simulate("blocks", "paper", processes=[watch])
        0 1024
        """
        if not isinstance(slot, int | np.integer) or slot < 0:
            raise InputError(f"until_slot: slots are whole numbers from 0, not {slot!r}")
        if round is None:
            round = self.round + (slot <= self._timeline.slot)
        return self._timeline.until(round, int(slot))

    def until_round(self, round: int) -> simpy.Event:
        """An event for the start of a round, before its beacon.

        Parameters
        ----------
        round : int
            The round's index, from 0.

        Returns
        -------
        simpy.Event
            Yield it to wait. If the round has already begun, the process goes on at once.

        Examples
        --------
        >>> import ensemble_sim as es
        >>> def watch(ensemble):
        ...     yield ensemble.until_round(3)
        ...     print(ensemble.round)
        >>> scenario = es.load("blocks").replace({"rounds": 5})
        >>> played = list(es.simulate_rounds(scenario, "paper", processes=[watch]))
        3
        """
        return self._timeline.until(round, ROUND_START)

    def wait(self, seconds: float) -> simpy.Event:
        """An event for the first slot boundary that is at least `seconds` from now.

        Parameters
        ----------
        seconds : float
            The time to wait. It is rounded up to whole slots.

        Returns
        -------
        simpy.Event
            Yield it to wait.

        Examples
        --------
        >>> import ensemble_sim as es
        >>> def watch(ensemble):
        ...     yield ensemble.wait(1e-3)
        ...     print(f"{ensemble.time:.6f}")  # 63 slots of 16 µs
        >>> played = es.simulate("blocks", "paper", processes=[watch])
        0.001008
        """
        return self.env.timeout(math.ceil(seconds / self._timeline.slot_duration - 1e-9))

    def switch_off(self, nodes: Any) -> None:
        """Switch nodes off. They send nothing and draw no power until they are switched on.

        Parameters
        ----------
        nodes : int, sequence of int, slice, or boolean array of shape (nodes,)
            The nodes' addresses, or a mask.

        Examples
        --------
        >>> import ensemble_sim as es
        >>> def halve(ensemble):
        ...     yield ensemble.until_slot(10)
        ...     ensemble.switch_off(slice(0, None, 2))
        ...     print(ensemble.switched_on.sum())
        >>> played = es.simulate("blocks", "paper", processes=[halve])
        512
        """
        self._switch(nodes, on=False)

    def switch_on(self, nodes: Any) -> None:
        """Switch nodes on again. Those that have died stay dead.

        A node rejoins the burst if it heard this round's beacon, and otherwise joins the next
        round.

        Parameters
        ----------
        nodes : int, sequence of int, slice, or boolean array of shape (nodes,)
            The nodes' addresses, or a mask.

        Examples
        --------
        >>> import ensemble_sim as es
        >>> def outage(ensemble):
        ...     yield ensemble.until_slot(10)
        ...     ensemble.switch_off([0, 1, 2])
        ...     yield ensemble.until_slot(20)
        ...     ensemble.switch_on([0, 1])
        ...     print(ensemble.switched_on[:3])
        >>> played = es.simulate("blocks", "paper", processes=[outage])
        [ True  True False]
        """
        self._switch(nodes, on=True)

    def note(self, name: str, detail: str = "") -> None:
        """Add an event to the trace, at the present time. Without ``trace=True`` it does nothing.

        Parameters
        ----------
        name : str
            The event's name.
        detail : str, optional
            Any further text.

        Examples
        --------
        >>> import ensemble_sim as es
        >>> def mark(ensemble):
        ...     yield ensemble.until_slot(100)
        ...     ensemble.note("halfway", "slot 100")
        >>> played = es.simulate("blocks", "paper", processes=[mark], trace=True)
        >>> [event.detail for event in played.trace if event.name == "halfway"]
        ['slot 100']
        """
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
