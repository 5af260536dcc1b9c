"""The ensemble written the obvious way: a SimPy process for each node, a timeout for each slot.

It shares the engine's settings and a round's random draws, and none of its logic.
"""

import cmath
import math
from dataclasses import dataclass

import numpy as np
import simpy

from ensemble_sim.radio.impairments import Impairments

WORD = 2**32 - 1


def threefry(left, right, key, rounds=13):
    keys = [key & WORD, key >> 32]
    keys.append(keys[0] ^ keys[1] ^ 0x1BD11BDA)
    left, right = left + keys[0] & WORD, right + keys[1] & WORD
    for index in range(rounds):
        turn = (13, 15, 26, 6, 17, 29, 16, 24)[index % 8]
        left = left + right & WORD
        right = (right << turn & WORD | right >> 32 - turn) ^ left
        if index % 4 == 3:
            count = index // 4 + 1
            left = left + keys[count % 3] & WORD
            right = right + keys[(count + 1) % 3] + count & WORD
    return left, right


def slot_normal(key, node, nodes, slot):
    sine, pair = divmod(node, (nodes + 1) // 2)
    length, angle = threefry(pair, slot, key)
    radius = math.sqrt(-2 * math.log(((length >> 8) + 1) / 2**24))
    return radius * (math.sin if sine else math.cos)(2 * math.pi * angle / 2**32)


def philox_weights(seed, address, nodes, slots):
    stream = np.random.Philox(key=np.array([seed, address], np.uint64))
    words, scale = stream.random_raw(-(-slots // 64)).tolist(), nodes**-0.5
    return [scale - 2 * scale * (words[slot // 64] >> slot % 64 & 1) for slot in range(slots)]


@dataclass
class Played:
    received: np.ndarray
    node_energy: np.ndarray
    deaths: dict  # address -> the slot, from the start of the trial, that it did not live through
    radiated_energy: float


def _lone_senders(matrix):
    return matrix is not None and (np.count_nonzero(matrix, axis=1) == 1).all()


def _own(world, name, usual):
    """Each node's own value, where it has one."""
    given = getattr(world.knowledge.deployment, name)
    given = [math.nan] * world.knowledge.nodes if given is None else given
    return np.array([usual if math.isnan(value) else value for value in given])


def _sensor_noise(world):
    return _own(world, "noise_variance", world.knowledge.network.sensor_noise_variance)


def _begin_round(world, index, truth, expected_boost, matrix):
    """The transmit gain and the readings."""
    known, noise = world.knowledge.side_information, _sensor_noise(world)
    squares = 1 / world.knowledge.nodes if matrix is None else np.mean(matrix**2, axis=0)
    sizes = known.mean_square + noise
    if world.knowledge.power.gain == "measured":
        sizes = np.nan_to_num((truth - known.offset) ** 2 + noise)
        squares = 1 / world.knowledge.nodes if _lone_senders(matrix) else squares
    demands = squares * sizes * expected_boost
    limits = zip(_own(world, "power", math.inf), demands, strict=True)
    allowed = [limit / demand for limit, demand in limits if demand]
    gain = math.sqrt(min(world.knowledge.total_power / np.sum(demands), *allowed))
    if world.knowledge.network.sensor_noise == "round":
        errors = world.streams.generator("sensor noise", index).standard_normal(
            world.knowledge.nodes
        )
        truth = truth + np.sqrt(noise) * errors
    return gain, (truth - known.offset).tolist()


def _with_noise(world, index, medium):
    noise = world.streams.generator("channel noise", index).standard_normal(world.knowledge.slots)
    return np.array(medium) + math.sqrt(world.knowledge.channel.noise_power) * noise


def ideal_round(world):
    """One round of Rademacher chips with no impairment, as lean as this design allows."""
    env, seed = simpy.Environment(), world.streams.word("beacon")
    gain, values = _begin_round(world, 0, next(world.snapshots()), 1.0, None)
    medium, energy = [0.0] * world.knowledge.slots, [0.0] * world.knowledge.nodes

    def node(address):
        amplitude, seconds = gain * values[address], world.knowledge.channel.slot_duration
        for slot, weight in enumerate(
            philox_weights(seed, address, world.knowledge.nodes, world.knowledge.slots)
        ):
            sent = amplitude * weight
            medium[slot] += sent
            energy[address] += sent * sent * seconds
            yield env.timeout(1)

    for address in range(world.knowledge.nodes):
        env.process(node(address))
    env.run()
    return Played(_with_noise(world, 0, medium), np.array(energy), {}, sum(energy))


class _Died(Exception):
    pass


class Oracle:
    """Any impairments but pilots and the ADC. `matrix(seed)` stands in for Rademacher chips, and
    `is_off(address, round, slot)` switches nodes off during bursts."""

    def __init__(self, world, rounds, matrix=None, is_off=lambda *_: False):
        self.world, self.matrix, self.is_off = world, matrix, is_off
        self.env = simpy.Environment()
        self.truth = next(world.snapshots())
        self.media = [[0.0] * (world.knowledge.slots + 2) for _ in range(rounds)]
        self.energy = np.zeros((rounds, world.knowledge.nodes))
        self.deaths = {}
        self.noise = _sensor_noise(world)
        self.batteries = _own(world, "battery", world.knowledge.hardware.battery)
        self.radiated = np.zeros(rounds)  # J
        self.last_used = {}  # address -> the end of the last slot in which it listened or sent
        self.draws = [
            Impairments(world.knowledge.channel, world.knowledge.nodes, world.streams, index)
            for index in range(rounds)
        ]
        self.seeds = [world.streams.word("beacon", index) for index in range(rounds)]
        self.begun = [
            _begin_round(
                world, index, self.truth, world.knowledge.expected_boost, matrix and matrix(seed)
            )
            for index, seed in enumerate(self.seeds)
        ]
        lives = world.streams.generator("failure").standard_exponential(world.knowledge.nodes)
        self.lives = lives / (world.knowledge.channel.failure_rate or 1e-300)  # s

    def run(self):
        for address in range(self.world.knowledge.nodes):
            self.env.process(self._node(address))
        self.env.run()
        return [
            Played(
                _with_noise(self.world, index, medium[1:-1]),
                self.energy[index],
                self.deaths,
                self.radiated[index],
            )
            for index, medium in enumerate(self.media)
        ]

    def _pay(self, address, index, joules, slots=1):
        failed = (self.env.now + slots) * self.world.knowledge.channel.slot_duration > self.lives[
            address
        ]
        if failed or self.energy[:, address].sum() + joules > self.batteries[address]:
            raise _Died
        self.energy[index, address] += joules

    def _stay(self, address, index, watts, slots):
        for _ in range(slots):
            self._pay(address, index, watts * self.world.knowledge.channel.slot_duration)
            yield self.env.timeout(1)

    def _wake(self, address, index):
        """Get ready to use the radio in the coming slot."""
        hardware = self.world.knowledge.hardware
        idle = self.env.now - self.last_used.get(address, -math.inf)
        seconds = min(idle * self.world.knowledge.channel.slot_duration, hardware.wake_time)
        self._pay(address, index, hardware.receive_power * seconds)
        self.last_used[address] = self.env.now + 1

    def _listen(self, address, index, slots):
        for _ in range(slots):
            self._wake(address, index)
            yield from self._stay(address, index, self.world.knowledge.hardware.receive_power, 1)

    def _node(self, address):
        world, hardware = self.world, self.world.knowledge.hardware
        seed = world.streams.word("earlier beacon")
        period = round(
            (world.knowledge.radio.round_period or 0) / world.knowledge.channel.slot_duration
        )
        try:
            for index, draws in enumerate(self.draws):
                start = self.env.now
                yield from self._listen(address, index, world.knowledge.beacon_slots)
                missed = draws.missed_beacon is not None and draws.missed_beacon[address]
                seed = seed if missed else self.seeds[index]
                silent = missed and world.knowledge.channel.missed_beacon == "silent"
                yield from self._burst(address, index, seed, silent)
                rest = start + period - self.env.now
                yield from self._stay(address, index, hardware.sleep_power, rest)
        except _Died:
            self.deaths[address] = self.env.now

    def _burst(self, address, index, seed, silent):
        world, draws = self.world, self.draws[index]
        channel, hardware, seconds = (
            world.knowledge.channel,
            world.knowledge.hardware,
            world.knowledge.channel.slot_duration,
        )

        def own(draw, otherwise):
            return (
                otherwise if draw is None else np.broadcast_to(draw, world.knowledge.nodes)[address]
            )

        def normal(source, slot):
            return slot_normal(
                world.streams.word(source, index), address, world.knowledge.nodes, slot
            )

        if self.matrix:
            weights = self.matrix(seed)[:, address]
        else:
            weights = philox_weights(seed, address, world.knowledge.nodes, world.knowledge.slots)
        gain, value = self.begun[index][0], self.begun[index][1][address]
        fade, delay = own(draws.fade_power, 1.0), own(draws.delay, 0.0)
        silent = silent or math.isnan(value) or (channel.fades and fade <= channel.fading_cutoff)
        believed = math.sqrt(fade / own(world.uplink_loss, 1.0))
        actual = believed * own(draws.inversion_error, 1.0)
        limit = math.sqrt(min(channel.peak_power or math.inf, hardware.max_output))
        fresh = world.knowledge.network.sensor_noise == "slot"
        square = value**2 + fresh * self.noise[address]
        strongest = min(square * (gain * max(map(abs, weights)) / believed) ** 2, limit**2)
        levels = [draw for output, draw in hardware.output_levels if strongest <= output * 1.000001]
        interval = channel.resync_interval or world.knowledge.slots
        if locked := _lone_senders(self.matrix and self.matrix(seed)):
            interval = world.knowledge.slots
        if not silent and any(weights):
            self._pay(address, index, hardware.sensing_energy, slots=0)

        for slot, weight in enumerate(weights):
            if slot % interval == 0:
                phase = own(draws.phase_error, 0.0)
                due = not silent and any(weights[slot : slot + interval])
                on = not self.is_off(address, index, slot - 1)
                slots = world.knowledge.beacon_slots if slot else 0
                if due and on:
                    yield from self._listen(address, index, slots)
                else:
                    yield from self._stay(address, index, hardware.sleep_power * on, slots)
            phase += 2 * math.pi * own(draws.frequency_offset, 0.0)
            if channel.linewidth:
                step_std = math.sqrt(2 * math.pi * channel.linewidth * seconds)
                phase += step_std * normal("phase noise", slot)
            if (off := self.is_off(address, index, slot)) or silent or not weight:
                yield from self._stay(address, index, 0.0 if off else hardware.sleep_power, 1)
                continue
            reading = value
            if world.knowledge.network.sensor_noise == "slot":
                std = math.sqrt(self.noise[address])
                reading += std * normal("fresh sensor noise", slot)
            sent = max(-limit, min(limit, gain * weight * reading / believed))
            amplifier = min(levels) if levels else sent**2 / hardware.amplifier_efficiency
            self._wake(address, index)
            self._pay(address, index, (hardware.transmit_power + amplifier) * seconds)
            self.radiated[index] += sent**2 * seconds
            arriving = (sent * actual * cmath.exp(0 if locked else 1j * phase)).real
            self.media[index][slot + 1] += (1 - abs(delay)) * arriving
            self.media[index][slot + (2 if delay > 0 else 0)] += abs(delay) * arriving
            yield self.env.timeout(1)
