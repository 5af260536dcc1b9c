"""The slots of a burst going by: what they cost the nodes, and who dies on the way."""

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.ensemble.analog.burst import Burst, ChipBurst
from ensemble_sim.ensemble.nodes import Nodes
from ensemble_sim.ensemble.timeline import Activity


def send(nodes: Nodes, burst: Burst, slot: int, stop: int, data: bool) -> Activity[None]:
    """Play slots slot:stop. Only `data` slots, not pilots, are slots that a process can await."""
    timeline = nodes.timeline
    reach = stop - slot  # halved to close in on an empty battery, and doubled past it
    while slot < stop:
        yield from timeline.reach(slot if data else timeline.slot)
        span = timeline.undisturbed(min(stop - slot, reach), in_burst=data)
        if isinstance(burst, ChipBurst) and nodes.mortal:
            _send_at_even_cost(nodes, burst, slot, span)
        else:
            span = int(min(span, nodes.next_failure() - timeline.now))
            if not _send_if_affordable(nodes, burst, slot, span):
                reach = max(span // 2, 1)
                continue
        nodes.fail_by(timeline.now + span)
        yield timeline.env.timeout(span)
        slot, reach = slot + span, min(2 * reach, stop)


def _send_at_even_cost(nodes: Nodes, burst: ChipBurst, slot: int, span: int) -> None:
    """Every slot costs a node the same, so all deaths are known at once and no run is cut short."""
    sending = burst.senders.ready & nodes.working
    power = burst.radiated(slot, slot + 1, sending)
    prices = _costs(nodes, burst, slot, 1, sending, power)
    slots = nodes.last_through(sum(prices.values()), nodes.timeline.now, span)
    burst.send_while_alive(slot, slot + span, slots * sending, power)
    nodes.pay({state: price * slots for state, price in prices.items()})


def _send_if_affordable(nodes: Nodes, burst: Burst, slot: int, span: int) -> bool:
    """Send the whole run, or none of it. Whoever cannot afford a single slot dies."""
    sending = burst.senders.ready & nodes.working
    costs = None
    if nodes.charge is not None:
        costs = _costs(
            nodes, burst, slot, span, sending, burst.radiated(slot, slot + span, sending)
        )
        short = np.flatnonzero(nodes.working & (sum(costs.values()) > nodes.usable_charge()))
        if len(short):
            if span == 1:
                nodes.kill(short, nodes.timeline.now, "battery empty")
            return False
    radiated = burst.send(slot, slot + span, sending)
    nodes.pay(costs or _costs(nodes, burst, slot, span, sending, radiated))
    return True


def _costs(
    nodes: Nodes, burst: Burst, slot: int, span: int, sending: Array, radiated: Array
) -> dict[str, Array]:
    """Joules by state. A node sleeps through the slots in which its weight is zero."""
    hardware, seconds = nodes.hardware, nodes.timeline.slot_duration
    costs = {"amplifier": radiated * (seconds / hardware.amplifier_efficiency)}
    if hardware.transmit_power or hardware.sleep_power:
        active = burst.weights.active_slots(slot, slot + span) * sending
        costs["transmit"] = active * (hardware.transmit_power * seconds)
        costs["sleep"] = (span * nodes.working - active) * (hardware.sleep_power * seconds)
    return costs
