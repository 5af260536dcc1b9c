"""What a decoder takes, and what it returns."""

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.layout import Layout
from ensemble_sim.core.operators.points import Points
from ensemble_sim.core.operators.projection import Projection
from ensemble_sim.model.noise import Noise, Variance
from ensemble_sim.model.training import Training


@dataclass(frozen=True, eq=False)
class Observation:
    """What reached the fusion center in one round, and what it knew beforehand.

    This is all that a decoder gets, and it never holds the true field. Values are in the field's
    units, since the transmit gain and the channel's mean gain have been divided out::

        centered = projections @ (field + sensor noise − offset) + channel noise

    Attributes
    ----------
    centered : ndarray of shape (slots,)
        The received samples. `samples` is the same with the offset's share added back.
    projections : Projection of shape (slots, nodes)
        The weights that the nodes sent with.
    layout : Layout
        Where the nodes are.
    offset : ndarray of shape (nodes,)
        What each node subtracted from its reading before sending.
    sensor_noise_variance : float, ndarray of shape (nodes,), or None
        Of the errors that a node keeps for the whole round, in the field's units squared. It
        includes impairments of that kind, such as a phase error. None means unknown.
    channel_noise_variance : float, ndarray of shape (slots,), or None
        The same for the errors that are new in each slot.
    training : Training or None
        The snapshots that the ensemble has seen before it started.
    memory : object
        The `Estimate.memory` of the round before; None in a trial's first round.
    mean_square : ndarray of shape (nodes,), or None
        Each node's mean square about its offset, as declared in advance.
    time : float or None
        When the readings were taken, in the unit of `training.times`. In a study that unit is the
        usual step between training snapshots. None means one such step after the round before.
    is_series : bool
        Whether the rounds follow a field through time. They do not in a trial of one round, on a
        field that never changes, or on a family that is drawn anew in each round.
    held_variance : ndarray of shape (nodes,), or None
        Under `report_change`, the variance of how far each silent node may have moved from the
        value that is held for it. That error lasts, so no number of rounds averages it away.

    Examples
    --------
    >>> import ensemble_sim as es
    >>> es.simulate("blocks", "paper").observation.projections.shape
    (200, 1024)
    """

    centered: Array
    projections: Projection
    layout: Layout
    offset: Array
    sensor_noise_variance: Variance | None = None
    channel_noise_variance: Variance | None = None
    training: Training | None = None
    memory: Any = None
    mean_square: Array | None = None
    time: float | None = None
    is_series: bool = False
    held_variance: Array | None = None

    @cached_property
    def noise(self) -> Noise:
        """Both noise variances as one value, which knows the covariance of the samples."""
        return Noise.stated(self.sensor_noise_variance, self.channel_noise_variance)

    def subset(self, kept: Array) -> "Observation":
        """The observation of only some of the slots.

        Parameters
        ----------
        kept : ndarray
            A mask of the slots, or their indices.

        Returns
        -------
        Observation

        Examples
        --------
        >>> import ensemble_sim as es
        >>> es.simulate("blocks", "paper").observation.subset(np.arange(50)).projections.shape
        (50, 1024)
        """
        noise = self.noise.subset(kept)
        return dataclasses.replace(
            self,
            centered=self.centered[kept],
            projections=self.projections.subset(kept),
            channel_noise_variance=noise.by_slot if noise.slot_is_known else None,
        )

    def with_unit_samples(self) -> "Observation":
        """The same observation, with the weight of each point sample divided out."""
        senders, scales = self.projections.sampled_nodes, self.projections.sample_scales
        if senders is None or np.all(scales == 1):
            return self
        sent = self.subset(kept := np.asarray(scales != 0))
        noise, senders, scales = sent.noise, senders[kept], sent.projections.sample_scales
        return dataclasses.replace(
            self,
            centered=sent.centered / scales,
            projections=Points(senders, self.projections.nodes),
            channel_noise_variance=noise.by_slot / scales**2 if noise.slot_is_known else None,
        )

    @cached_property
    def samples(self) -> Array:
        """The samples with the offset put back: projections @ readings + noise."""
        if not self.offset.any():
            return self.centered
        return self.centered + self.projections.forward(self.offset)


@dataclass(frozen=True, eq=False)
class Estimate:
    """The field that a decoder recovered.

    Parameters
    ----------
    field : ndarray of shape (nodes,)
        The estimate at each node, in the field's units, with the offset included.
    std : ndarray of shape (nodes,), optional
        Each node's error bar, as one standard deviation in the field's units.
    chosen : str
        The prior or decoder that a self-tuning decoder settled on.
    converged : bool
        Whether an iterative decoder met its stopping rule.
    details : mapping of str to float
        Each entry becomes a column of the result tables, and is averaged over a trial's rounds.
    memory : object
        Anything to carry to the next round, where it comes back as `Observation.memory`.
    forecast : callable, optional
        Takes a later `Observation.time`, and returns the Estimate for that time. It stands in for
        the decoder in rounds in which nothing arrives. Without it, those get the offset.

    Examples
    --------
    >>> def back_projection(observation):
    ...     change = observation.projections.T @ observation.centered
    ...     return Estimate(observation.offset + change, details={"largest": change.max()})
    """

    field: Array
    std: Array | None = None
    chosen: str = ""
    converged: bool = True
    details: Mapping[str, float] = dataclasses.field(default_factory=dict)
    memory: Any = None
    forecast: "Callable[[float], Estimate] | None" = None
