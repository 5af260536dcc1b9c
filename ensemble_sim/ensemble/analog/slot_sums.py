"""The sum at the receiver, for signals whose sensor noise or phase changes in every slot.

Such a round takes nodes × slots random draws, so they are made inside the loop and never stored.
The generator is counter-based (Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as
1, 2, 3", 2011): a draw depends only on the key, the node and the slot, however the burst is cut
into runs. Normals come from the transform of Box and Muller (1958).

The generator, the logarithm and the cosine are written in plain 32-bit arithmetic, so that every
loop vectorizes. A phase is a uint32 fraction of a turn, which wraps around exactly.
"""

from typing import Any

import numpy as np
from numpy import float32, int32, uint32, uint64

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.compiled.jit import REORDER, kernel

# One whole turn, 2π, in the units of a phase.
TURN = 2.0**32

# A NumPy scalar. Its width matters, so the code casts after every operation that Numba would widen.
Scalar = Any

_LOG_2 = 0.6931471805599453
_ROTATIONS = (13, 15, 26, 6, 17, 29, 16, 24)


@kernel
def _mix(left: Scalar, right: Scalar, rotation: int) -> tuple[Scalar, Scalar]:
    left = uint32(left + right)
    return left, uint32(uint32(right << rotation | right >> 32 - rotation) ^ left)


@kernel(forceinline=True)
def threefry(left: Scalar, right: Scalar, key: Scalar) -> tuple[Scalar, Scalar]:
    """Threefry-2x32 with 13 rounds (Salmon et al., 2011): two random words from two counters."""
    low, high = uint32(key), uint32(key >> uint64(32))
    parity = uint32(low ^ high ^ uint32(0x1BD11BDA))
    left, right = uint32(left + low), uint32(right + high)
    for index in range(4):
        left, right = _mix(left, right, _ROTATIONS[index])
    left, right = uint32(left + high), uint32(right + parity + uint32(1))
    for index in range(4, 8):
        left, right = _mix(left, right, _ROTATIONS[index])
    left, right = uint32(left + parity), uint32(right + low + uint32(2))
    for index in range(4):
        left, right = _mix(left, right, _ROTATIONS[index])
    left, right = uint32(left + low), uint32(right + high + uint32(3))
    return _mix(left, right, _ROTATIONS[4])


@kernel(fastmath={"contract"}, forceinline=True)
def _cos(phase: Scalar) -> Scalar:
    """cos(2π·phase/2³²), as the sine of the distance to a quarter turn. Good to 2e-7."""
    x = float32(0.25) - abs(float32(int32(phase))) * float32(1 / TURN)
    square = x * x
    series = float32(39.536706) * square - float32(76.549782)
    series = series * square + float32(81.601004)
    series = series * square - float32(41.341655)
    return x * (series * square + float32(6.2831852))


@kernel(fastmath={"contract"}, forceinline=True)
def _radius(word: Scalar) -> Scalar:
    """The Box-Muller radius √(−2 ln u), for the uniform u = (word // 2⁸ + 1) / 2²⁴.

    The logarithm of the mantissa m is the series of 2·artanh((m − 1)/(m + 1)).
    """
    bits = np.float32(int32(uint32(word >> uint32(8)) + uint32(1))).view(np.int32)
    exponent = int32(int32(bits - int32(0x3F3504F3)) >> int32(23))  # mantissa in [√½, √2)
    mantissa = np.int32(bits - int32(exponent << int32(23))).view(np.float32)
    ratio = (mantissa - float32(1)) / (mantissa + float32(1))
    square = ratio * ratio
    series = float32(2 / 9) * square + float32(2 / 7)
    series = series * square + float32(2 / 5)
    series = series * square + float32(2 / 3)
    log = ratio * (series * square + float32(2)) + float32(int32(exponent - 24)) * float32(_LOG_2)
    return np.sqrt(abs(float32(2) * log))


@kernel
def fill_normals(key: Scalar, slot: int, cosines: Array, sines: Array) -> None:
    """Box-Muller pairs of standard normals. Pair i comes from the counters (i, slot)."""
    for pair in range(len(cosines)):
        length, angle = threefry(uint32(pair), uint32(slot), key)
        radius = _radius(length)
        cosines[pair] = radius * _cos(angle)
        sines[pair] = radius * _cos(uint32(angle - uint32(2**30)))


@kernel(fastmath=REORDER)
def _dot(left: Array, right: Array, total: Scalar) -> Scalar:
    for index in range(len(left)):
        total += left[index] * right[index]
    return total


@kernel(fastmath=REORDER)
def _advance_and_sum(weight: Array, values: Array, phases: Array, steps: Array) -> Scalar:
    """Advance each phase by its step, and return Σ weight·value·cos(phase), in one pass."""
    total = values.dtype.type(0)
    for i in range(len(values)):
        phase = uint32(phases[i] + steps[i])
        phases[i] = phase
        total += values.dtype.type(weight[i]) * values[i] * _cos(phase)
    return total


@kernel(fastmath={"contract"})
def sum_slots(
    weights: Array,
    first_slot: int,
    values: Array,
    noise_std: Array,
    noise_key: Scalar,
    limits: Array,
    energy: Array,
    peaks: Array,
    phases: Array,
    steps: Array,
    step_std: Scalar,
    step_key: Scalar,
    taps: Array,
    sums: Array,
) -> None:
    """Add up the nodes' signals in each slot of a run.

        sums[j, t] = Σ_i taps[t, i]·cos(phase_ij)·s_ij,   s_ij = clip(w_ij·(values_i + noise_ij))

    Parameters
    ----------
    weights : (slots, nodes)
        The weights w of this run.
    first_slot
        The run's place in the burst, which selects its random draws.
    values : (nodes,)
        What each node would send at unit weight, without the noise.
    noise_std : (nodes,)
        The standard deviation of each node's sensor noise, in the units of `values`.
    noise_key
        The random key of that noise.
    limits : (nodes,)
        The amplitude at which each node clips.
    energy : (nodes,)
        Each s_ij² is added to it. If it is empty, there is neither noise nor clipping.
    peaks : (nodes,)
        Each entry is raised to that node's largest s_ij².
    phases, steps : (nodes,) of uint32
        Each node's phase, which is updated, and its advance in each slot from the frequency offset.
        If `phases` is empty, there is no drift.
    step_std, step_key
        The standard deviation of the phase noise's step in each slot, in turns, and its random key.
    taps : (taps, nodes)
        Each row is a set of gains, one for each node, under which the signals are summed.
    sums : (slots, taps)
        Gets the result.
    """
    count = len(values)
    half = (count + 1) // 2
    normals = np.zeros(2 * half, np.float32)
    signal = np.empty_like(values)
    noisy = len(energy) > 0 and noise_std.max() > 0
    # Drift alone needs just one pass over the nodes in each slot.
    drift_only = len(phases) > 0 and len(energy) == 0 and len(taps) == 1
    if drift_only:
        for i in range(count):
            signal[i] = values[i] * taps[0, i]
    for row in range(len(weights)):
        weight = weights[row]
        if len(phases) and step_std > 0:
            fill_normals(step_key, first_slot + row, normals[:half], normals[half:])
            for i in range(count):
                step = step_std * normals[i]
                # Convert half the step and double it, since half a turn would overflow int32.
                half_step = int32((step - np.rint(step)) * float32(TURN / 2))
                phases[i] += uint32(half_step) << uint32(1)
        if drift_only:
            sums[row, 0] = _advance_and_sum(weight, signal, phases, steps)
            continue
        if len(energy):
            if noisy:
                fill_normals(noise_key, first_slot + row, normals[:half], normals[half:])
            for i in range(count):
                sent = values.dtype.type(weight[i]) * (values[i] + noise_std[i] * normals[i])
                sent = min(max(sent, -limits[i]), limits[i])
                signal[i] = sent
                energy[i] += sent * sent
                peaks[i] = max(peaks[i], sent * sent)
        else:
            for i in range(count):
                signal[i] = values.dtype.type(weight[i]) * values[i]
        for i in range(len(phases)):
            phase = uint32(phases[i] + steps[i])
            phases[i] = phase
            signal[i] *= _cos(phase)
        for tap in range(len(taps)):
            sums[row, tap] = _dot(signal, taps[tap], values.dtype.type(0))
