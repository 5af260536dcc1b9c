"""Bursts in which something changes from slot to slot, and the choice among the kinds of burst."""

import math
from collections.abc import Iterator

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.operators.projection import Projection, blocks
from ensemble_sim.ensemble.analog.burst import Burst, timing_taps
from ensemble_sim.ensemble.analog.link import Link
from ensemble_sim.ensemble.analog.slot_sums import TURN, sum_slots

# Weights are made for a block of slots at a time. Larger blocks take fewer calls and more memory.
_BLOCK_BYTES = 2**26
_BLOCK_SLOTS = 64


def make_burst(
    weights: Projection, link: Link, amplitudes: Array, noise_std: Array | float = 0.0
) -> Burst:
    """Choose the fastest kind of burst that adds up these signals exactly."""
    if not link.ready.all():
        amplitudes = np.where(link.ready, amplitudes, 0.0)  # the others may hold NaN
    slotwise = Slotwise if weights.sampled_nodes is None else LoneSenders
    if link.drift.moves or np.any(noise_std):
        return slotwise(weights, link, amplitudes, noise_std)
    if link.limits is not None:
        peaks = weights.column_peak()
        with np.errstate(divide="ignore"):
            most = link.limits / np.sqrt(peaks)
        # Where all of a node's weights have one magnitude, it clips in all slots or in none.
        uneven = weights.column_energy() < peaks * weights.active_slots() * (1 - 1e-13)
        if (uneven & (np.abs(amplitudes) > most)).any():
            return (ClippedBurst if link.is_complex else slotwise)(weights, link, amplitudes, 0.0)
        amplitudes = np.clip(amplitudes, -most, most)
    return Burst(weights, link, amplitudes, 0.0)


class Slotwise(Burst):
    """Follows every node through every slot, a block of weights at a time, in compiled code.

    With drift, the taps hold only the magnitude of a node's carrier, and its angle is followed from
    slot to slot.
    """

    has_even_cost = False

    def __init__(
        self, weights: Projection, link: Link, amplitudes: Array, noise_std: Array | float
    ) -> None:
        super().__init__(weights, link, amplitudes, noise_std)
        self._carrier = link.carrier if link.drift.moves else None
        if self._carrier is not None:
            self.taps = timing_taps(np.abs(self._carrier), link.delay)
        nodes, self._most_noise = weights.nodes, float(np.max(self.noise_std))
        self._peaks = np.zeros(nodes)
        self._keys = link.seed("fresh sensor noise"), link.seed("phase noise")
        offsets = link.draws.frequency_offset
        self._steps = np.zeros(nodes, np.uint32) if offsets is None else _fixed_point(offsets)
        self._precision = np.float32 if link.drift.moves or self._most_noise else np.float64
        self._tap_matrix = np.array(
            [np.ones(nodes) if tap is None else tap for tap in self.taps], self._precision
        )
        self.resync()

    def resync(self) -> None:
        self._phases = np.zeros_like(self._steps) if self.link.drift.moves else _NO_PHASES
        if self._carrier is not None:
            self._phases = _fixed_point(np.angle(self._carrier) / (2 * math.pi))

    def radiated(self, start: int, stop: int, sending: Array) -> Array:
        if self.link.limits is None and not self._most_noise:
            return super().radiated(start, stop, sending)
        return self._play(start, stop, sending, self._tap_matrix[:0], _NO_PHASES)[1]

    def sums(self, start: int, stop: int, sending: Array) -> tuple[list[Array], Array]:
        return self._play(start, stop, sending, self._tap_matrix * sending, self._phases)

    def largest_squares(self) -> Array:
        return self._peaks.copy() if self._peaks.any() else super().largest_squares()

    def _play(
        self, start: int, stop: int, sending: Array, taps: Array, phases: Array
    ) -> tuple[list[Array], Array]:
        weights, nodes = self.weights, self.weights.nodes
        scale = weights.chip_size
        # The kernel works near unit size, where float32 neither overflows nor underflows.
        unit = max(float(np.abs(self.amplitudes).max()), self._most_noise) * (scale or 1.0) or 1.0
        weight_unit = (scale or 1.0) / unit
        values = (self.amplitudes * weight_unit).astype(self._precision)
        noise_stds = np.full(nodes, self.noise_std * weight_unit, self._precision)
        shaped = self.link.limits is not None or bool(self._most_noise)
        limits = np.full(nodes, np.inf) if self.link.limits is None else self.link.limits / unit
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
                np.float32(self.link.drift.step_std),
                self._keys[1],
                taps,
                sums[first - start : last - start],
            )
        if not shaped:
            return list(sums.T * unit), super().radiated(start, stop, sending)
        if len(taps):  # `radiated` passes no taps, since it only prices the slots
            np.maximum(self._peaks, peaks * unit**2, out=self._peaks)
        return list(sums.T * unit), self.boosted(energy * unit**2, sending)


_NO_PHASES = np.empty(0, np.uint32)


def _fixed_point(turns: Array) -> Array:
    return np.rint(turns % 1.0 * TURN).astype(np.int64).astype(np.uint32)


def _rows(weights: Projection, start: int, stop: int) -> Array:
    """The weights of a run of slots. Chips come as one-byte signs, without their magnitude."""
    if weights.chip_size:
        return weights.chips(start, stop)
    return np.require(weights.toarray(start, stop), requirements=["C", "W"])


class ClippedBurst(Burst):
    """Complex slots in which a node clips only where its weight is large. It keeps its phase."""

    def _sent(self, start: int, stop: int) -> Iterator[Array]:
        for _, block in blocks(self.weights, start, stop):
            sent = block * self.amplitudes
            yield sent / np.maximum(np.abs(sent) / self.link.limits, 1.0)

    def radiated(self, start: int, stop: int, sending: Array) -> Array:
        energies = (np.sum(np.abs(sent) ** 2, axis=0) for sent in self._sent(start, stop))
        return self.boosted(sum(energies, np.zeros(len(sending))), sending)

    def sums(self, start: int, stop: int, sending: Array) -> tuple[list[Array], Array]:
        taps = [(sending if tap is None else sending * tap).T for tap in self.taps]
        runs, energy = [], np.zeros(len(sending))
        for sent in self._sent(start, stop):
            runs.append([sent @ tap for tap in taps])
            energy += np.sum(np.abs(sent) ** 2, axis=0)
        sums = [np.concatenate(parts) for parts in zip(*runs, strict=True)]
        return sums, self.boosted(energy, sending)

    def largest_squares(self) -> Array:
        return np.minimum(super().largest_squares(), self.link.peak_power / self.link.boost)


class LoneSenders(Burst):
    """Point samples, where it is enough to follow the one sender of each slot."""

    def __init__(
        self, weights: Projection, link: Link, amplitudes: Array, noise_std: Array | float
    ) -> None:
        super().__init__(weights, link, amplitudes, noise_std)
        assert weights.sampled_nodes is not None
        self._who = who = weights.sampled_nodes
        sent, limits = amplitudes[who], link.limits
        if np.any(noise_std):
            noise_std = np.broadcast_to(noise_std, weights.nodes)[who]
            sent = sent + link.generator("fresh sensor noise").normal(0.0, noise_std, len(who))
        sent = sent * weights.sample_scales
        self._sent = sent if limits is None else np.clip(sent, -limits[who], limits[who])

    def radiated(self, start: int, stop: int, sending: Array) -> Array:
        energy = np.bincount(self._who[start:stop], self._sent[start:stop] ** 2, len(sending))
        return self.boosted(energy, sending)

    def sums(self, start: int, stop: int, sending: Array) -> tuple[list[Array], Array]:
        who = self._who[start:stop]
        arriving = self._sent[start:stop] * sending[who]
        sums = [arriving if tap is None else arriving * tap[who] for tap in self.taps]
        return sums, self.radiated(start, stop, sending)

    def largest_squares(self) -> Array:
        peaks = np.zeros(self.weights.nodes)
        np.maximum.at(peaks, self._who, self._sent**2)
        return peaks
