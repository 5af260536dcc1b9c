"""Aligning the nodes' phases with pilots: what a pilot achieves, and how much energy it deserves.

The fusion center takes the angle of a node's pilot, and tells the node to undo it. The pilot
arrives with the energy γ·N, in noise of variance N in each of its two parts. So the error that
remains is the angle of √γ + z, where both parts of z are standard normal.

Where the nodes do not align, the same pilot measures a complex gain of unit mean power.
"""

import functools
import math
from typing import Literal, NamedTuple

from ensemble_sim.radio.impairments import PhaseSpread

Slot = Literal["real", "quadrature", "unaligned"]
CORRECTION_BITS = 8  # the angle that a node is told, whose rounding is too fine to matter


class PilotBudget(NamedTuple):
    """The pilots' share ρ of the radiated energy, and the γ that this gives each of them."""

    share: float = 0.0
    snr: float = math.inf


def pilot_spread(snr: float) -> PhaseSpread:
    """The moments of the angle that a pilot of this γ leaves.

    >>> round(pilot_spread(1.0).cosine, 4), round(pilot_spread(1.0).power, 4)
    (0.5572, 0.6065)
    """
    from scipy.special import i0e, i1e

    if snr == math.inf:
        return PhaseSpread()
    cosine = math.sqrt(math.pi * snr / 8) * float(i0e(snr / 4) + i1e(snr / 4))
    return PhaseSpread(cosine, 1 + 2 * math.expm1(-snr / 2) / snr)


def gain_error(snr: float) -> float:
    """The error power e of the best linear estimate of a gain, from a pilot of this γ."""
    return 2 / (2 + snr)


def row_powers(snr: float, slot: Slot) -> tuple[float, float]:
    """The shares of a slot's power that a row gets as signal and as noise, at this γ."""
    if slot == "unaligned":
        return snr / (2 + snr) / 2 if snr < math.inf else 0.5, gain_error(snr) / 2
    spread = pilot_spread(snr)
    aligned = float(spread.cosine) ** 2
    if slot == "quadrature":  # what a phase error takes from one row goes to the other
        return aligned / 2, (1 - aligned) / 2
    return aligned, max(float(spread.power) - aligned, 0.0)


@functools.lru_cache(maxsize=256)
def best_budget(snr: float, whole_pilot_snr: float, slot: Slot = "real") -> PilotBudget:
    """The share that gives a row its best SNR, where the pilots' errors count as noise.

    `snr` is the data's if they had all the energy, and `whole_pilot_snr` is γ if the pilots had.
    """
    from scipy.optimize import minimize_scalar

    def loss(log_share: float) -> float:
        signal, noise = row_powers(math.exp(log_share) * whole_pilot_snr, slot)
        data = -math.expm1(log_share) * snr
        return math.log1p(noise * data) - math.log(signal * data)

    share = math.exp(minimize_scalar(loss, bounds=(-30.0, 0.0), method="bounded").x)
    return PilotBudget(share, share * whole_pilot_snr)
