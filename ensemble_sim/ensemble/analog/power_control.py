"""`power.control` other than "inversion": the fusion center picks each node's power.

`radio/control.py` has the policies.
"""

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.operators.points import Points
from ensemble_sim.core.operators.projection import Projection
from ensemble_sim.core.operators.scaled_columns import scaled_columns
from ensemble_sim.ensemble.analog.link import Link
from ensemble_sim.ensemble.analog.sending import send
from ensemble_sim.ensemble.analog.slotwise import make_burst
from ensemble_sim.ensemble.analog.sync import Sync
from ensemble_sim.ensemble.analog.transmit_gain import TransmitGain, burst_cost
from ensemble_sim.ensemble.timeline import Activity
from ensemble_sim.radio.beam import best_beam
from ensemble_sim.radio.control import Uplink, powers_under
from ensemble_sim.radio.power import Factor


class PowerControl(Sync):
    """The fusion center measures every channel, and a policy picks each node's power from that."""

    def after_beacon(self, ready: Array) -> Activity[Array]:
        """Each node in turn sends a pilot, whenever the channels have changed."""
        knowledge, channel, nodes = self.knowledge, self.channel, self.nodes
        index = self.draws.round_index
        has_new_fades = channel.fades and index % channel.coherence_rounds < knowledge.every
        if has_new_fades or (channel.shadowing_std_db and index == 0):
            spent, turns = nodes.spent_awake(), Points(np.arange(nodes.count), nodes.count)
            before = dict(nodes.accounts)
            link = Link(self.draws, ready, 1.0, knowledge.peak_power)
            burst = make_burst(turns, link, np.sqrt(knowledge.power_limits))
            nodes.timeline.record("channel pilots", slots=nodes.count)
            yield from send(nodes, burst, 0, nodes.count)
            if knowledge.control != "full":  # the nodes must be told the result
                slots = knowledge.beacon_slots
                yield from nodes.wait("power control", slots, slots * ready)
            self.energy, self.peak_power = nodes.spent_awake() - spent, burst.peak_power()
            awake = (state for state in nodes.accounts if state != "sleep")
            self.measuring = {s: nodes.accounts[s] - before.get(s, 0.0) for s in awake}
            self.upkeep = sum(self.measuring.values()) * channel.fades / knowledge.coherent_bursts
        return ready

    def usable(self, nodes: Array, is_sum: bool) -> Array:
        return nodes  # the policy decides who is silent, and no cutoff does

    def beam(self) -> Array:
        """The beam at which the weakest node, at its limit, arrives most strongly."""
        costs = self.world.uplink_loss / self.knowledge.power_limits
        return best_beam(self.draws.estimated_fades, costs, each_limited=True)

    def transmit_gain(self, weights: Projection, factor: Factor) -> TransmitGain:
        """The gains that the policy gives, from the estimated channels."""
        knowledge, energy = self.knowledge, self.column_energy(weights)
        burst_cost(knowledge, energy, knowledge.reading_mean_square)  # refuses all-zero weights
        if self.channel.antennas == 1:
            fades = self.draws.estimated_fade
        else:
            fades = np.sqrt(self.fade(knowledge.about(weights).sends_sums).power) + 0j
        gains = fades / np.sqrt(self.world.uplink_loss)
        declared, symbols = knowledge.reading_mean_square, knowledge.symbols(weights)
        demand = energy / symbols.slots * (declared * factor.backoff)
        uplink = Uplink(gains, knowledge.power_limits, demand, self.channel.noise_power)
        # A lone sender need not arrive as strongly as any other, so its best power is its limit.
        lone = knowledge.control == "optimal" and symbols.sampled_nodes is not None
        powers = powers_under("full" if lone else knowledge.control, uplink)
        gain = uplink.scale(powers) if powers.any() else 1.0  # if nobody sends, any gain will do
        arriving = np.abs(gains) * np.sqrt(powers) / gain
        node_gains = np.divide(
            arriving, np.sqrt(demand), out=np.zeros(len(demand)), where=demand > 0
        )
        scaled = scaled_columns(weights, node_gains)
        symbols = scaled if symbols is weights else scaled_columns(symbols, node_gains)
        sizes = declared * factor.level
        return TransmitGain(scaled, symbols, gain, sizes, np.abs(gains) ** -2, node_gains)

    def expected_boost(self, weights: Projection, link: Link) -> Array | float:
        return link.boost
