"""Exhaustive MAP decoding: the field is taken to be one of the training snapshots."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from ensemble_sim.core.arrays import Array, with_gaps
from ensemble_sim.core.compiled.pairs import distance_blocks
from ensemble_sim.core.errors import InputError
from ensemble_sim.core.gaussians import whitener
from ensemble_sim.core.operators.projection import Projection
from ensemble_sim.learning.priors.gaussian import gaussian_prior
from ensemble_sim.learning.weights.file import checked_weights
from ensemble_sim.model.observation import Estimate, Observation
from ensemble_sim.model.training import Training
from ensemble_sim.recovery.trained.base import TrainedDecoder
from ensemble_sim.recovery.trained.measurement import condensed
from ensemble_sim.recovery.trained.scale import ErrorScale
from ensemble_sim.recovery.trained.wiener import Wiener

_ROUNDING = 1e-6  # of the samples' RMS: the least noise assumed, so that ties stay ties


@dataclass(frozen=True, eq=False)
class _Candidates:
    """The distinct training snapshots, gaps filled, about their mean."""

    centered: Array
    counts: Array
    mean: Array

    @classmethod
    def of(cls, training: Training) -> "_Candidates":
        prior = gaussian_prior(training)
        read = training.snapshots
        rows = np.ascontiguousarray(np.where(np.isnan(read), prior.filled, read) - prior.mean)
        as_bytes = rows.view(f"V{rows.strides[0]}").ravel()
        _, firsts, counts = np.unique(as_bytes, return_index=True, return_counts=True)
        return cls(rows[firsts], counts, prior.mean)

    @property
    def novelty(self) -> float:
        """The chance that a new snapshot is none of these (Good and Turing's estimate)."""
        return np.count_nonzero(self.counts == 1) / self.counts.sum()


@dataclass(frozen=True, eq=False)
class _Codebook:
    """Kept from round to round, for schemes whose weights do not change."""

    projections: Projection
    codes: Array
    scale: ErrorScale | None = None


class Map(TrainedDecoder):
    """The most probable training snapshot, by exhaustive search.

    That is optimal if the field is always one of them, as the column `posterior_probability`
    assumes. The error bars do not assume so: they widen with the share of snapshots that occur only
    once.
    """

    kind: str = "map"

    def __call__(self, observation: Observation, /) -> Estimate:
        training = self.required(observation.training, observation.projections.slots)
        observation = condensed(observation)
        projections = observation.projections
        candidates = training.remember("map candidates", lambda: _Candidates.of(training))
        book = before = observation.memory if isinstance(observation.memory, _Codebook) else None
        if book is None or book.projections is not projections:
            book = _Codebook(projections, candidates.centered @ projections.toarray().T)
        received = observation.centered - projections.forward(candidates.mean - observation.offset)

        noise = observation.noise.covariance(observation.projections)
        floor = _ROUNDING**2 * (np.square(book.codes).mean() or 1.0)
        if observation.sensor_noise_variance is None and observation.channel_noise_variance is None:
            floor += np.square(book.codes - received).sum(axis=1).min() / projections.slots
        whiten = whitener(noise, floor).T
        misfits = np.square((book.codes - received) @ whiten).sum(axis=1)
        posterior = candidates.counts * np.exp((misfits.min() - misfits) / 2)
        posterior /= posterior.sum()
        pick = int(posterior.argmax())

        likely = np.flatnonzero(posterior > 1e-9)
        variance = posterior[likely] @ np.square(
            candidates.centered[likely] - candidates.centered[pick]
        )
        # The posterior is sure of itself even when the field is in no snapshot. Only an exact
        # match without noise rules that out.
        matched = not noise.any() and np.square(received - book.codes[pick]).mean() < (
            _ROUNDING**2 * np.square(book.codes).mean()
        )
        field, scale = candidates.mean + candidates.centered[pick], None
        if not matched:
            # The Gaussian posterior says how far from the pick a new snapshot may lie.
            linear = Wiener()(replace(observation, memory=before and before.scale))
            assert linear.std is not None
            spread, scale = linear.std**2 + np.square(linear.field - field), linear.memory
            variance += candidates.novelty * (spread - variance).clip(0)
        return Estimate(
            field,
            std=np.sqrt(variance),
            details={"posterior_probability": float(posterior[pick])},
            memory=replace(book, scale=scale),
        )


def correct_decoding_probability(
    weights: Projection | ArrayLike,
    signals: ArrayLike,
    noise_std: float,
    draws: int = 20_000,
    seed: int = 0,
) -> float:
    """The probability that MAP decoding of `weights @ signal + noise` returns the signal sent.

    This is the measure by which Weiss, Chang and Freeman (2007) compare projections.

    Parameters
    ----------
    weights : Projection or array_like of shape (slots, nodes)
        The projections. They are used as given, and are not scaled to a power budget.
    signals : array_like of shape (signals, nodes)
        Each row is equally likely, so a signal that is listed twice is twice as likely.
    noise_std : float
        The standard deviation of the Gaussian noise on each sample, in the samples' units.
    draws : int, default 20000
        The least number of noisy transmissions, shared equally among the rows of `signals`.
    seed : int, default 0
        Fixes the noise.

    Returns
    -------
    float
        Its standard error is at most 0.5/√draws. Without noise it is exact.

    Examples
    --------
    The first weights cannot tell two of these three signals apart, and the second can.

    >>> signals = [[0, 0], [1, 0], [0, 1]]
    >>> round(correct_decoding_probability([[1, 0]], signals, noise_std=0), 2)
    0.67
    >>> correct_decoding_probability([[1, 2]], signals, noise_std=0)
    1.0
    """
    matrix = checked_weights(weights, "weights")
    sent = with_gaps(signals)
    if sent.shape[1:] != matrix.shape[1:] or not sent.size or not np.isfinite(sent).all():
        raise InputError(
            f"signals must be rows of {matrix.shape[1]} finite values, one for each column of the "
            f"weights; they have shape {sent.shape}"
        )
    if not 0 <= noise_std < np.inf or draws < 1:
        raise InputError("noise_std must be finite and at least 0, and draws at least 1")
    sent, counts = np.unique(sent, axis=0, return_counts=True)
    codes = (sent - sent[0]) @ matrix.T
    grain = 1e-9 * (np.abs(codes).max() or 1.0)
    codes = np.rint(codes / grain) * grain  # what differs only by rounding is a tie
    # A signal that occurs more often wins from further away: one more coordinate says how much.
    handicap = max(noise_std, grain / 100) * np.sqrt(2 * np.log(counts.max() / counts))
    truths = np.repeat(np.arange(len(sent)), counts)
    truths = np.tile(truths, -(-draws // len(truths)) if noise_std else 1)
    noise = np.random.default_rng(seed).normal(0, noise_std, (len(truths), len(matrix)))
    received = np.pad(codes[truths] + noise, ((0, 0), (0, 1)))
    blocks = distance_blocks(received, np.column_stack([codes, handicap]))
    correct = sum(np.count_nonzero(block.argmin(axis=1) == truths[rows]) for rows, block in blocks)
    return float(correct / len(truths))
