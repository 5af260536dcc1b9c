"""An observation with its mean and scale taken out, so that float32 serves at any magnitude."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.linalg.blas import dnrm2

from ensemble_sim.core.arrays import Array
from ensemble_sim.model.noise import Noise
from ensemble_sim.model.observation import Observation
from ensemble_sim.recovery.amp.rows import Rows, as_rows, lacks_structure, unit_rows
from ensemble_sim.recovery.slot_noise import audible

_ROUNDING = 1e-13  # what is left of a constant field, as a share of the samples
# The mean is fitted as if at least this many slots of average strength heard it. A higher value
# magnifies less noise where the rows nearly sum to zero, and biases the mean toward the offset.
_FAINTEST_MEAN = 0.5
# Chips are factored up to the first number of slots or nodes, or up to the second if the matrix is
# nearly square, and never past the third of entries. Factoring is more exact, and slower.
_ALWAYS_FACTORED, _MOST_FACTORED, _MOST_FACTORED_ENTRIES = 64, 1536, 2**22


class Problem:
    """field = offset + mean + scale · unknown, where the unknown is of about unit variance.

    The scale that the samples show is right for rows that mix the nodes at random. Rows that match
    the field would overstate it, so for those the caller gives it.
    """

    def __init__(self, observation: Observation, scale: float | None = None) -> None:
        self.observation, self.layout = observation, observation.layout
        self.nodes = observation.layout.nodes
        projections, noise = observation.projections, observation.noise.simplified()
        samples, slots = observation.centered, projections.slots

        # What a field of ones gives, and the energy that a white one of unit variance would.
        response = projections.forward(np.ones(self.nodes))
        energy = np.mean(projections.row_variance(np.ones(self.nodes))) * slots
        ones, heard, weights, useful_slots = response, samples, np.ones(1), float(slots)
        if isinstance(noise.by_slot, np.ndarray):
            weights = _slot_weights(noise.by_slot, samples, audible(observation))
            ones, heard = response * weights, samples * weights
            energy = energy * np.mean(weights**2)
            useful_slots = float(np.sum(weights**2))

        # Where the rows nearly sum to zero, least squares would mistake the rest for a large mean.
        # The slots that drown in noise must not lower the strength of an average one.
        strength = max(float(ones @ ones), _FAINTEST_MEAN * energy / max(useful_slots, 1)) or 1.0
        self.mean = float(ones @ heard) / strength
        # BLAS's norm neither overflows nor underflows.
        rest = dnrm2(heard - self.mean * ones) if slots > 1 and energy else 0.0
        self.is_flat = rest == 0 or rest <= _ROUNDING * dnrm2(heard)
        self.scale = scale or (1.0 if self.is_flat else rest / float(energy) ** 0.5)

        self._samples = (samples - self.mean * response) / self.scale
        by_node, by_slot = (
            np.minimum(variance / self.scale / self.scale, 1e20)
            for variance in (noise.by_node, noise.by_slot)
        )
        self.noise: Noise = replace(noise, by_node=by_node, by_slot=by_slot)
        self._mean_variance = float(np.sum(noise.by_slot * (weights * ones / strength) ** 2))

    @cached_property
    def rows(self) -> Rows:
        projections = self.observation.projections
        slots, nodes = projections.shape
        if lacks_structure(projections) and min(slots, nodes) > _ALWAYS_FACTORED:
            return unit_rows(projections, self._samples, self.noise)
        # Independent signs need many of them to average out, and near a square matrix they
        # approach an exact answer only slowly. Sensor noise makes that last stretch pointless.
        nearly_square = 0.7 * nodes < slots < 3 * nodes and not np.any(self.noise.by_node)
        factor = min(slots, nodes) <= (_MOST_FACTORED if nearly_square else _ALWAYS_FACTORED)
        factor &= slots * nodes <= _MOST_FACTORED_ENTRIES
        return as_rows(projections, self._samples, self.noise, factor)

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

    def field(self, unknown: Array | None = None) -> Array:
        """In the field's units. A mean that drowns in channel noise gives way to the offset."""
        values = np.zeros(self.nodes) if unknown is None else unknown.astype(np.float64)
        values *= self.scale
        values += self.mean
        if self._mean_variance:
            mean = values.mean()
            values -= mean * 2 * self._mean_variance / max(mean**2, 2 * self._mean_variance)
        values += self.observation.offset
        return values


def _slot_weights(noise: Array, samples: Array, usable: Array) -> Array:
    """Turns down the slots whose noise is far above the samples of the quietest ones."""
    deviations = np.sqrt(noise)
    by_noise = np.argsort(noise, kind="stable")
    quiet = by_noise[usable[by_noise]][: max(len(noise) // 10, 5)]
    typical = np.median(deviations[quiet] + np.abs(samples[quiet]))
    return typical / np.maximum(deviations, typical) if typical else (noise == 0).astype(float)
