"""The three limits, from the eigenvalues λ of the field's covariance at the nodes.

A reading has sensor noise of variance σ², so its mean square is D = mean(λ) + σ². The channel has k
real slots, at the SNR S that results if the nodes' powers simply add. The first two limits are the
rate-distortion function of a Gaussian source that is seen through noise, at the capacity of the
channel. With hⱼ = λⱼ²/(λⱼ + σ²), the water level θ and the limit on n nodes follow from

    Σ ½·max(0, ln(hⱼ/θ)) = (k/2)·ln(1 + G·S)        mse ≥ (1/n)·Σ [λⱼ − hⱼ + min(θ, hⱼ)]

where G is n for `cooperative` and (λ₁ + σ²)/D for `distributed`. Pilots only take power away, so
the limits hold with them too. docs/design.md says where each holds.
"""

import math

import numpy as np

from ensemble_sim.core.arrays import Array

LIMITS = ("cooperative", "distributed", "linear")


def limits_of(
    eigenvalues: Array, nodes: int, noise: float, slots: int, snr: float
) -> dict[str, float]:
    """Each limit on the mse. The eigenvalues descend, and any that are left out count as 0."""
    # Rounding leaves the smallest at about this share of the largest, with either sign.
    spectrum = eigenvalues[eigenvalues > 1e-15 * eigenvalues[0]]
    if not len(spectrum):
        return dict.fromkeys(LIMITS, 0.0)
    mean_square = spectrum.sum() / nodes + noise
    # The received power is at most this many times the radiated power.
    gains = nodes, (spectrum[0] + noise) / mean_square
    errors = [_least_error(spectrum, noise, slots / 2 * math.log1p(gain * snr)) for gain in gains]
    errors.append(_linear_error(spectrum, noise, slots, mean_square / snr))
    return {name: error / nodes for name, error in zip(LIMITS, errors, strict=True)}


def _least_error(spectrum: Array, noise: float, nats: float) -> float:
    """Reverse water-filling, over the part of each component that the readings can show."""
    shown = spectrum**2 / (spectrum + noise)
    # The water level if only the first m components get any nats. The true one is the highest.
    levels = (np.cumsum(np.log(shown)) - 2 * nats) / np.arange(1, len(shown) + 1)
    return float(
        np.sum(spectrum * noise / (spectrum + noise) + shown.clip(max=np.exp(levels.max())))
    )


def _linear_error(spectrum: Array, noise: float, slots: int, channel_noise: float) -> float:
    """Slot j sends eigenvector j with the power max(0, μλ − ν)/(λ + σ²), where ν is the channel's
    noise in the field's units, and μ makes the powers add up to the slots."""
    sent, spread = spectrum[:slots], spectrum[:slots] + noise
    # μ if only the first m components get any power. The true one is the lowest.
    level = np.min((slots + channel_noise * np.cumsum(1 / spread)) / np.cumsum(sent / spread))
    powers = np.maximum(level * sent - channel_noise, 0.0) / spread
    left = sent * (powers * noise + channel_noise) / (powers * spread + channel_noise)
    return float(left.sum() + spectrum[slots:].sum())
