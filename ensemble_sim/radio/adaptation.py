"""Link adaptation: the rate that a digital link chooses, and when it waits for a better fade.

A lower rate needs less radiated energy for each bit, but keeps the circuits of both ends on for
longer. Each link weighs the two, as in Cui, Goldsmith and Bahai, "Energy-constrained modulation
optimization", IEEE Transactions on Wireless Communications, 2005.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.radio.links import PacketLink
from ensemble_sim.radio.propagation import chance_above, draw_fade_powers

# A link takes the fastest rate whose energy is within this factor of the least. Without circuit
# costs the energy falls for ever as the rate does, and the last tenth would take unbounded time.
_NEAR_LEAST = 1.1
# The share of packets that a link aims to lose to fades, after all retries. Less costs more margin.
_LOST_SHARE = 1e-3
# Losses are rounded up to steps of this many decibels, so that many links share one choice of rate.
_LOSS_STEP_DB = 0.1


class Attempts(NamedTuple):
    """What became of each packet. The powers are in watts."""

    number: Array
    arrived: Array
    radiated: Array  # summed over the attempts
    amplifier: Array  # the amplifier's draw, summed over the attempts
    peak: Array  # radiated in the strongest attempt
    last: Array  # radiated in the last attempt, and so by the acknowledgment


@dataclass(frozen=True)
class Adaptation:
    """The choices of a link's sender. `relayed` marks links that end at a node, whose listening
    counts; the fusion center has mains power. It also combines its antennas by maximum ratio. The
    mean gain from that is in a link's loss, so here they only make its fades shallower.

    `idle_power` is the watts that the rest of the network draws for as long as a packet lasts.
    """

    link: PacketLink
    idle_power: float = 0.0

    def rates(self, loss: Array, relayed: Array, at_least: float = 0.0) -> Array:
        """Each link's rate. A link that can keep up `at_least` goes no slower than that."""
        link = self.link
        slowest = link.needed(link.rates[-1])
        if not link.adapts or not slowest:
            return np.full(len(loss), link.rates[0])
        tolerable = link.most_power / slowest
        margins = np.floor(10 * np.log10(tolerable / loss) / _LOSS_STEP_DB)
        cases, case_of = np.unique(2 * margins + relayed, return_inverse=True)
        rounded = tolerable / 10 ** (cases // 2 * _LOSS_STEP_DB / 10) * (1 - 1e-12)
        return self._best_rates(rounded[:, None], cases[:, None] % 2 == 1, at_least)[case_of]

    def _best_rates(self, loss: Array, relayed: Array, at_least: float) -> Array:
        """The arrays below have a row for each link and a column for each rate."""
        link, rates = self.link, self.link.rates
        chance = self._chance(loss, rates, relayed)
        lost = (1 - chance) ** (link.retries + 1)
        # Where no rate is reliable enough, only the most reliable ones are left.
        allowed = lost <= np.maximum(lost.min(axis=1, keepdims=True), _LOST_SHARE)
        allowed &= rates >= np.minimum((allowed * rates).max(axis=1, keepdims=True), at_least)
        power = np.minimum(link.needed(rates) * loss, link.most_power)
        energy = self._draw(power, relayed) / (rates * np.maximum(chance, 1e-12))
        energy = np.where(allowed, energy, np.inf)
        return rates[np.argmax(energy <= _NEAR_LEAST * energy.min(axis=1, keepdims=True), axis=1)]

    def _draw(self, radiated: Array, relayed: Array) -> Array:
        """The watts that the whole network draws while a packet is on the air."""
        hardware = self.link.hardware
        circuits = hardware.transmit_power + relayed * hardware.receive_power + self.idle_power
        return hardware.amplifier_draw(radiated) + circuits

    def _chance(self, loss: Array, rate: Array, relayed: Array) -> Array:
        """The chance that an attempt's fade leaves a coded packet within the power limit."""
        link, antennas = self.link, self.link.channel.antennas
        least_fade = link.needed(rate) * loss / link.most_power
        if not link.channel.fades:
            return (least_fade <= 1).astype(np.float64)
        chance = chance_above(link.channel, least_fade)
        if antennas > 1:
            direct = ~relayed.ravel()
            chance[direct] = chance_above(link.channel, antennas * least_fade[direct], antennas)
        return chance

    def _fades(self, generator: np.random.Generator, relayed: Array) -> Array:
        """The power gain of one attempt on each link, whose mean is 1."""
        channel = self.link.channel
        fades = draw_fade_powers(channel, generator, len(relayed))
        if (antennas := channel.antennas) > 1:
            count = int(np.count_nonzero(~relayed))
            fades[~relayed] = draw_fade_powers(channel, generator, count, antennas) / antennas
        return fades

    def cost(self, loss: Array, relayed: Array, bits: int) -> Array:
        """A link's weight in routing: the energy of a bit, times the square of the expected
        attempts, which steers clear of links that barely work."""
        link, rate = self.link, self.rates(loss, relayed)
        chance = (
            self._chance(loss, rate, relayed) if link.adapts else link.delivery(loss, rate, bits)
        )
        # The small constant makes the fewest hops win where sending costs nothing.
        drawn = self._draw(link.power(loss, rate), relayed) / link.most_power + 1e-9
        return drawn / (rate * np.maximum(chance, 1e-12) ** 2)

    def attempt(
        self,
        generator: np.random.Generator,
        loss: Array,
        rate: Array,
        bits: Array,
        relayed: Array,
        listened_to: Array,
    ) -> Attempts:
        """Send each packet until it arrives or its retries are used up.

        Each attempt meets a fade of its own, as if the radio hopped between channels. The sender
        knows that fade. If its link adapts, it lets the attempt pass in silence when overcoming
        the fade would cost more than a further attempt, and enough attempts are left.
        """
        link = self.link
        number, radiated, amplifier, peak, last = np.zeros((5, len(loss)))
        arrived = np.zeros(len(loss), bool)
        pending = np.arange(len(loss))
        if patient := link.adapts and link.retries > 0:
            outage = 1 - self._chance(loss, rate, relayed)
            usual = self._draw(np.minimum(link.needed(rate) * loss, link.most_power), relayed)
        for left in range(link.retries, -1, -1):
            faded = loss[pending]
            if link.channel.fades:
                faded = faded / self._fades(generator, relayed[pending])
            watts = link.power(faded, rate[pending])
            through = listened_to[pending]
            if link.lossy:
                chance = link.delivery(faded, rate[pending], bits[pending])
                through &= generator.random(len(pending)) < chance
            if patient:
                waits = link.hardware.amplifier_draw(watts) > usual[pending]
                waits &= outage[pending] ** left <= _LOST_SHARE
                watts, through = watts * ~waits, through & ~waits
            number[pending] += 1
            radiated[pending] += watts
            amplifier[pending] += link.hardware.amplifier_draw(watts)
            peak[pending] = np.maximum(peak[pending], watts)
            arrived[pending], last[pending] = through, watts
            if not len(pending := pending[~through]):
                break
        return Attempts(number, arrived, radiated, amplifier, peak, last)
