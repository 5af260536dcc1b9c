"""The sum that the channel forms when the nodes send a burst of slots.

Here each node's impairments stay the same for the whole burst, so the sum is one matrix-vector
product. `slotwise` handles impairments that change from slot to slot.
"""

from dataclasses import dataclass, replace

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.operators.projection import Projection


@dataclass(frozen=True, eq=False)
class Senders:
    """What the nodes have to send in a burst.

    In slot j, node i aims to arrive with the amplitude gain·w_ji·values_i. To overcome its channel
    it radiates `boost` times that power. `ready` is a mask of the nodes that take part.
    """

    values: Array  # in the field's units; NaN only where a node is not ready
    gain: float  # α
    boost: Array | float
    ready: Array
    fresh_noise_std: Array | float = 0.0  # of sensor noise that is drawn anew in each slot

    def scaled(self, node_gains: Array | None) -> "Senders":
        """The same senders, each with a gain of its own on its reading."""
        if node_gains is None:
            return self
        noise_std = self.fresh_noise_std * node_gains
        return replace(self, values=self.values * node_gains, fresh_noise_std=noise_std)


def timing_taps(gains: Array | None, delay: Array | None) -> list[Array | None]:
    """Each node's gain into its own slot and, with timing errors, into the slots before and after.

    A gain of None stands for 1 at every node. `delay` is in slots, and negative for an early node.
    """
    if delay is None:
        return [gains]
    late, early = np.maximum(delay, 0.0), np.maximum(-delay, 0.0)
    shares = [1 - late - early, early, late]
    return [share if gains is None else share * gains for share in shares]


class Burst:
    """Builds up `arrivals`, the noiseless sum in √W, as runs of slots are sent in order.

    `amplitudes` holds α times each node's value, and `taps` comes from `timing_taps`.
    """

    def __init__(
        self, weights: Projection, senders: Senders, amplitudes: Array, taps: list[Array | None]
    ) -> None:
        self.weights = weights
        self.senders = senders
        self.amplitudes = amplitudes
        self.taps = taps
        self.radiated_total = 0.0  # W·slots
        self._has_sent = np.zeros(weights.nodes, bool)
        # One more slot at each end catches the signals that come too early or too late.
        self._padded = np.zeros(weights.slots + 2)

    @property
    def arrivals(self) -> Array:
        return self._padded[1:-1]

    def resync(self) -> None:
        """Lock the oscillators to the fusion center's again. Without drift, this does nothing."""

    def radiated(self, start: int, stop: int, sending: Array) -> Array:
        """What each node would radiate in slots start:stop, in W·slots."""
        radiated = np.square(self.amplitudes)
        radiated *= self.weights.column_energy(start, stop)
        return self._at_antenna(radiated, sending)

    def send(self, start: int, stop: int, sending: Array) -> Array:
        """Add slots start:stop to the arrivals, and return what each node radiated."""
        sums, radiated = self._sums(start, stop, sending)
        self._add(start, sums)
        self._has_sent |= sending
        self.radiated_total += float(radiated.sum())
        return radiated

    def peak_power(self) -> float:
        """The most that any node has radiated in one slot, in watts."""
        return float(self._at_antenna(self._largest_squares(), self._has_sent).max())

    def _largest_squares(self) -> Array:
        """A new array of the largest square of each node's signal in any slot, before its boost."""
        return np.square(self.amplitudes) * self.weights.column_peak()

    def _add(self, start: int, sums: list[Array]) -> None:
        for shift, tap_sums in zip((1, 0, 2), sums, strict=False):
            self._padded[start + shift :][: len(tap_sums)] += tap_sums

    def _sums(self, start: int, stop: int, sending: Array) -> tuple[list[Array], Array]:
        sent = self.amplitudes if sending.all() else self.amplitudes * sending
        sums = [
            self.weights.forward(sent if tap is None else sent * tap, start, stop)
            for tap in self.taps
        ]
        return sums, self.radiated(start, stop, sending)

    def _at_antenna(self, delivered: Array, sending: Array) -> Array:
        delivered *= self.senders.boost
        if not sending.all():
            delivered *= sending
        return delivered


class ChipBurst(Burst):
    """A burst of ±1 chips.

    Every slot costs a node the same energy, so the slot in which it will die is known in advance.
    The burst then need not be cut at each death.
    """

    def send_while_alive(self, start: int, stop: int, slots: Array, power: Array) -> None:
        """Node i sends, at `power[i]` watts, in the first `slots[i]` of slots start:stop."""
        lasting = slots == stop - start
        self.send(start, stop, lasting)
        dying = np.flatnonzero((slots > 0) & ~lasting)
        self.radiated_total += float(power[dying] @ slots[dying])
        self._has_sent[dying] = True
        if len(dying):
            stops, sent = start + slots[dying].astype(np.int64), self.amplitudes[dying]
            tapped = (sent if tap is None else sent * tap[dying] for tap in self.taps)
            self._add(start, [self.weights.forward_until(dying, x, start, stops) for x in tapped])
