"""A played round as users see it: from `simulate`, and as the third argument of a metric."""

from collections.abc import Callable
from typing import Any

from ensemble_sim.core.arrays import Array
from ensemble_sim.ensemble.round import Round
from ensemble_sim.ensemble.timeline import Event
from ensemble_sim.model.observation import Estimate, Observation
from ensemble_sim.model.scene import Deployment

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
        The raw output of the channel, in √W. For a digital scheme, the values delivered.
    observation : Observation or None
        What a decoder gets; None if nothing arrived.
    metrics : dict of str to float
        The round's costs, under the names of the result tables' columns.
    node_energy : ndarray of shape (nodes,)
        The joules that each node spent. `accounts` splits them by the radio's state.
    deployment : Layout
        The nodes' `positions` and the `fusion_center`, in meters.
    gains : complex ndarray of shape (nodes,)
        Each node's channel gain: its fade, path loss and shadowing. A digital packet meets a new
        fade in each attempt, so for those schemes the fade here is only one draw.
    parents : ndarray of shape (nodes,), or None
        A digital scheme's routing tree, where −1 is the fusion center and −2 means no route.
    trace : list or None
        The round's events, if they were asked for.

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
        self.deployment = deployment

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._played, name)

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
