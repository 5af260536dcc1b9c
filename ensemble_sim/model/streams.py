"""One named random stream for each source of chance, such as "fading" or "failure".

Schemes that are compared thus meet the same draws (common random numbers), and a new source of
chance changes no other. The streams are spawned by NumPy's `SeedSequence`.
"""

import zlib
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Streams:
    """The random streams of one trial.

    A stream depends only on the seed, the source's name, the trial and the round. It never depends
    on the scheme, the sweep point, the worker, or what other streams have drawn.
    """

    seed: int
    trial: int = 0

    def generator(self, source: str, round_index: int = 0) -> np.random.Generator:
        """A new generator, at the start of this source's stream for this round."""
        return np.random.default_rng(self._sequence(source, round_index))

    def word(self, source: str, round_index: int = 0) -> int:
        """A 64-bit seed from this source, for a generator other than NumPy's."""
        return int(self._sequence(source, round_index).generate_state(1, np.uint64)[0])

    def _sequence(self, source: str, round_index: int) -> np.random.SeedSequence:
        key = (zlib.crc32(source.encode()), self.trial, round_index)
        return np.random.SeedSequence(self.seed, spawn_key=key)
