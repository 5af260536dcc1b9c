"""Families of a few peaks at random places: one-node spikes, and smooth hot spots."""

from typing import Any, ClassVar

from pydantic import field_validator

from ensemble_sim.fields.synthetic.family import RandomField

Amplitude = float | tuple[float, float]
AMPLITUDE = "A peak's height, or the [low, high] that heights are drawn from."


class RandomAmplitudes(RandomField):
    """Peaks on a background of zero."""

    default_offset: ClassVar[float | None] = 0.0

    count: int
    amplitude: Amplitude

    @field_validator("amplitude", "onset", check_fields=False)
    @classmethod
    def _check_order(cls, ends: Any) -> Any:
        if isinstance(ends, tuple) and ends[0] > ends[1]:
            raise ValueError("write [low, high], with low first")
        return ends

    @property
    def heights(self) -> tuple[float, float]:
        return self.amplitude if isinstance(self.amplitude, tuple) else (self.amplitude,) * 2

    @property
    def height_moments(self) -> tuple[float, float]:
        """The mean and the mean square of a height."""
        low, high = self.heights
        return (low + high) / 2, (low**2 + low * high + high**2) / 3

    def _range(self, overlap: int) -> tuple[float, float]:
        """The lowest and the highest reading, where up to `overlap` peaks add up."""
        low, high = self.heights
        return overlap * min(low, 0.0), overlap * max(high, 0.0)
