"""What the Wiener, mixture and Kalman decoders share."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.learning.priors.gaussian import gaussian_prior
from ensemble_sim.model.observation import Observation
from ensemble_sim.model.protocols import Briefing, Sampling
from ensemble_sim.model.training import Training
from ensemble_sim.recovery.base import DecoderSettings
from ensemble_sim.recovery.trained.measurement import Measurement, Whitened, condensed
from ensemble_sim.recovery.trained.silence import without_silent_nodes

# The log probability of samples, were they taken by a given measurement.
Evidence = Callable[[Measurement, Array], float]

MAX_ENTRIES = 2**28  # slots × nodes
_NOISE_LEVELS = np.geomspace(1e-4, 3.0, 10)  # of the signal's variance, where noise is unknown
# The log odds by which samples must favor an unknown noise over none. A round choice.
_LEAST_LOG_ODDS = 2.0


class TrainedDecoder(DecoderSettings):
    """A decoder that needs training snapshots."""

    def check(self, briefing: Briefing, sampling: Sampling) -> None:
        self.required(briefing.known.training, briefing.slots)

    def required(self, training: Training | None, slots: int) -> Training:
        """The training set, or an InputError that says why this decoder cannot serve."""
        if training is None or training.count < 2:
            raise InputError(
                f'the "{self.kind}" decoder learns from at least 2 training snapshots, and there '
                f"are {training.count if training else 'none'}; use a field with many snapshots "
                'and set field.train (or pass training= to reconstruct), or use decoder "auto"'
            )
        if min(slots, training.nodes) * training.nodes > MAX_ENTRIES:
            raise InputError(
                f'the "{self.kind}" decoder takes at most {MAX_ENTRIES:,} slots × nodes, not '
                f'{slots:,} × {training.nodes:,}; lower slots, or use decoder "auto"'
            )
        return training


def measured(
    observation: Observation, training: Training, evidence: Evidence | None = None
) -> tuple[Measurement, Array]:
    """A model of the observation that allows for silent nodes, and the samples that it explains.

    Noise that the observation does not state is chosen by `evidence`, by default the Gaussian
    prior's.
    """
    prior, offset = gaussian_prior(training, observation.projections.slots), observation.offset
    observation = condensed(observation)
    centered = np.asarray(observation.centered, dtype=np.float64)
    measurement = Measurement(observation.projections, observation.noise)
    measurement, centered = without_silent_nodes(measurement, centered, offset, training)
    samples = centered + measurement.project(offset)

    def gaussian_evidence(candidate: Measurement, samples: Array) -> float:
        view = Whitened(prior, candidate)
        return -np.square(view.innovation(samples, prior.mean)).sum() / 2 - view.log_volume

    if noisier := list(_with_unknown_noise(measurement, observation, prior.node_variances)):
        weigh = evidence or gaussian_evidence
        scores = [weigh(candidate, samples) for candidate in noisier]
        if max(scores) > weigh(measurement, samples) + _LEAST_LOG_ODDS:
            measurement = noisier[int(np.argmax(scores))]
    return measurement, samples


def _with_unknown_noise(
    measurement: Measurement, observation: Observation, node_variances: Array
) -> Iterator[Measurement]:
    if not measurement.projections.slots:
        return
    if observation.sensor_noise_variance is None:
        for level in _NOISE_LEVELS * node_variances.mean():
            yield replace(measurement, noise=measurement.noise.plus(by_node=level))
    if observation.channel_noise_variance is None:
        energy = measurement.projections.column_energy() / measurement.projections.slots
        for level in _NOISE_LEVELS * (energy @ node_variances):
            yield replace(measurement, noise=measurement.noise.plus(by_slot=level))
