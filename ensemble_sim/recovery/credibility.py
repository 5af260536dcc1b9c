"""Pulling an estimate toward the offset where noise alone could have produced it.

A decoder that learns its prior from the samples finds a pattern even in pure noise, and that
pattern is as large as the noise. The field's size is declared in advance, though, so one can ask
how clearly a real field of that shape would have shown. The answer is weighed against the number
of shapes that the decoder could pick from, as in the minimum description length principle
(Rissanen, 1978). Every self-tuning decoder ends with this step.
"""

import math
from dataclasses import replace

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.bases.named import make_basis
from ensemble_sim.core.layout import Layout
from ensemble_sim.model.observation import Estimate, Observation

# The SNR that a pattern needs for each nat of its description. A higher value guards better against
# fields that no decoder can find, such as faint spikes, and gives up more of a faint smooth field.
# At this value the first costs under 5% of the offset's error, and the second up to about 8%.
_SNR_PER_NAT = 15.0
# The coarsest few patterns are tried by every decoder, so none is described in less than ln(this).
# A round choice.
_ALWAYS_TRIED = 4


def credible(observation: Observation, estimate: Estimate) -> Estimate:
    """The estimate, with its departure from the offset scaled by how far it can be believed.

    It is left as it is where the field's size is not declared, or where the SNR is high.
    """
    if observation.mean_square is None:
        return estimate
    change = estimate.field - observation.offset
    belief = _belief(observation, change, float(observation.mean_square.sum()))
    if belief == 1:
        return estimate
    std = estimate.std
    if std is not None:
        std = np.sqrt(belief * std**2 + (1 - belief) * observation.mean_square)
    return replace(estimate, field=observation.offset + belief * change, std=std)


def shrunk_level(level: float, error: float) -> float:
    """A fitted level, less what its standard error could explain (the garrote of Breiman, 1995)."""
    return level - 2 * error * (error / level) if abs(level) > 2**0.5 * error else 0.0


def _belief(observation: Observation, change: Array, field_energy: float) -> float:
    projections = observation.projections
    variances = observation.noise.by_sample(projections)
    if not (energy := float(change @ change)) or not np.all(variances):
        return 1.0
    # The SNR of the whole round, if the field had the shape of this change and the declared size.
    fitted = projections.forward(change)
    declared_snr = float(np.sum(fitted**2 / variances)) * field_energy / energy
    # Far above what even the finest pattern needs, the belief is 1 to within rounding.
    if declared_snr > 20 * _SNR_PER_NAT * math.log(projections.nodes + _ALWAYS_TRIED):
        return 1.0
    needed = _SNR_PER_NAT * _description_length(change, observation.layout)
    # A fit too strong for any noise shows that the field has outgrown its declared size.
    explained = float(np.sum(fitted * (2 * observation.centered - fitted) / variances))
    return -math.expm1(-max(declared_snr, explained - 2 * needed) / needed)


def _description_length(change: Array, layout: Layout) -> float:
    """Nats to name a typical wavelet of the change, in a code that favors the coarse ones."""
    squares = make_basis("haar", layout).analyze(change) ** 2
    return float(np.average(np.log(np.arange(len(change)) + _ALWAYS_TRIED), weights=squares))
