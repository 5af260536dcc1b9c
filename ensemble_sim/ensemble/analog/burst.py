"""The sum that the channel forms when the nodes send a burst of slots.

Here each node's impairments stay the same for the whole burst, so the sum is one matrix-vector
product. `slotwise` handles impairments that change from slot to slot.
"""

from functools import partial

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.operators.at_antennas import summed
from ensemble_sim.core.operators.projection import Projection
from ensemble_sim.ensemble.analog.link import Link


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

    In slot j, node i aims to arrive as w_ji·amplitudes_i, in √W. `noise_std` is that of the sensor
    noise which it adds to its amplitude anew in each slot.
    `arrivals` has the shape (slots,), or (slots, antennas) if the link has fades for several.
    """

    def __init__(
        self, weights: Projection, link: Link, amplitudes: Array, noise_std: Array | float
    ) -> None:
        self.weights, self.link, self.amplitudes = weights, link, amplitudes
        self.noise_std = noise_std
        self.taps = timing_taps(link.gains, link.delay)
        self.radiated_total = 0.0  # W·slots
        self._has_sent = np.zeros(weights.nodes, bool)
        # One more slot at each end catches the signals that come too early or too late.
        antennas = () if link.fades is None else link.fades.shape[:-1]
        self._padded = np.zeros(
            (weights.slots + 2, *antennas), complex if link.is_complex else float
        )

    @property
    def arrivals(self) -> Array:
        return self._padded[1:-1]

    @property
    def has_even_cost(self) -> bool:
        """Whether every slot costs a node the same, so that its last one is known in advance."""
        return bool(self.weights.chip_size)

    def resync(self) -> None:
        """Lock the oscillators to the fusion center's again. Without drift, this does nothing."""

    def radiated(self, start: int, stop: int, sending: Array) -> Array:
        """What each node would radiate in slots start:stop, in W·slots."""
        radiated = np.square(self.amplitudes)
        radiated *= self.weights.column_energy(start, stop)
        return self.boosted(radiated, sending)

    def send(self, start: int, stop: int, sending: Array) -> Array:
        """Add slots start:stop to the arrivals, and return what each node radiated."""
        sums, radiated = self.sums(start, stop, sending)
        self._add(start, sums)
        self._has_sent |= sending
        self.radiated_total += float(radiated.sum())
        return radiated

    def send_while_alive(self, start: int, stop: int, slots: Array, power: Array) -> None:
        """At an even cost of `power[i]` watts, node i sends in the first `slots[i]` of a run."""
        lasting = slots == stop - start
        self.send(start, stop, lasting)
        dying = np.flatnonzero((slots > 0) & ~lasting)
        self.radiated_total += float(power[dying] @ slots[dying])
        self._has_sent[dying] = True
        if len(dying):
            stops, sent = start + slots[dying].astype(np.int64), self.amplitudes[dying]
            tapped = (sent if tap is None else sent * tap[..., dying] for tap in self.taps)
            until = partial(self.weights.forward_until, dying, start=start, stops=stops)
            self._add(start, [summed(until, signals) for signals in tapped])

    def peak_power(self) -> float:
        """The most that any node has radiated in one slot, in watts."""
        return float(self.boosted(self.largest_squares(), self._has_sent).max())

    def largest_squares(self) -> Array:
        """A new array of the largest square of each node's signal in any slot, before its boost."""
        return np.square(self.amplitudes) * self.weights.column_peak()

    def _add(self, start: int, sums: list[Array]) -> None:
        for shift, tap_sums in zip((1, 0, 2), sums, strict=False):
            self._padded[start + shift :][: len(tap_sums)] += tap_sums

    def sums(self, start: int, stop: int, sending: Array) -> tuple[list[Array], Array]:
        """The sums of slots start:stop under each tap, and what each node radiates in them."""
        sent = self.amplitudes if sending.all() else self.amplitudes * sending
        product = partial(self.weights.forward, start=start, stop=stop)
        sums = [summed(product, sent if tap is None else sent * tap) for tap in self.taps]
        return sums, self.radiated(start, stop, sending)

    def boosted(self, delivered: Array, sending: Array) -> Array:
        """What the senders radiate so that this much arrives. It overwrites `delivered`."""
        delivered *= self.link.boost
        if not sending.all():
            delivered *= sending
        return delivered
