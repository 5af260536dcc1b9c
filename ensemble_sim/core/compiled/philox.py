"""The random generator from which each node derives its chips, given the seed and its address.

It is Philox4x64-10 (Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3",
2011), and equals `numpy.random.Philox` bit for bit. It is compiled here because making one NumPy
generator for each node would take far longer than drawing its chips.
"""

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.compiled.intrinsics import multiply_high
from ensemble_sim.core.compiled.jit import kernel

_MULTIPLIERS = np.uint64(0xD2E7470EE14C6C93), np.uint64(0xCA5A826395121157)
_KEY_STEPS = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xBB67AE8584CAA73B)


@kernel
def fill_streams(seed: np.uint64, first: int, last: int, words: Array) -> None:
    """Set words[:, a] to the start of the stream with key (seed, a), for a in first:last."""
    count = words.shape[0]
    for row in range(0, count, 4):
        for address in range(np.uint64(first), np.uint64(last)):
            key0, key1 = seed, np.uint64(address)
            a, b, c, d = np.uint64(row // 4 + 1), np.uint64(0), np.uint64(0), np.uint64(0)
            for _ in range(10):
                a, b, c, d = (
                    multiply_high(_MULTIPLIERS[1], c) ^ b ^ key0,
                    _MULTIPLIERS[1] * c,
                    multiply_high(_MULTIPLIERS[0], a) ^ d ^ key1,
                    _MULTIPLIERS[0] * a,
                )
                key0 += _KEY_STEPS[0]
                key1 += _KEY_STEPS[1]
            words[row, address] = a
            if row + 1 < count:
                words[row + 1, address] = b
            if row + 2 < count:
                words[row + 2, address] = c
            if row + 3 < count:
                words[row + 3, address] = d
