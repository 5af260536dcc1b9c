"""A round with stages and power control, written with a SimPy process for each node.

The fusion center is a process too, and its feedback is an event that the nodes wait for. As in
`oracle.py`, it shares only the settings, the draws and the choice of a beam with the engine.
"""

import cmath
import math
from dataclasses import replace

import numpy as np
import simpy
from scipy.optimize import minimize_scalar

from ensemble_sim.radio.beam import best_beam
from tests.ensemble.oracle import Played, slot_normal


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


def _in_slots(rows, quadrature):
    if not quadrature:
        return rows
    rows = np.vstack([rows, np.zeros((len(rows) % 2, rows.shape[1]))])
    return rows[::2] + 1j * rows[1::2]


def _pilot_slots(rows, channel):
    """The weights of the slots that measure a stage's gain. Both parts of a slot carry the same."""
    is_points = (np.count_nonzero(rows, axis=1) == 1).all()
    each = abs(rows) if is_points else np.sqrt(np.mean(rows**2, axis=0, keepdims=True))
    return np.repeat(each, channel.pilot_slots, axis=0) * (1 + 1j * channel.quadrature)


def _links(world, draws, is_lone):
    """The power gain that each node inverts, whether it can, and its gain at each antenna then."""
    knowledge, channel, fades = world.knowledge, world.knowledge.channel, draws.estimated_fades
    if channel.sync == "none" and not is_lone:
        return np.ones(knowledge.nodes), np.ones(knowledge.nodes, bool), draws.true_fades.T
    power = np.sum(abs(fades) ** 2, axis=0)
    if not is_lone:
        power = abs(best_beam(fades, world.uplink_loss, not knowledge.inverts).conj() @ fades) ** 2
    can_send = (power > channel.fading_cutoff) | (not knowledge.inverts)
    return power, can_send, np.ones(knowledge.nodes)


def staged_round(world, next_stage, factors, shared_slots):
    """`next_stage(stages so far, first sample)` gives a matrix and its feedback bits, or None.

    `factors` holds the calibrated factor of each stage, and `shared_slots` the slots that hold
    sums. The channel must fade, and hold for one round. The field must have no gaps and no sensor
    noise, and the radio no battery and no wake-up. Returns each stage's samples as `received`.
    """
    knowledge, env, draws = world.knowledge, simpy.Environment(), world.impairments(0)
    channel, hardware, nodes = knowledge.channel, knowledge.hardware, knowledge.nodes
    control, seconds, losses = knowledge.power.control, channel.slot_duration, world.uplink_loss
    values = next(world.snapshots()) - knowledge.side_information.offset
    sizes, limit = knowledge.side_information.mean_square, knowledge.total_power / nodes
    links = {is_lone: _links(world, draws, is_lone) for is_lone in (False, True)}
    noise = world.streams.generator("channel noise").normal(size=knowledge.rows)
    air, energy, received, announced = {}, np.zeros(nodes), [], [env.event()]

    piloting, share, angles = [], 0.0, draws.phase_error.angles.copy()
    if channel.sync != "ideal":
        piloting = np.flatnonzero(links[False][1])
        share = knowledge.pilot_budget(np.ones(nodes, bool), shared_slots, 1).share
    arriving_pilot = share * knowledge.total_power * shared_slots / knowledge.expected_boost.sum()
    correction = 8 * (channel.sync == "pilots")
    if correction:
        key = world.streams.word("sync pilot noise", 0)
        for address in piloting:
            hiss = complex(*(slot_normal(key, address + at, 2 * nodes, 0) for at in (0, nodes)))
            angles[address] += cmath.phase(math.sqrt(arriving_pilot / channel.noise_power) + hiss)

    def stay(address, watts, slots):
        for _ in range(slots):
            energy[address] += watts * seconds
            yield env.timeout(1)

    def take_turns(address, order, watts, slots=1):
        for turn in order:
            yield from stay(address, watts if turn == address else hardware.sleep_power, slots)

    def sending(radiated):
        return hardware.transmit_power + radiated / hardware.amplifier_efficiency

    def node(address):
        pilot = arriving_pilot * losses[address] / links[False][0][address]
        yield from take_turns(address, piloting, sending(pilot))
        yield from take_turns(address, piloting, hardware.receive_power, correction)
        yield from stay(address, hardware.receive_power, knowledge.beacon_slots)
        ready = not draws.missed_beacon[address] and any(one[1][address] for one in links.values())
        listening = hardware.receive_power if ready else hardware.sleep_power
        if control != "inversion":
            pilot = sending(limit) if ready else hardware.sleep_power
            yield from take_turns(address, range(nodes), pilot)
            yield from stay(address, listening, knowledge.beacon_slots * (control != "full"))
        number = 0
        while (stage := (yield announced[number])) is not None:
            signals, bits, missed, is_lone = stage
            power, can_send, left = (part[address] for part in links[is_lone])
            yield from stay(address, listening, math.ceil(bits / hardware.bits_per_slot))
            for signal in signals[:, address] * (ready and can_send and not missed[address]):
                turned = signal * cmath.exp(0 if is_lone else 1j * angles[address])
                air[env.now] = air.get(env.now, 0.0) + turned * left
                watts = sending(abs(signal) ** 2 * losses[address] / power)
                yield from stay(address, watts if signal else hardware.sleep_power, 1)
            number += 1

    def gains_of(matrix, factor, is_lone):
        needs = np.sqrt(np.mean(abs(matrix) ** 2, axis=0) * factor * sizes)
        if control == "inversion":
            boost = replace(knowledge, sends="points" if is_lone else "sums").expected_boost
            budget = knowledge.total_power * (1 if is_lone else 1 - share)
            return math.sqrt(budget / (needs**2 @ boost))
        sends, gains = needs > 0, np.zeros(nodes)
        reach = np.sqrt(limit * links[is_lone][0] / losses)[sends]
        policy = "full" if is_lone else control
        scale, own = best_scale(reach, needs[sends], channel.noise_power, policy)
        gains[sends] = scale * own
        return gains

    def fusion_center():
        measuring = (nodes + knowledge.beacon_slots * (control != "full")) * (not knowledge.inverts)
        yield env.timeout(len(piloting) * (1 + correction) + knowledge.beacon_slots + measuring)
        while stage := next_stage(len(received), received and received[0].flat[0].real):
            (rows, bits), factor = stage, factors[len(received)]
            matrix = _in_slots(rows, channel.quadrature)
            is_lone = not channel.quadrature and bool((np.count_nonzero(rows, axis=1) == 1).all())
            pilots = _pilot_slots(rows, channel) * np.sqrt(factor * sizes)
            signals = np.vstack([pilots, matrix * values]) * gains_of(matrix, factor, is_lone)
            chances = world.streams.generator(f"missed feedback {len(received)}").random(nodes)
            missed = (chances < channel.beacon_miss_probability) & bool(bits)
            announced.append(env.event())
            announced[-2].succeed((signals, bits, missed, is_lone))
            yield env.timeout(math.ceil(bits / hardware.bits_per_slot) + len(signals))
            samples = np.array([air[slot] for slot in range(env.now - len(matrix), env.now)])
            if is_lone or not (channel.quadrature or channel.sync == "none"):
                samples = samples.real.copy()
            parts = samples.reshape(-1).view(float)
            first = sum(map(len, received)) * (knowledge.rows // knowledge.slots)
            parts += math.sqrt(channel.noise_power) * noise[first : first + len(parts)]
            received.append(samples)
        announced[-1].succeed(None)

    env.process(fusion_center())
    for address in range(nodes):
        env.process(node(address))
    env.run()
    return Played(received, energy, {}, None), env.now
