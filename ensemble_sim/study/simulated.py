"""A played round as users see it: from `simulate`, and as the third argument of a metric."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.ensemble.round import Round
from ensemble_sim.ensemble.timeline import Event
from ensemble_sim.model.copies import detached
from ensemble_sim.model.observation import Estimate, Observation
from ensemble_sim.model.scene import Deployment
from ensemble_sim.radio.routing import FUSION_CENTER, NO_ROUTE

if TYPE_CHECKING:
    import networkx

# Takes the round, a decoder or None for the scheme's own, and the estimate of the round before.
Decode = Callable[[Round, Any, Estimate | None], Estimate]


class Simulated:
    """A round that has been played and not yet decoded.

    `simulate` and `simulate_rounds` give it, and a metric gets it as its third argument.

    Attributes
    ----------
    truth, readings : ndarray of shape (nodes,)
        The noiseless field and what the sensors read, with NaN where a node has no reading.
    received : ndarray of shape (slots,)
        The raw output of the channel, in √W. For a digital scheme, the values delivered. It is
        complex with `quadrature` or `sync = "none"`; with the latter and several antennas, its
        shape is (slots, antennas).
    observation : Observation or None
        What a decoder gets; None if nothing arrived.
    metrics : dict of str to float
        The round's costs, under the names of the result tables' columns.
    node_energy : ndarray of shape (nodes,)
        The joules that each node spent. `accounts` splits them by the radio's state.
    deployment : Layout
        The nodes' `positions` and the `fusion_center`, in meters.
    gains : complex ndarray of shape (nodes,), or (antennas, nodes) with several antennas
        Each node's channel gain: its fade, path loss and shadowing. A digital packet meets a new
        fade in each attempt, so for those schemes the fade here is only one draw. With
        `sync = "none"`, it includes the phase of the node's own carrier.
    parents : ndarray of shape (nodes,), or None
        A digital scheme's routing tree, where −1 is the fusion center and −2 means no route.
    trace : list or None
        The round's events, if they were asked for. Each has a `name`, such as "beacon", "burst" or
        "switch off", a `detail`, and a `time` and a `duration` in seconds.

    Examples
    --------
    >>> import ensemble_sim as es
    >>> played = es.simulate("blocks", "paper")
    >>> isinstance(played, es.Simulated), played.metrics["transmissions"]
    (True, 1024.0)
    """

    # These are looked up on the engine's `Round`. They are declared for editors and type checkers.
    truth: Array
    readings: Array
    received: Array
    observation: Observation | None
    metrics: dict[str, float]
    node_energy: Array
    accounts: dict[str, Array]
    gains: Array
    parents: Array | None
    trace: list[Event] | None

    def __init__(self, played: Round, deployment: Deployment, decode: Decode) -> None:
        self._played = played
        self._decode = decode
        self.deployment = detached(deployment)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        # A copy, since the round shares arrays with later rounds and other trials.
        return vars(self).setdefault(name, detached(getattr(self._played, name)))

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *dir(self._played)]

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
        >>> import ensemble_sim as es
        >>> es.simulate("blocks", "paper").reconstruct("linear").field.shape
        (1024,)
        """
        return self._decode(self._played, decoder, previous)

    def topology(self) -> "networkx.DiGraph":
        """Give the round's network as a graph of who sent to whom.

        Returns
        -------
        networkx.DiGraph
            Its nodes are the addresses from 0, and "fusion center". Each has `pos`, its (x, y) in
            meters, and `energy`, the joules that it spent in this round. An edge leads from each
            node that sent to the one that it sent to. Its `loss` is the link's path loss with its
            shadowing, as a power ratio, and `loss_db` is the same in decibels.

        Examples
        --------
        >>> import ensemble_sim as es
        >>> es.simulate("blocks", "points").topology().in_degree("fusion center")
        200
        """
        import networkx

        played, center, graph = self._played, "fusion center", networkx.DiGraph()
        places = zip(self.deployment.planar.tolist(), played.node_energy.tolist(), strict=True)
        for node, (place, joules) in enumerate(places):
            graph.add_node(node, pos=tuple(place), energy=joules)
        graph.add_node(center, pos=self.deployment.fusion_center, energy=0.0)
        count = len(played.node_energy)
        parents = np.full(count, FUSION_CENTER) if played.parents is None else played.parents
        losses = np.broadcast_to(played.link_loss, count)
        for node in np.flatnonzero(played.sent & (parents != NO_ROUTE)).tolist():
            parent = center if parents[node] == FUSION_CENTER else int(parents[node])
            loss = float(losses[node])
            graph.add_edge(node, parent, loss=loss, loss_db=10 * math.log10(loss))
        return graph
