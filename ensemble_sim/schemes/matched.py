"""Matched projections: the signals of a smooth field add up coherently.

The scheme is that of Bajwa, Haupt, Sayeed and Nowak, "Compressive wireless sensing" (2006). Its
power is shared among the slots by water-filling, which minimizes a linear decoder's error.
"""

import hashlib
import math
from typing import Literal

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.bases.basis import Basis
from ensemble_sim.core.bases.named import BasisName, check_basis, is_line, make_basis
from ensemble_sim.core.bases.rows import BasisRows
from ensemble_sim.core.operators.points import Points
from ensemble_sim.core.operators.projection import Projection
from ensemble_sim.learning.weights.budget import SCALE_BITS, water_filling
from ensemble_sim.model.protocols import Briefing, Plan
from ensemble_sim.model.settings import setting
from ensemble_sim.schemes.base import SchemeSettings

# Without training, coefficient j is taken to have a variance ∝ (j + _FLAT_FUNCTIONS)^−_DECAY. A
# steeper spectrum would gain more on smooth fields, and silence slots that a rough field needs.
_FLAT_FUNCTIONS = 4
_DECAY = 1.25
# More snapshots give a steadier spectrum, and each costs a transform.
_MOST_SNAPSHOTS = 256
# The training spectrum predicts only a linear decoder's error. Nonlinear decoders gain more from
# cosines than from wavelets, so wavelets are chosen only if they promise this many times less.
_WAVELET_MARGIN = 1.5
_BASIS_BITS = 8  # downloaded to tell the nodes which basis was chosen
# Off a line or a full grid, the power of cosines at the nodes is added up one function at a time.
# Up to this many slots × nodes that takes seconds. Beyond it, wavelets are sent instead.
_MOST_IRREGULAR_COSINES = 2**28


class Matched(SchemeSettings):
    """In slot j a node weights its reading by its entry of basis function j, coarsest first.

    A node computes that from its own place. Only what was learned from training snapshots, the
    choice of basis and a power for each band, has to be downloaded.

    The bases `dct`, `haar` and `pixel` suit any layout. The wavelets `db2` to `db38`, `sym2` to
    `sym20` and `coif1` to `coif17` need a line or a full grid. `help(es.make_basis)` defines them
    all. The default is `dct`. It is `haar` if training promises 1.5 times less error with that, or
    on a masked grid or scattered nodes with more than 2²⁸ slots × nodes, where cosines are slow.

    Water-filling takes the spectrum from training, or else gives coefficient j a variance in
    proportion to (j + 4)^−1.25. At a low SNR it silences the fine bands, which raises a node's peak
    power. The first slots carry most of the signal, so if they clip, the error is larger than the
    fusion center expects.
    """

    kind: Literal["matched"] = "matched"
    basis: BasisName | None = setting(
        None, "The basis whose first functions are sent; chosen to suit the deployment if unset."
    )
    water_filling: bool = setting(
        True, "Share the power among the slots to suit the SNR; if false, all get the same."
    )

    def check(self, briefing: Briefing) -> None:
        if self.basis:
            check_basis(self.basis, briefing.deployment)

    def plan(self, briefing: Briefing) -> Plan:
        trained = briefing.known.training is not None
        names = [self.basis] if self.basis else _suitable_bases(briefing)
        if not trained:
            names = names[:1]
        shared = self.water_filling and 0 < briefing.snr < math.inf
        designs = [_Design(name, briefing, shared) for name in names]
        design = min(designs, key=_Design.handicapped_error) if len(names) > 1 else designs[0]
        rows = design.rows()
        bits = _BASIS_BITS * (len(names) > 1) + SCALE_BITS * design.bands * (trained and shared)
        return Plan(lambda _seed, _round: rows, bits, follows_seed=False)


def _suitable_bases(briefing: Briefing) -> list[str]:
    """The bases that this deployment can use, the best for a field of unknown kind first."""
    layout = briefing.deployment
    quick = min(briefing.slots, layout.nodes) * layout.nodes <= _MOST_IRREGULAR_COSINES
    return ["dct", "haar"] if layout.is_full_grid or is_line(layout) or quick else ["haar"]


class _Design:
    """One basis, and the power that each of its functions gets if `shared` by water-filling."""

    def __init__(self, name: str, briefing: Briefing, shared: bool) -> None:
        self._name, self._briefing = name, briefing
        self._basis = make_basis(name, briefing.deployment)
        self._sent = min(briefing.slots, self._basis.nodes)
        self.bands = int(self._basis.bands[self._sent - 1]) + 1
        self._functions = np.arange(briefing.slots) % self._basis.nodes
        self._repeats = np.bincount(self._functions)
        # A coefficient mixes many nodes, so it meets about the mean of their sensor noise.
        self._sensor_noise = float(np.mean(briefing.sensor_noise_variance))
        # The channel's noise on a coefficient that is sent once, at the mean power of a slot.
        self._noise = float(briefing.reading_mean_square.mean()) / (briefing.snr or math.inf)
        self._powers = self._water_filled() if shared else self._repeats.astype(float)

    def rows(self) -> Projection:
        scales = np.sqrt(self._powers / self._repeats)[self._functions]
        if self._name == "pixel":  # a slot has one sender, whose carrier the receiver locks to
            return Points(self._functions, self._basis.nodes, scales)
        return BasisRows(self._basis, self._functions, scales)

    def handicapped_error(self) -> float:
        """The error that a linear decoder would make, raised by the margin for wavelets."""
        variances = self._spectrum()
        sent = variances[: self._sent]
        spread = self._powers * (sent + self._sensor_noise) + self._noise
        error = variances.sum() - np.sum(self._powers * sent**2 / np.where(spread > 0, spread, 1))
        # Rounding must not decide between two bases that both leave no error.
        error = max(error, 1e-9 * variances.sum())
        return float(error) * (1 if self._name == "dct" else _WAVELET_MARGIN)

    def _water_filled(self) -> Array:
        """Each sent function's power, in units of the mean power of a slot."""
        variances, passes = self._spectrum()[: self._sent], self._briefing.slots / self._sent
        with_sensors = variances + self._sensor_noise
        return passes * water_filling(variances**2, with_sensors, self._noise / passes)

    def _spectrum(self) -> Array:
        """Each coefficient's expected square, in the field's units. It is level within a band."""
        known, basis = self._briefing.known, self._basis
        variances = (np.arange(basis.nodes) + _FLAT_FUNCTIONS) ** -_DECAY
        variances *= known.mean_square.sum() / variances.sum()
        if (training := known.training) is not None:
            key = ("spectrum", self._name, hashlib.sha256(known.offset.tobytes()).digest())
            learned = training.remember(
                key, lambda: _mean_squares(basis, training.snapshots, known.offset)
            )
            # The assumed spectrum counts as one more snapshot, so that few cannot silence a band.
            variances = (training.count * learned + variances) / (training.count + 1)
        return (np.bincount(basis.bands, variances) / np.diff(basis.band_edges))[basis.bands]


def _mean_squares(basis: Basis, snapshots: Array, offset: Array) -> Array:
    """Each coefficient's mean square over evenly spread snapshots. A gap counts as the offset."""
    chosen = snapshots[:: -(-len(snapshots) // _MOST_SNAPSHOTS)]
    total = np.zeros(basis.nodes)
    for snapshot in chosen:
        total += basis.analyze(np.nan_to_num(snapshot - offset)) ** 2
    return total / len(chosen)
