"""The posterior mean under a Gaussian mixture fitted to the training snapshots."""

from dataclasses import replace

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.learning.holdout import Holdout
from ensemble_sim.learning.priors.gaussian import gaussian_prior
from ensemble_sim.learning.priors.mixture import PARTITIONS, MixturePrior, mixture_prior
from ensemble_sim.model.observation import Estimate, Observation
from ensemble_sim.model.settings import setting
from ensemble_sim.model.training import Training
from ensemble_sim.recovery.trained.base import TrainedDecoder, measured, trained_bytes
from ensemble_sim.recovery.trained.evidence import weigh_components
from ensemble_sim.recovery.trained.measurement import ROUNDING, Measurement, View, reused
from ensemble_sim.recovery.trained.validation import Validation, chosen_once, validation_like
from ensemble_sim.recovery.trained.wiener import Wiener

_SIZES = (4, 16, 64, 256)
_FEWEST_MEMBERS = 5
_WORTHWHILE = 0.97  # a larger mixture must bring the error below this share of the least so far
_NEGLIGIBLE = 1e-5  # of the most probable component's probability


class Mixture(TrainedDecoder):
    """For spikes, hot spots, regimes and other fields that are far from Gaussian."""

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
        return Estimate(*observed.posterior(samples), details=details)

    def bytes_needed(self, nodes: int, slots: int) -> float:
        components = PARTITIONS * (self.clusters or _SIZES[-1])
        return 2 * trained_bytes(nodes, slots) + 400.0 * components * (min(slots, nodes) + 256)


def _size_for(observation: Observation, training: Training) -> int:
    """The best number of clusters for this observation's weights. A study chooses it beforehand."""
    if (holdout := Holdout.of(training)) is None:
        return 1
    return chosen_once(
        observation, "mixture size", lambda: best_size(validation_like(observation, holdout))[0]
    )


def best_size(validation: Validation) -> tuple[int, Array]:
    """The best size and its errors. The search ends once larger sizes only do worse."""
    best, least = 1, validation.errors(Wiener())
    for size in _SIZES:
        if size * _FEWEST_MEMBERS > validation.holdout.earlier.count:
            break
        errors = validation.errors(Mixture(clusters=size))
        if errors.mean() < _WORTHWHILE * least.mean():
            best, least = size, errors
        elif size >= 16 * best and errors.mean() >= least.mean():
            break
    return best, least


class _ObservedComponents:
    """Every component as one measurement sees it."""

    def __init__(self, prior: MixturePrior, measurement: Measurement) -> None:
        self.prior = prior
        self.view = View(prior.background, measurement, scalable=True)
        flat = prior.planes.reshape(-1, len(prior.basis)) @ self.view.see(prior.basis)
        self.seen = flat.reshape(*prior.planes.shape[:2], -1)

    def evidence(self, samples: Array) -> float:
        scores = self._weigh(self.view.innovation(samples, self.prior.mean))[0]
        return float(np.logaddexp.reduce(scores)) - self.view.log_volume

    def posterior(self, samples: Array) -> tuple[Array, Array]:
        """Each node's mean and standard deviation."""
        prior, view = self.prior, self.view
        innovation = view.innovation(samples, prior.mean)
        scores, factors = self._weigh(innovation)
        odds = np.exp(scores - scores.max())
        live = np.flatnonzero(odds > _NEGLIGIBLE)
        chances, spreads = odds[live] / odds[live].sum(), prior.spreads[live, None]

        # A field is written as a mix of the basis and of the background's gain. Each component's
        # background takes up the share `pull` of the white samples that its plane leaves over.
        pull = spreads / (1 + (spreads - 1) * view.shares)
        mixes = np.concatenate([prior.planes[live], -self.seen[live] * pull[:, None]], axis=2)
        mixes[:, -1, len(prior.basis) :] += innovation * pull
        doubts = np.linalg.inv(factors[live, :-1, :-1]) @ mixes[:, :-1]
        means = mixes[:, -1] + (factors[live, -1:, :-1] @ doubts)[:, 0]
        mean = chances @ means

        # Doubt within each plane and between the components, then within the background.
        mixes[:, :-1], mixes[:, -1] = doubts, means - mean
        roots = (mixes * np.sqrt(chances)[:, None, None]).reshape(-1, len(mean))
        rows = np.concatenate([prior.basis, view.gain])
        if len(roots) < len(mean):
            variances = np.square(roots @ rows).sum(axis=0)
        else:
            variances = np.einsum("ij,ij->j", roots.T @ roots @ rows, rows)
        before = chances @ spreads * prior.background.node_variances
        left = before - chances @ (spreads * pull) @ np.square(view.gain)
        return prior.mean + mean @ rows, np.sqrt(variances.clip(0) + left.clip(ROUNDING * before))

    def _weigh(self, innovation: Array) -> tuple[Array, Array]:
        count, side, _ = self.seen.shape
        evidence, factors = np.empty(count), np.zeros((count, side, side))
        shares = self.view.shares
        weigh_components(innovation, self.seen, self.prior.spreads, shares, evidence, factors)
        return evidence + np.log(self.prior.weights), factors
