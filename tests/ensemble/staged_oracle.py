"""A round with stages and power control, written with a SimPy process for each node.

The fusion center is a process too, and its feedback is an event that the nodes wait for. As in
`oracle.py`, only the settings and the random draws are shared with the engine.
"""

import cmath
import math

import numpy as np
import simpy
from scipy.optimize import minimize_scalar

from ensemble_sim.radio.impairments import Impairments
from tests.ensemble.oracle import Played


def best_scale(reach, needs, noise_power, control):
    """By a search, the divisor of the sum that leaves the least error, and each node's gain."""

    def gains(scale):
        ratios = reach / needs / scale
        return np.minimum(ratios, 1) if control == "optimal" else ratios

    def error(log_scale):
        scale = math.exp(log_scale)
        return needs**2 @ (gains(scale) - 1) ** 2 + noise_power / scale**2

    logs = np.linspace(-25, 10, 3501)
    start = logs[np.argmin([error(value) for value in logs])]
    found = minimize_scalar(error, bracket=(start - 0.01, start, start + 0.01), tol=1e-12)
    return math.exp(found.x), gains(math.exp(found.x))


def staged_round(world, next_stage):
    """`next_stage(samples so far)` gives a matrix and its feedback bits, or None to end the round.

    The field must have no gaps and no sensor noise, and the radio no battery and no wake-up.
    """
    knowledge, env = world.knowledge, simpy.Environment()
    channel, hardware, nodes = knowledge.channel, knowledge.hardware, knowledge.nodes
    control, seconds = knowledge.power.control, channel.slot_duration
    draws = Impairments(channel, nodes, world.streams, 0)
    values = next(world.snapshots()) - knowledge.side_information.offset
    strength = np.sqrt(draws.fade_power / world.uplink_loss) * np.ones(nodes)
    limit = knowledge.total_power / nodes
    noise = world.streams.generator("channel noise").normal(size=knowledge.slots)
    air, energy, received = {}, np.zeros(nodes), []
    announced = [env.event()]

    def stay(address, watts, slots):
        for _ in range(slots):
            energy[address] += watts * seconds
            yield env.timeout(1)

    def node(address):
        yield from stay(address, hardware.receive_power, knowledge.beacon_slots)
        ready = draws.missed_beacon is None or not draws.missed_beacon[address]
        listening = hardware.receive_power if ready else hardware.sleep_power
        if control == "inversion":
            ready &= not channel.fades or draws.fade_power[address] > channel.fading_cutoff
            listening = hardware.receive_power if ready else hardware.sleep_power
        else:
            for turn in range(nodes):
                pilot = hardware.transmit_power + limit / hardware.amplifier_efficiency
                own_turn = ready and turn == address
                yield from stay(address, pilot if own_turn else hardware.sleep_power, 1)
            yield from stay(address, listening, knowledge.beacon_slots * (control != "full"))
        number = 0
        while (stage := (yield announced[number])) is not None:
            matrix, bits, gains, missed = stage
            yield from stay(address, listening, math.ceil(bits / hardware.bits_per_slot))
            for weight in matrix[:, address] * (ready and not missed[address]):
                sent = gains[address] * weight * values[address] / strength[address]
                phase = 0 if draws.phase_error is None else draws.phase_error[address]
                arriving = sent * strength[address] * cmath.exp(1j * phase)
                air[env.now] = air.get(env.now, 0.0) + arriving.real
                watts = hardware.transmit_power + sent**2 / hardware.amplifier_efficiency
                yield from stay(address, watts if weight else hardware.sleep_power, 1)
            number += 1

    def fusion_center():
        measuring = nodes + knowledge.beacon_slots * (control != "full")
        yield env.timeout(knowledge.beacon_slots + measuring * (control != "inversion"))
        while (stage := next_stage(received)) is not None:
            matrix, bits = stage
            squares = np.mean(matrix**2, axis=0)
            if control == "inversion":
                cost = squares @ (values**2 * knowledge.expected_boost)
                gains = np.full(nodes, math.sqrt(knowledge.total_power / cost))
            else:
                sending, gains = squares > 0, np.zeros(nodes)
                needs = np.sqrt(squares[sending] * np.max(values[sending] ** 2))
                reach = strength[sending] * math.sqrt(limit)
                scale, own = best_scale(reach, needs, channel.noise_power, control)
                gains[sending] = scale * own
            chances = world.streams.generator(f"missed feedback {len(announced) - 1}").random(nodes)
            missed = (chances < channel.beacon_miss_probability) & bool(bits)
            announced.append(env.event())
            announced[-2].succeed((matrix, bits, gains, missed))
            start = env.now + math.ceil(bits / hardware.bits_per_slot)
            yield env.timeout(start - env.now + len(matrix))
            for slot in range(start, env.now):
                hiss = math.sqrt(channel.noise_power) * noise[len(received)]
                received.append(air.get(slot, 0.0) + hiss)
        announced[-1].succeed(None)

    env.process(fusion_center())
    for address in range(nodes):
        env.process(node(address))
    env.run()
    return Played(np.array(received), energy, {}, None), env.now
