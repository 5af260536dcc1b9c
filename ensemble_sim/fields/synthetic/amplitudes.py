"""Families of a few peaks at random places: one-node spikes, and smooth hot spots."""

from pydantic import field_validator

from ensemble_sim.fields.placement import Site
from ensemble_sim.fields.side_information import declared
from ensemble_sim.fields.synthetic.family import RandomField
from ensemble_sim.model.scene import SideInformation
from ensemble_sim.model.training import Training

Amplitude = float | tuple[float, float]
_AMPLITUDE = "A peak's height, or the [low, high] that heights are drawn from."


class RandomAmplitudes(RandomField):
    """Every snapshot has new peaks."""

    count: int
    amplitude: Amplitude

    @field_validator("amplitude")
    @classmethod
    def _check_amplitude(cls, amplitude: Amplitude) -> Amplitude:
        if isinstance(amplitude, tuple) and amplitude[0] > amplitude[1]:
            raise ValueError("write [low, high], with low first")
        return amplitude

    @property
    def heights(self) -> tuple[float, float]:
        return self.amplitude if isinstance(self.amplitude, tuple) else (self.amplitude,) * 2

    @property
    def height_moments(self) -> tuple[float, float]:
        """The mean and the mean square of a height."""
        low, high = self.heights
        return (low + high) / 2, (low**2 + low * high + high**2) / 3

    def _declare(
        self, site: Site, mean: float, mean_square: float, overlap: int, training: Training | None
    ) -> SideInformation:
        low, high = self.heights
        return declared(
            self,
            site.nodes,
            offset=0.0,
            mean=mean,
            variance=max(mean_square - mean**2, 0.0),
            value_range=(overlap * min(low, 0.0), overlap * max(high, 0.0)),
            training=training,
        )
