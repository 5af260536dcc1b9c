"""One random stream for each source of chance."""

import zlib
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Streams:
    """A stream depends on (seed, source, trial, round) alone: never on the scheme, the sweep
    point, the worker, or what other streams have drawn."""

    seed: int
    trial: int = 0

    def generator(self, source: str, round_index: int = 0) -> np.random.Generator:
        return np.random.default_rng(self._sequence(source, round_index))

    def word(self, source: str, round_index: int = 0) -> int:
        """A 64-bit seed."""
        return int(self._sequence(source, round_index).generate_state(1, np.uint64)[0])

    def _sequence(self, source: str, round_index: int) -> np.random.SeedSequence:
        key = (zlib.crc32(source.encode()), self.trial, round_index)
        return np.random.SeedSequence(self.seed, spawn_key=key)
