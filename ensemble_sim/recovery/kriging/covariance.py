"""The stationary covariances that kriging chooses among, and the samples that they describe.

The Matérn and Gaussian kernels are those of Rasmussen and Williams, "Gaussian processes for machine
learning" (2006), chapter 4. `conditioning` gives their formulas.
"""

import math
from dataclasses import dataclass

import numpy as np

from ensemble_sim.core.arrays import Array

# From the roughest field to the smoothest.
FAMILIES = ("exponential", "matern32", "matern52", "multiquadric", "gaussian")
# Each family's coefficients c0 to c4 at unit variance, one row a family.
_COEFFICIENTS = np.eye(len(FAMILIES))
_COEFFICIENTS[1:3, :3] = [[1.0, 1.0, 0.0], [1.0, 1.0, 1 / 3]]
# This share of the variance is added to the diagonal, to keep every matrix positive definite in
# float64. More would act as noise, and blur exact samples.
_JITTER = 1e-11


@dataclass(frozen=True, eq=False)
class Samples:
    """Positions (dimensions × count), values of mean zero, and their known noise variances."""

    positions: Array
    values: Array
    noise: Array

    def take(self, chosen: Array) -> "Samples":
        return Samples(self.positions[:, chosen], self.values[chosen], self.noise[chosen])


@dataclass(frozen=True, eq=False)
class StationaryCovariance:
    """A kernel of the distance |metric @ offset|, plus white noise of variance `nugget`."""

    coefficients: Array  # as `conditioning.condition` takes them
    metric: Array
    nugget: float
    family: str = ""  # the nearest of FAMILIES

    @classmethod
    def of(cls, parameters: Array, spacing: float, dimensions: int) -> "StationaryCovariance":
        """Build from six parameters, chosen so that their estimates are nearly independent.

        0. The log of the semivariance at the distance `spacing`, which is that between samples.
        1. The log of the range, in spacings.
        2. The log of the nugget over that semivariance.
        3. The smoothness, as an index into FAMILIES. A fraction between 0 and 2 shares the
           semivariance between two Matérn kernels.
        4. The stretch along the axes, and
        5. the stretch along the diagonals (shear). These two count only in a plane.
        """
        log_semivariance, log_range, log_nugget, smoothness, stretch, shear = parameters.tolist()
        semivariance, x = math.exp(log_semivariance), math.exp(-log_range)
        shares = [max(0, 1 - abs(smoothness - family)) for family in range(len(FAMILIES))]
        return cls(
            semivariance * (shares / correlation_drops(x)).dot(_COEFFICIENTS),
            (_stretching(stretch, shear) if dimensions == 2 else np.eye(dimensions))
            * (x / spacing),
            semivariance * math.exp(log_nugget),
            FAMILIES[round(smoothness)],
        )

    @property
    def variance(self) -> float:
        return self.coefficients[0] + self.coefficients[3] + self.coefficients[4]

    @property
    def range(self) -> float:
        """The kernel's unit of distance, as a geometric mean over directions."""
        return float(np.linalg.det(self.metric) ** (-1 / len(self.metric)))

    def table(self, samples: Samples) -> Array:
        """The samples as `conditioning.condition` takes them."""
        table = np.empty((len(self.metric) + 2, len(samples.values)))
        table[:-2], table[-2] = self.metric.dot(samples.positions), samples.values
        table[-1] = samples.noise + (self.nugget + _JITTER * self.variance)
        return table


def correlation_drops(x: float) -> Array:
    """One minus each family's correlation at distance x."""
    decay, drop = math.exp(-x), -math.expm1(-x)
    materns = drop, drop - x * decay, drop - x * (1 + x / 3) * decay
    return np.array([*materns, 1 - (1 + x * x / 3) ** -0.5, -math.expm1(-x * x / 6)])


def _stretching(stretch: float, shear: float) -> Array:
    """The matrix exponential of [[stretch, shear], [shear, −stretch]], which preserves areas."""
    size = math.hypot(stretch, shear)
    even, odd = math.cosh(size), math.sinh(size) / size if size else 1.0
    return np.array([[even + odd * stretch, odd * shear], [odd * shear, even - odd * stretch]])
