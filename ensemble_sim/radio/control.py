"""Power control under a limit on each node's own power, for sums over a fading channel.

The optimal policy is that of Cao, Zhu, Xu and Huang, "Optimized power control for over-the-air
computation in fading channels", and of Liu, Zang, Li and Vucetic, "Over-the-air computation
systems: optimization, analysis and scaling laws". Channel inversion needs no policy of this kind,
since every node that sends then arrives with the same gain.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
import pydantic

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.model.catalog import suggest
from ensemble_sim.model.copies import detached


@dataclass(frozen=True, eq=False)
class Uplink:
    """What a power control policy knows of one burst. A policy returns each node's power in watts.

    A node cancels its channel's phase, so at the mean power p it arrives with the amplitude
    |gain|·√p. It would arrive with exactly its weight if that were `scale`·√`demand`.

    Attributes
    ----------
    gains : complex ndarray of shape (nodes,)
        Each node's channel gain, as the fusion center has estimated it.
    limits : ndarray of shape (nodes,)
        The limit on each node's mean power over the burst, in watts.
    demand : ndarray of shape (nodes,)
        The mean square of each node's weighted reading, in the field's units squared. It is 0 for
        a node that does not send.
    noise_power : float
        The receiver's noise in a slot, in watts.

    Examples
    --------
    A policy under which the weaker half of the nodes stays silent:

    >>> def stronger_half(uplink):
    ...     return uplink.limits * (abs(uplink.gains) >= np.median(abs(uplink.gains)))
    """

    gains: Array
    limits: Array
    demand: Array
    noise_power: float

    def scale(self, powers: Array) -> float:
        """The number to divide the received sum by, so that its error is least.

        Parameters
        ----------
        powers : ndarray of shape (nodes,)
            Each node's mean power, in watts.

        Returns
        -------
        float
            In √W for each unit of the field. It is infinite if no node sends.

        Examples
        --------
        >>> ones = np.ones(2)
        >>> Uplink(gains=ones, limits=4 * ones, demand=ones, noise_power=0.0).scale(4 * ones)
        2.0
        """
        amplitudes = np.abs(self.gains) * np.sqrt(powers)
        signal = float(amplitudes @ np.sqrt(self.demand))
        return (self.noise_power + float(amplitudes @ amplitudes)) / signal if signal else np.inf


Policy = Callable[[Uplink], Array]


def full(uplink: Uplink) -> Array:
    """Every node sends at its limit."""
    return uplink.limits


def optimal(uplink: Uplink) -> Array:
    """The weak nodes send at their limit, and the others invert their channel."""
    sending = np.flatnonzero(uplink.demand)
    needs, reach = np.sqrt(uplink.demand[sending]), np.abs(uplink.gains) * np.sqrt(uplink.limits)
    order = np.argsort(reach[sending] / needs)
    amplitudes, needs = reach[sending][order], needs[order]
    # The best scale if the weakest 1, 2, … nodes are at their limit. The least of these is right.
    scale = np.min((uplink.noise_power + np.cumsum(amplitudes**2)) / np.cumsum(amplitudes * needs))
    return np.minimum(uplink.limits, scale**2 * uplink.demand / np.abs(uplink.gains) ** 2)


POLICIES: Mapping[str, Policy] = {"optimal": optimal, "full": full}


def powers_under(control: str | Policy, uplink: Uplink) -> Array:
    """Each node's mean power in watts, once it is known to be within the limits."""
    chosen = POLICIES[control](uplink) if isinstance(control, str) else control(detached(uplink))
    powers = np.asarray(chosen)
    if powers.dtype.kind not in "biuf" or powers.shape not in ((), uplink.limits.shape):
        raise InputError(
            f"control must return a power in watts for each of the {len(uplink.limits):,} nodes, "
            f"not {powers.dtype} of shape {powers.shape}"
        )
    powers = powers * (uplink.demand > 0)
    if len(wrong := np.flatnonzero(~((powers >= 0) & (powers <= uplink.limits * (1 + 1e-9))))):
        node = wrong[0]
        raise InputError(
            f"control gave node {node} the power {powers[node]:g} W, but it must lie between 0 and "
            f"its limit of {uplink.limits[node]:g} W"
        )
    return powers


def _as_control(choice: Any) -> Any:
    names = ("inversion", *POLICIES)
    if callable(choice) or (choice := str(choice).strip().lower()) in names:
        return choice
    raise ValueError(f'there is no power control "{choice}"; {suggest(choice, names)}')


Control = Annotated[
    Literal["inversion", "optimal", "full"] | Callable[..., Any],
    pydantic.BeforeValidator(_as_control),
]
