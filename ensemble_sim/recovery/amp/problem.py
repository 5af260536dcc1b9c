"""An observation with its mean and scale taken out, so that float32 serves at any magnitude."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.linalg.blas import dnrm2

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.operators.projection import Dense
from ensemble_sim.model.noise import Noise
from ensemble_sim.model.observation import Observation
from ensemble_sim.recovery.amp.rows import Rows, as_rows
from ensemble_sim.recovery.credibility import shrunk_level
from ensemble_sim.recovery.slot_noise import audible, squared_lengths

_ROUNDING = 1e-13  # what is left of a constant field, as a share of the samples
# The mean is fitted as if at least this many slots of average strength heard it. That only guards
# rows that nearly sum to zero, since a single random slot passes it half of the time.
_FAINTEST_MEAN = 0.5


class Problem:
    """field = offset + mean + scale · unknown, where the unknown is of about unit variance.

    The scale that the samples show is right for rows that mix the nodes at random. Rows that match
    the field would overstate it, so for those the caller gives it.
    """

    def __init__(self, observation: Observation, scale: float | None = None) -> None:
        self.observation, self.layout = observation, observation.layout
        self.nodes, self._rows_mix = observation.layout.nodes, scale is None
        projections, noise = observation.projections, observation.noise.simplified()
        samples, slots = observation.centered, projections.slots

        # What a field of ones gives, and the energy that a white one of unit variance would.
        kept = audible(observation) if isinstance(noise.by_slot, np.ndarray) else slice(None)
        response = projections.forward(np.ones(self.nodes))
        energies = squared_lengths(projections)[kept]
        ones, heard, energy = response[kept], samples[kept], float(energies.sum())

        # Where the rows nearly sum to zero, least squares would mistake the rest for a large mean.
        strength = max(float(ones @ ones), _FAINTEST_MEAN * energy / max(len(ones), 1)) or 1.0
        self.mean = float(ones @ heard) / strength
        # BLAS's norm neither overflows nor underflows.
        rest = dnrm2(heard - self.mean * ones) if slots > 1 and energy else 0.0
        self.is_flat = rest == 0 or rest <= _ROUNDING * dnrm2(heard)
        self.scale = scale or (1.0 if self.is_flat else rest / energy**0.5)

        self.samples = (samples - self.mean * response) / self.scale
        by_node, by_slot = (
            np.minimum(variance / self.scale / self.scale, 1e20)
            for variance in (noise.by_node, noise.by_slot)
        )
        self.noise: Noise = replace(noise, by_node=by_node, by_slot=by_slot)

    @cached_property
    def rows(self) -> Rows:
        """The rows. If they mix the nodes, how well each node is heard is held apart as its gain.

        Message passing takes all nodes to be heard alike, and chips keep their fast products.
        """
        projections = self.observation.projections
        if not self._rows_mix:
            return as_rows(projections, self.samples, self.noise)
        weights, gains = projections.before_gains or (projections, None)
        if (matrix := projections.matrix) is not None and not projections.has_independent_entries:
            gains = np.linalg.norm(matrix, axis=0)
            weights = Dense(matrix / np.where(gains > 0, gains, 1))
        if gains is None:
            return as_rows(projections, self.samples, self.noise)
        usual = float(np.sqrt(np.mean(gains**2)))
        noise = replace(self.noise, by_slot=self.noise.by_slot / usual**2)
        gains = np.maximum(gains / usual, 1e-4).astype(np.float32)
        return replace(as_rows(weights, self.samples / usual, noise), gains=gains)

    def unknown(self, field: Array) -> Array:
        """A field in the unknown's units, as float32."""
        return ((field - self.observation.offset - self.mean) / self.scale).astype(np.float32)

    @cached_property
    def uneven_offset(self) -> Array | None:
        """What differs from node to node in the offset, in the unknown's units."""
        offset = self.observation.offset
        if offset.min() == offset.max():
            return None
        return ((offset - offset.mean()) / self.scale).astype(np.float32)

    def field(self, unknown: Array | None = None, variance: float = 0.0) -> Array:
        """In the field's units, if the samples show the unknown through noise of `variance`."""
        values = np.zeros(self.nodes) if unknown is None else unknown.astype(np.float64)
        values *= self.scale
        values += self.mean
        level = values.mean()
        values += shrunk_level(level, self.scale * (variance / self.nodes) ** 0.5) - level
        values += self.observation.offset
        return values
