"""The compiled steps of the fast wavelet transform (Mallat, 1989), which `wavelets` plans.

A step is a record of type `STEP`. It takes the array at offset `whole` of a flat workspace, of
shape (outer, length, inner), and splits it along its middle axis into a low-pass array at offset
`low` and a high-pass array at offset `high`. Synthesis runs the same steps backward. All numbers
are unsigned, which spares Numba the test for negative indices.
"""

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.compiled.jit import REORDER, kernel

# `lows` is the low-pass array's length along that axis. `weights` is the step's first row in the
# Haar transform's table of reflections.
STEP = np.dtype(
    [
        (name, "u8")
        for name in ("whole", "low", "high", "outer", "length", "inner", "lows", "weights")
    ]
)
_ZERO, _ONE, _TWO = np.uint64(0), np.uint64(1), np.uint64(2)


@kernel(fastmath=REORDER)
def haar_steps(steps: Array, reflections: Array, work: Array, inverse: bool) -> None:
    """Turn each pair of neighbors into a weighted sum and a difference, or the reverse.

    `reflections` has a row (cosine, sine) for each low-pass entry. A sine of zero marks an entry
    that has no partner, and is copied.
    """
    for number in range(len(steps)):
        step = steps[len(steps) - 1 - number if inverse else number]
        whole, low, high, inner, first = step.whole, step.low, step.high, step.inner, step.weights
        last = first + step.lows
        for _ in range(step.outer):
            for row in range(first, last):
                cosine, sine = reflections[row, 0], reflections[row, 1]
                a, b, c, d = whole, whole + inner, low, high
                if inverse:
                    a, b, c, d = c, d, a, b
                low += inner
                if sine == 0:
                    whole += inner
                    for i in range(inner):
                        work[c + i] = work[a + i]
                    continue
                whole += _TWO * inner
                high += inner
                if inner == _ONE:  # a loop over one entry would cost more than its body
                    x, y = work[a], work[b]
                    work[c], work[d] = cosine * x + sine * y, sine * x - cosine * y
                    continue
                for i in range(inner):
                    x, y = work[a + i], work[b + i]
                    work[c + i], work[d + i] = cosine * x + sine * y, sine * x - cosine * y


@kernel(fastmath=REORDER)
def filter_steps(steps: Array, taps: Array, work: Array, inverse: bool) -> None:
    """Convolve periodically with the (low, high) filters in `taps`, as PyWavelets does.

    That is orthonormal only on an even length. So an odd length first splits off its last entry,
    which becomes the last high-pass coefficient.
    """
    for number in range(len(steps)):
        step = steps[len(steps) - 1 - number if inverse else number]
        length, lows, inner = step.length, step.lows, step.inner
        period = _TWO * lows * inner
        lead = np.uint64(len(taps) // 2) * inner % period
        for line in range(step.outer):
            whole = step.whole + line * length * inner
            low, high = step.low + line * lows * inner, step.high + line * (length - lows) * inner
            if inverse:
                for i in range(period):
                    work[whole + i] = 0
            elif length & _ONE:
                _split_odd_entry(
                    work, whole, _TWO * lows, inner, whole + period, high + lows * inner
                )
            for pair in range(lows):
                at = lead + _TWO * pair * inner
                at = at - period if at >= period else at
                c, d = low + pair * inner, high + pair * inner
                if not inverse and inner == _ONE:  # keeps the two sums in registers
                    x = y = work.dtype.type(0)
                    for tap in range(len(taps)):
                        x += taps[tap, 0] * work[whole + at]
                        y += taps[tap, 1] * work[whole + at]
                        at = (period if at == _ZERO else at) - _ONE
                    work[c], work[d] = x, y
                    continue
                if not inverse:
                    for i in range(inner):
                        work[c + i] = work[d + i] = 0
                for tap in range(len(taps)):
                    low_tap, high_tap, a = taps[tap, 0], taps[tap, 1], whole + at
                    at = (period if at == _ZERO else at) - inner
                    if inverse:
                        for i in range(inner):
                            work[a + i] += low_tap * work[c + i] + high_tap * work[d + i]
                    else:
                        for i in range(inner):
                            work[c + i] += low_tap * work[a + i]
                            work[d + i] += high_tap * work[a + i]
            if inverse and length & _ONE:
                _split_odd_entry(
                    work, whole, _TWO * lows, inner, high + lows * inner, whole + period
                )


@kernel
def _split_odd_entry(
    work: Array, start: int, count: int, inner: int, source: int, target: int
) -> None:
    """Exchange one extra entry for its scaled difference from the mean of `count` others.

    This is a Haar step between the extra entry and that mean, so it is orthonormal and its own
    inverse. A constant stays constant on the `count` entries, and leaves zero at `target`.
    """
    root = np.sqrt(count)
    cosine, sine = root / np.sqrt(count + 1.0), 1 / np.sqrt(count + 1.0)
    for i in range(inner):
        level, extra = 0.0, work[source + i]
        for entry in range(count):
            level += work[start + entry * inner + i] / root
        work[target + i] = sine * level - cosine * extra
        shift = (cosine * level + sine * extra - level) / root
        for entry in range(count):
            work[start + entry * inner + i] += shift
