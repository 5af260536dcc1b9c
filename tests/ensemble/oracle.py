"""The ensemble written the obvious way: a SimPy process for each node, a timeout for each slot.

It shares the engine's settings, a round's random draws and the choice of a beam, and none of its
other logic.
"""

import cmath
import math
from dataclasses import dataclass, replace

import numpy as np
import simpy

from ensemble_sim.radio.beam import best_beam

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
    return (
        matrix is not None
        and np.isrealobj(matrix)
        and (np.count_nonzero(matrix, axis=1) == 1).all()
    )


def _own(world, name, usual):
    """Each node's own value, where it has one."""
    given = getattr(world.knowledge.deployment, name)
    given = [math.nan] * world.knowledge.nodes if given is None else given
    return np.array([usual if math.isnan(value) else value for value in given])


def _sensor_noise(world):
    return _own(world, "noise_variance", world.knowledge.network.sensor_noise_variance)


def _pilot_budget(knowledge, matrix, takes_turns, cell_of):
    """Who needs a pilot, their share of the energy, their γ, and the rounds that each serves."""
    channel, rounds = knowledge.channel, knowledge.channel.coherence_rounds
    sharing = np.ones(knowledge.nodes, bool)
    if matrix is not None:
        sharing = matrix[np.count_nonzero(matrix, axis=1) > 1].any(axis=0)
    if channel.sync == "ideal" or not sharing.any():
        return np.zeros(knowledge.nodes, bool), 0.0, math.inf, rounds
    if takes_turns:
        rounds = max(rounds * matrix.any(axis=0).mean(), 1)
    shares = 1 / np.bincount(cell_of)[cell_of]
    share = knowledge.pilot_budget(sharing, knowledge.slots, rounds, shares).share
    radiated = share * knowledge.total_power * knowledge.slots * rounds
    snr = radiated / np.sum(sharing * shares * knowledge.expected_boost) / channel.noise_power
    return sharing, share, snr, rounds


def _begin_round(world, index, truth, expected_boost, matrix, takes_turns=False, pilot_share=0.0):
    """The transmit gain and the readings."""
    known, noise = world.knowledge.side_information, _sensor_noise(world)
    squares = 1 / world.knowledge.nodes if matrix is None else np.mean(abs(matrix) ** 2, axis=0)
    squares = np.mean(squares) if takes_turns else squares
    sizes = known.mean_square + noise
    if world.knowledge.power.gain == "measured":
        sizes = np.nan_to_num((truth - known.offset) ** 2 + noise)
    demands = squares * sizes * expected_boost
    limits = zip(_own(world, "power", math.inf), demands, strict=True)
    allowed = [limit / demand for limit, demand in limits if demand]
    gain = math.sqrt(min(world.knowledge.total_power / np.sum(demands), *allowed))
    gain *= math.sqrt(1 - pilot_share)
    if world.knowledge.network.sensor_noise == "round":
        errors = world.streams.generator("sensor noise", index).standard_normal(
            world.knowledge.nodes
        )
        truth = truth + np.sqrt(noise) * errors
    return gain, (truth - known.offset).tolist()


def _with_noise(world, index, medium):
    medium, generator = np.array(medium), world.streams.generator("channel noise", index)
    if np.iscomplexobj(medium):
        noise = generator.standard_normal((*medium.shape, 2)) @ [1, 1j]
    else:
        noise = generator.standard_normal(len(medium))
    return medium + math.sqrt(world.knowledge.channel.noise_power) * noise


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
    """Any impairments but the ADC, and pilot_slots, which `staged_oracle.py` has. A `plan` stands
    in for Rademacher chips, and `is_off(address, round, slot)` switches nodes off in bursts."""

    def __init__(self, world, rounds, plan=None, is_off=lambda *_: False):
        self.world, self.is_off, self.every = world, is_off, world.knowledge.every
        self.plan, self.matrix = plan, plan and self._matrix
        knowledge, channel, matrix = world.knowledge, world.knowledge.channel, self.matrix
        self.lone = _lone_senders(matrix and matrix(0, 0))
        self.unaligned = channel.sync == "none" and not self.lone
        self.cell_of = np.arange(knowledge.nodes)
        if plan:
            knowledge = knowledge.about(plan.weights(0, 0))
            if self.unaligned and (cells := plan.weights(0, 0).shared_by_cells):
                self.cell_of = cells.partition.cell_of
        self.one_seed = plan and plan.follows_seed == "first"
        self.env = simpy.Environment()
        self.truth = next(world.snapshots())
        antennas = [channel.antennas] * (self.unaligned and channel.antennas > 1)
        kind = complex if self.unaligned or channel.quadrature else float
        self.media = np.zeros((rounds, knowledge.slots + 2, *antennas), kind)
        self.energy = np.zeros((rounds, world.knowledge.nodes))
        self.deaths = {}
        self.noise = _sensor_noise(world)
        self.batteries = _own(world, "battery", world.knowledge.hardware.battery)
        self.radiated = np.zeros(rounds)  # J
        self.last_used = {}  # address -> the end of the last slot in which it listened or sent
        self.draws = [world.impairments(index) for index in range(rounds)]
        self.channels = [self._channels(draws) for draws in self.draws]
        self.seeds = [world.streams.word("beacon", index) for index in range(rounds)]
        if self.one_seed:
            self.seeds = self.seeds[:1] * rounds
        self.pilots, self.begun, boost = [], [], knowledge.expected_boost
        turns = plan and plan.mean_column_energy is not None
        for index, seed in enumerate(self.seeds):
            weights = matrix and matrix(seed, index)
            self.pilots.append(pilots := _pilot_budget(knowledge, weights, turns, self.cell_of))
            begun = _begin_round(world, index, self.truth, boost, weights, turns, pilots[1])
            self.begun.append(begun)
        self.turns = {}  # (round, what for) -> the slots that each node asked for
        self.owed = 0.0
        lives = world.streams.generator("failure").standard_exponential(world.knowledge.nodes)
        self.lives = lives / (world.knowledge.channel.failure_rate or 1e-300)  # s

    def _matrix(self, seed, index):
        rows = self.plan.weights(seed, index // self.every).toarray()
        return rows[::2] + 1j * rows[1::2] if self.world.knowledge.channel.quadrature else rows

    def _channels(self, draws):
        """For each node: the power gain that it inverts, the gain left, and whether it sends."""
        channel, estimates = self.world.knowledge.channel, draws.estimated_fades
        if self.unaligned:
            return [(1.0, fades, True) for fades in draws.true_fades.T]
        truths = np.atleast_2d(replace(draws, is_free_running=False).true_fades)
        beam, found = best_beam(estimates, self.world.uplink_loss), []
        for estimate, true in zip(estimates.T, truths.T, strict=True):
            combiner = estimate / np.linalg.norm(estimate) if self.lone else beam
            believed = np.vdot(combiner, estimate)
            power = abs(believed) ** 2
            sends = not channel.fades or power > channel.fading_cutoff
            found.append((power, np.vdot(combiner, true) / believed, sends))
        return found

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

    def _turn(self, address, index, purpose, slots, joules, radiated=0.0):
        """Pay 1/R of a turn, and sleep until 1/R of all the nodes' turns has passed.

        If a battery empties in this sleep, the engine may charge it part of a slot more.
        """
        knowledge = self.world.knowledge
        rounds, seconds = self.pilots[index][3], knowledge.channel.slot_duration
        self._pay(address, index, joules / rounds, slots=int(slots > 0))
        self.radiated[index] += radiated * seconds / rounds
        asked = self.turns.setdefault((index, purpose), {})
        asked[self.cell_of[address]] = slots / rounds
        yield self.env.timeout(0)  # until every node has asked
        if (index, purpose, "passing") not in self.turns:
            self.owed += sum(asked.values())
            self.turns[index, purpose, "passing"] = math.ceil(self.owed - 1e-9)
            self.owed -= self.turns[index, purpose, "passing"]
        for slot in range(self.turns[index, purpose, "passing"]):
            asleep = min(max(slot + 1 - slots / rounds, 0), 1)
            self._pay(address, index, asleep * knowledge.hardware.sleep_power * seconds)
            yield self.env.timeout(1)

    def _align(self, address, index):
        knowledge, (sharing, _, snr, _) = self.world.knowledge, self.pilots[index]
        channel, hardware = knowledge.channel, knowledge.hardware
        losses = np.broadcast_to(self.world.uplink_loss, knowledge.nodes)
        mates = np.flatnonzero(self.cell_of == self.cell_of[address])
        arriving, slots = snr * channel.noise_power / len(mates), 1
        needs = {node: arriving * losses[node] / self.channels[index][node][0] for node in mates}
        sends, radiated = (
            bool(sharing[address] and self.channels[index][address][2]),
            needs[address],
        )
        while max(needs.values()) / slots > min(
            channel.peak_power or math.inf, hardware.max_output
        ):
            slots += 1
        watts = hardware.transmit_power + radiated / slots / hardware.amplifier_efficiency
        joules = hardware.receive_power * hardware.wake_time + watts * slots * channel.slot_duration
        turn = sends * slots, sends * joules, sends * radiated
        yield from self._turn(address, index, "pilot", *turn)
        if not self.unaligned:
            slots = sends * math.ceil(8 / hardware.bits_per_slot)
            joules = slots * channel.slot_duration * hardware.receive_power
            yield from self._turn(address, index, "correction", slots, joules)

    def _pilot_angle(self, address, index):
        (sharing, _, snr, _), nodes = self.pilots[index], self.world.knowledge.nodes
        if self.unaligned or not sharing[address]:
            return 0.0
        block = index // self.world.knowledge.channel.coherence_rounds
        key = self.world.streams.word("sync pilot noise", block)
        noise = (slot_normal(key, address + part * nodes, 2 * nodes, 0) for part in (0, 1))
        return cmath.phase(math.sqrt(snr) + complex(*noise))

    def _node(self, address):
        world, hardware = self.world, self.world.knowledge.hardware
        seed = world.streams.word("earlier beacon")
        period = round(
            (world.knowledge.radio.round_period or 0) / world.knowledge.channel.slot_duration
        )
        try:
            for index, draws in enumerate(self.draws):
                start = self.env.now
                if index % self.every:
                    yield from self._stay(address, index, hardware.sleep_power, period)
                    continue
                if self.pilots[index][0].any():
                    yield from self._align(address, index)
                knows, slots = self.one_seed and seed == self.seeds[0], world.knowledge.beacon_slots
                if knows and not self.matrix(seed, index)[:, address].any():
                    yield from self._stay(address, index, hardware.sleep_power, slots)
                else:
                    yield from self._listen(address, index, slots)
                missed = draws.missed_beacon[address]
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
            weights = self.matrix(seed, index)[:, address]
        else:
            weights = philox_weights(seed, address, world.knowledge.nodes, world.knowledge.slots)
        gain, value = self.begun[index][0], self.begun[index][1][address]
        (fade, left, sends), delay = self.channels[index][address], own(draws.delay, 0.0)
        silent = silent or math.isnan(value) or not sends
        believed = math.sqrt(fade / own(world.uplink_loss, 1.0))
        actual = believed * left
        limit = math.sqrt(min(channel.peak_power or math.inf, hardware.max_output))
        fresh = world.knowledge.network.sensor_noise == "slot"
        square = value**2 + fresh * self.noise[address]
        strongest = min(square * (gain * max(map(abs, weights)) / believed) ** 2, limit**2)
        levels = [draw for output, draw in hardware.output_levels if strongest <= output * 1.000001]
        interval = channel.resync_interval or world.knowledge.slots
        if self.lone:
            interval = world.knowledge.slots
        if not silent and any(weights):
            self._pay(address, index, hardware.sensing_energy, slots=0)

        for slot, weight in enumerate(weights):
            if slot % interval == 0:
                phase = own(draws.phase_error.angles, 0.0) + self._pilot_angle(address, index)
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
            sent = gain * weight * reading / believed
            sent /= max(abs(sent) / limit, 1)
            amplifier = min(levels) if levels else abs(sent) ** 2 / hardware.amplifier_efficiency
            self._wake(address, index)
            self._pay(address, index, (hardware.transmit_power + amplifier) * seconds)
            self.radiated[index] += abs(sent) ** 2 * seconds
            arriving = sent * actual * cmath.exp(0 if self.lone else 1j * phase)
            arriving = arriving if np.iscomplexobj(self.media) else arriving.real
            self.media[index][slot + 1] += (1 - abs(delay)) * arriving
            self.media[index][slot + (2 if delay > 0 else 0)] += abs(delay) * arriving
            yield self.env.timeout(1)
