"""Bursts in which something changes from slot to slot, and the choice among the kinds of burst."""

import math

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.operators.projection import Projection
from ensemble_sim.ensemble.analog.burst import Burst, ChipBurst, Senders, timing_taps
from ensemble_sim.ensemble.analog.slot_sums import TURN, sum_slots
from ensemble_sim.radio.impairments import Impairments

# Weights are made for a block of slots at a time. Larger blocks take fewer calls and more memory.
_BLOCK_BYTES = 2**26
_BLOCK_SLOTS = 64


def make_burst(
    weights: Projection, senders: Senders, draws: Impairments, pilot: bool = False
) -> Burst:
    """Choose the fastest kind of burst that adds up these signals exactly.

    Pilots are too brief to drift. They are also constant, so a timing error does not change them.
    """
    amplitudes = senders.gain * senders.values
    if not senders.ready.all():
        amplitudes[~senders.ready] = 0.0
    peak = draws.channel.peak_power
    limits = None if peak is None else np.sqrt(np.full(weights.nodes, peak) / senders.boost)
    slotwise = Slotwise if weights.sampled_nodes is None else LoneSenders
    if not pilot and (draws.channel.drifts or np.any(senders.fresh_noise_std)):
        return slotwise(weights, senders, amplitudes, limits, draws)
    if limits is not None:
        peaks = weights.column_peak()
        with np.errstate(divide="ignore"):
            most = limits / np.sqrt(peaks)
        # Where all of a node's weights have one magnitude, it clips in all slots or in none.
        uneven = weights.column_energy() < peaks * weights.active_slots() * (1 - 1e-13)
        if (uneven & (np.abs(amplitudes) > most)).any():
            return slotwise(weights, senders, amplitudes, limits, draws)
        amplitudes = np.clip(amplitudes, -most, most)
    taps = timing_taps(draws.steady_gain, None if pilot else draws.delay)
    steady = ChipBurst if weights.chip_size else Burst
    return steady(weights, senders, amplitudes, taps)


class Slotwise(Burst):
    """Follows every node through every slot, a block of weights at a time, in compiled code.

    `limits` is the amplitude at which each node clips. With drift, the taps hold only the magnitude
    of a node's carrier, and its angle is followed from slot to slot.
    """

    def __init__(
        self,
        weights: Projection,
        senders: Senders,
        amplitudes: Array,
        limits: Array | None,
        draws: Impairments,
    ) -> None:
        gains, self.angles = draws.steady_gain, np.zeros(weights.nodes)  # in turns
        if draws.channel.drifts and (carrier := draws.carrier()) is not None:
            gains, self.angles = np.abs(carrier), np.angle(carrier) / (2 * math.pi)
        super().__init__(weights, senders, amplitudes, timing_taps(gains, draws.delay))
        self.limits = limits
        self.draws = draws
        self._noise_stds = np.broadcast_to(senders.gain * senders.fresh_noise_std, weights.nodes)
        self.noise_std = senders.gain * float(np.max(senders.fresh_noise_std))  # the largest
        nodes = weights.nodes
        self._peaks = np.zeros(nodes)
        self._keys = [
            np.uint64(draws.streams.word(draws.source_in_stage(source), draws.round_index))
            for source in ("fresh sensor noise", "phase noise")
        ]
        offsets = draws.frequency_offset
        self._steps = np.zeros(nodes, np.uint32) if offsets is None else _fixed_point(offsets)
        random = draws.channel.drifts or self.noise_std
        self._precision = np.float32 if random else np.float64
        self._tap_matrix = np.array(
            [np.ones(nodes) if tap is None else tap for tap in self.taps], self._precision
        )
        self.resync()

    def resync(self) -> None:
        self._phases = _fixed_point(self.angles) if self.draws.channel.drifts else _NO_PHASES

    def radiated(self, start: int, stop: int, sending: Array) -> Array:
        if self.limits is None and not self.noise_std:
            return super().radiated(start, stop, sending)
        return self._play(start, stop, sending, self._tap_matrix[:0], _NO_PHASES)[1]

    def _sums(self, start: int, stop: int, sending: Array) -> tuple[list[Array], Array]:
        return self._play(start, stop, sending, self._tap_matrix * sending, self._phases)

    def _largest_squares(self) -> Array:
        return self._peaks.copy() if self._peaks.any() else super()._largest_squares()

    def _play(
        self, start: int, stop: int, sending: Array, taps: Array, phases: Array
    ) -> tuple[list[Array], Array]:
        weights, nodes = self.weights, self.weights.nodes
        scale = weights.chip_size
        # The kernel works near unit size, where float32 neither overflows nor underflows.
        unit = max(float(np.abs(self.amplitudes).max()), self.noise_std) * (scale or 1.0) or 1.0
        weight_unit = (scale or 1.0) / unit
        values = (self.amplitudes * weight_unit).astype(self._precision)
        noise_stds = (self._noise_stds * weight_unit).astype(self._precision)
        shaped = self.limits is not None or bool(self.noise_std)
        limits = np.full(nodes, np.inf) if self.limits is None else self.limits / unit
        limits = np.minimum(limits, 1e30).astype(self._precision)
        energy, peaks = np.zeros((2, nodes if shaped else 0))
        sums = np.empty((stop - start, len(taps)))
        block = max(1, min(_BLOCK_SLOTS, _BLOCK_BYTES // (nodes * (1 if scale else 8))))
        for first in range(start - start % block, stop, block):
            first, last = max(first, start), min(first + block, stop)
            sum_slots(
                _rows(weights, first, last),
                first,
                values,
                noise_stds,
                self._keys[0],
                limits,
                energy,
                peaks,
                phases,
                self._steps,
                np.float32(self.draws.phase_step_std),
                self._keys[1],
                taps,
                sums[first - start : last - start],
            )
        if not shaped:
            return list(sums.T * unit), super().radiated(start, stop, sending)
        if len(taps):  # `radiated` passes no taps, since it only prices the slots
            np.maximum(self._peaks, peaks * unit**2, out=self._peaks)
        return list(sums.T * unit), self._at_antenna(energy * unit**2, sending)


_NO_PHASES = np.empty(0, np.uint32)


def _fixed_point(turns: Array) -> Array:
    return np.rint(turns % 1.0 * TURN).astype(np.int64).astype(np.uint32)


def _rows(weights: Projection, start: int, stop: int) -> Array:
    """The weights of a run of slots. Chips come as one-byte signs, without their magnitude."""
    if weights.chip_size:
        return weights.chips(start, stop)
    return np.require(weights.toarray(start, stop), requirements=["C", "W"])


class LoneSenders(Burst):
    """Point samples, where it is enough to follow the one sender of each slot."""

    def __init__(
        self,
        weights: Projection,
        senders: Senders,
        amplitudes: Array,
        limits: Array | None,
        draws: Impairments,
    ) -> None:
        super().__init__(weights, senders, amplitudes, timing_taps(draws.steady_gain, draws.delay))
        assert weights.sampled_nodes is not None
        self._who = who = weights.sampled_nodes
        sent = amplitudes[who]
        if np.any(senders.fresh_noise_std):
            noise_std = np.broadcast_to(senders.gain * senders.fresh_noise_std, weights.nodes)[who]
            generator = draws.streams.generator(
                draws.source_in_stage("fresh sensor noise"), draws.round_index
            )
            sent = sent + generator.normal(0.0, noise_std, len(who))
        sent = sent * weights.sample_scales
        self._sent = sent if limits is None else np.clip(sent, -limits[who], limits[who])

    def radiated(self, start: int, stop: int, sending: Array) -> Array:
        energy = np.bincount(self._who[start:stop], self._sent[start:stop] ** 2, len(sending))
        return self._at_antenna(energy, sending)

    def _sums(self, start: int, stop: int, sending: Array) -> tuple[list[Array], Array]:
        who = self._who[start:stop]
        arriving = self._sent[start:stop] * sending[who]
        sums = [arriving if tap is None else arriving * tap[who] for tap in self.taps]
        return sums, self.radiated(start, stop, sending)

    def _largest_squares(self) -> Array:
        peaks = np.zeros(self.weights.nodes)
        np.maximum.at(peaks, self._who, self._sent**2)
        return peaks
