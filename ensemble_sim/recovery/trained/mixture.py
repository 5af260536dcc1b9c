"""The posterior mean under a Gaussian mixture fitted to the training snapshots."""

from dataclasses import replace

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.gaussians import column_forms, whitener
from ensemble_sim.learning.holdout import Holdout
from ensemble_sim.learning.priors.gaussian import gaussian_prior
from ensemble_sim.learning.priors.mixture import MixturePrior, mixture_prior
from ensemble_sim.model.observation import Estimate, Observation
from ensemble_sim.model.settings import setting
from ensemble_sim.model.training import Training
from ensemble_sim.recovery.trained.base import TrainedDecoder, measured
from ensemble_sim.recovery.trained.evidence import weigh_components
from ensemble_sim.recovery.trained.measurement import Measurement, Whitened, reused
from ensemble_sim.recovery.trained.scale import ErrorScale
from ensemble_sim.recovery.trained.validation import (
    WORTHWHILE,
    Validation,
    chosen_once,
    validation_like,
)
from ensemble_sim.recovery.trained.wiener import Wiener

_SIZES = (4, 16, 64, 256)
_FEWEST_MEMBERS = 5  # of a cluster, on average: fewer span no plane
_NEGLIGIBLE = 1e-5  # of the most probable component's probability; a round choice


class Mixture(TrainedDecoder):
    """For spikes, hot spots, regimes and other fields that are far from Gaussian.

    Each cluster of snapshots is a Gaussian in up to 8 dimensions, within the first 256 principal
    components, on a shared background. It needs several snapshots of each pattern: it can learn one
    spike among 64 nodes, but not 12 among 2,500. On spikes and hot spots its 90% bars cover more
    than that, because most nodes are plainly near zero.
    """

    kind: str = "mixture"
    clusters: int | None = setting(
        None,
        "Clusters of training snapshots, of which 1 gives the Wiener decoder. If unset, 1, 4, 16, "
        "64 or 256, by the error on the last training snapshots.",
        gt=0,
        le=1024,
    )

    @property
    def needs_validation(self) -> bool:
        return self.clusters is None

    def __call__(self, observation: Observation, /) -> Estimate:
        training = self.required(observation.training, observation.projections.slots)
        clusters = self.clusters or _size_for(observation, training)
        details = {"clusters": float(clusters)}
        if clusters == 1 or not len(gaussian_prior(training).components):
            return replace(Wiener()(observation), details=details)
        prior = mixture_prior(training, clusters)
        measurement, samples = measured(
            observation,
            training,
            lambda seen, samples: _ObservedComponents(prior, seen).evidence(samples),
        )
        observed = reused(
            training,
            ("observed", clusters),
            lambda seen: _ObservedComponents(prior, seen),
            measurement,
        )
        scale = ErrorScale.recalled(observation.memory)
        field, std, typical = observed.posterior(samples, scale.factor)
        memory = observed.rescaled(scale, samples, typical) if training.sequential else None
        return Estimate(field, std, details=details, memory=memory)


def _size_for(observation: Observation, training: Training) -> int:
    """The best number of clusters for this observation's weights. A study chooses it beforehand."""
    if (holdout := Holdout.of(training)) is None:
        return 1

    def choose() -> int:
        validation = validation_like(observation, holdout)
        return best_size(validation, validation.errors(Wiener()))[0]

    return chosen_once(observation, "mixture size", choose)


def best_size(validation: Validation, rival: Array) -> tuple[int, Array]:
    """The best size and its errors, or 1 and the `rival` errors if no mixture improves on those.

    The smallest size serves only where there are too few snapshots for the next.
    """
    sizes = [size for size in _SIZES if size * _FEWEST_MEMBERS <= validation.holdout.earlier.count]
    best, least = 1, rival
    for size in sizes[1:] or sizes:
        errors = validation.errors(Mixture(clusters=size))
        if errors.mean() >= WORTHWHILE * least.mean():
            break
        best, least = size, errors
    return best, least


class _ObservedComponents:
    """Every component as one measurement sees it."""

    def __init__(self, prior: MixturePrior, measurement: Measurement) -> None:
        self.prior = prior
        self.view = Whitened(prior.background, measurement, scalable=True)
        flat = prior.planes.reshape(-1, len(prior.basis)) @ self.view.see(prior.basis)
        self.seen = flat.reshape(*prior.planes.shape[:2], -1)

    def evidence(self, samples: Array) -> float:
        """The log probability of the samples, up to a constant."""
        innovation = self.view.innovation(samples, self.prior.mean)
        scores = self._weigh(innovation, self.seen, self.prior.spreads)[0]
        return float(np.logaddexp.reduce(scores)) - self.view.log_volume

    def posterior(self, samples: Array, factor: float) -> tuple[Array, Array, int]:
        """Each node's mean and standard deviation, and a component that fits typically well.

        Every component's covariance is multiplied by `factor`.
        """
        prior, view = self.prior, self.view
        innovation = view.innovation(samples, prior.mean)
        stretch = np.append(np.full(self.seen.shape[1] - 1, np.sqrt(factor)), 1.0)[:, None]
        seen, spreads = self.seen * stretch, prior.spreads * factor
        scores, factors = self._weigh(innovation, seen, spreads)
        odds = np.exp(scores - scores.max())
        live = np.flatnonzero(odds > _NEGLIGIBLE)
        chances, spreads, seen = odds[live] / odds[live].sum(), spreads[live, None], seen[live]

        # Within a component, the coordinates on its plane have the covariance rootsᵀ·roots. The
        # background takes up the share `pull` of the white samples that the plane leaves over.
        roots = np.linalg.inv(factors[live, :-1, :-1])
        coordinates = factors[live, -1:, :-1] @ roots
        left_over = innovation - seen[:, -1] - (coordinates @ seen[:, :-1])[:, 0]
        pull = spreads / view.spreads(spreads)

        # A field is written as a mix of the prior's basis and of the background's gain.
        planes = prior.planes[live] * stretch
        means = np.hstack([planes[:, -1] + (coordinates @ planes[:, :-1])[:, 0], left_over * pull])
        mean = chances @ means
        within = roots @ np.concatenate([planes[:, :-1], -seen[:, :-1] * pull[:, None]], axis=2)
        deviations = np.concatenate([within, (means - mean)[:, None]], axis=1)
        deviations = (deviations * np.sqrt(chances)[:, None, None]).reshape(-1, len(mean))
        rows = np.concatenate([prior.basis, view.gain])
        if len(deviations) < len(mean):
            variances = np.square(deviations @ rows).sum(axis=0)
        else:
            variances = column_forms(deviations.T @ deviations, rows)
        std = np.sqrt(variances.clip(0) + view.posterior_variances(chances, spreads))

        # The likeliest of many components fits the samples too well, so the median one is typical.
        order = np.argsort(chances)
        typical = live[order[np.searchsorted(np.cumsum(chances[order]), 0.5)]]
        return prior.mean + mean @ rows, std, int(typical)

    def rescaled(self, scale: ErrorScale, samples: Array, component: int) -> ErrorScale:
        """The scale for the next round, were these samples drawn from this component."""
        view, plane, center = self.view, self.seen[component, :-1], self.seen[component, -1]
        background = np.diag(self.prior.spreads[component] * view.shares)
        signal = scale.factor * (plane.T @ plane + background)
        whiten = whitener(signal + np.diag(1 - view.shares))
        innovation = whiten @ (view.innovation(samples, self.prior.mean) - center)
        return scale.updated(whiten @ view.whitener, innovation, view.measurement.noise_covariance)

    def _weigh(self, innovation: Array, seen: Array, spreads: Array) -> tuple[Array, Array]:
        count, side, _ = seen.shape
        evidence, factors = np.empty(count), np.zeros((count, side, side))
        weigh_components(innovation, seen, spreads, self.view.shares, evidence, factors)
        return evidence + np.log(self.prior.weights), factors
