"""Tracking and smoothing samples that come from anywhere, without the simulator."""

import copy
import numbers
from dataclasses import replace
from datetime import timedelta
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ensemble_sim.core.errors import InputError
from ensemble_sim.core.operators.points import Points
from ensemble_sim.core.operators.projection import Projection
from ensemble_sim.learning.priors.dynamics import has_dynamics
from ensemble_sim.model.copies import detached
from ensemble_sim.model.observation import Estimate, Observation
from ensemble_sim.model.training import Training
from ensemble_sim.recovery.auto import Auto, Settled
from ensemble_sim.recovery.reconstruct import as_projection, chosen_decoder, observation_of
from ensemble_sim.recovery.rounds import decode_round
from ensemble_sim.recovery.slot_noise import squared_lengths
from ensemble_sim.recovery.smoothing import Smoother, check_smooths, checked_lag
from ensemble_sim.recovery.trained.kalman import Kalman
from ensemble_sim.recovery.trained.selection import is_affordable


class Tracker:
    """Follows a field through rounds of `samples = projections @ readings + noise`.

    Parameters
    ----------
    shape, positions, mask
        Where the nodes are, as for `reconstruct`.
    decoder : str, dict or callable, default "auto"
        As for `reconstruct`. With enough `training`, "auto" is the filter "kalman".
    training : array_like of shape (snapshots, nodes), or Training, optional
        Earlier snapshots in time order, with NaN for gaps.
    step : float or timedelta, optional
        The usual time between rounds, which must also be that between training snapshots. By
        default it is the training's own if `time` is a number, and else the first gap.
    smoothing_lag : int or "all", default 0
        How many rounds before the last one `smoothed` can revise. Each takes memory.

    Examples
    --------
    Four of 40 sensors report in each round. Once all have had a turn, the error is far lower.

    >>> import ensemble_sim as es
    >>> random = np.random.default_rng(0)
    >>> positions, field = random.random((40, 2)), random.normal(20, 1, 40)
    >>> tracker, errors = es.Tracker(positions=positions), []
    >>> for turn in range(30):
    ...     senders = es.Points((4 * turn + np.arange(4)) % 40, nodes=40)
    ...     readings = field + 0.01 * turn
    ...     estimate = tracker.update(senders @ readings, senders)
    ...     errors.append(np.mean((estimate.field - readings) ** 2))
    >>> bool(errors[-1] < errors[0] / 100)
    True
    """

    def __init__(
        self,
        *,
        shape: int | tuple[int, ...] | None = None,
        positions: ArrayLike | None = None,
        mask: ArrayLike | None = None,
        decoder: Any = "auto",
        training: ArrayLike | Training | None = None,
        step: Any = None,
        smoothing_lag: int | str = 0,
    ) -> None:
        self._decoder, self._lag = chosen_decoder(decoder), checked_lag(smoothing_lag)
        if self._lag:
            check_smooths(self._decoder, "the decoder")
        is_time = isinstance(step, numbers.Real | timedelta)
        if step is not None and not (is_time and step > 0 * step):
            raise InputError(f"step must be a number or a timedelta above zero, not {step!r}")
        self._where = {"shape": shape, "positions": positions, "mask": mask, "training": training}
        self._step, self._smoother = step, Smoother()
        self._first: Observation | None = None  # holds what all rounds share
        self._last: Estimate | None = None
        self._origin: Any = None  # the first round's time
        self._steps = -1.0  # from then to the last round

    def update(
        self,
        samples: ArrayLike,
        projections: Projection | ArrayLike | None = None,
        *,
        time: Any = None,
        sensor_noise_variance: ArrayLike | None = None,
        channel_noise_variance: ArrayLike | None = None,
    ) -> Estimate:
        """Take in one round, and estimate the field from it and from those before.

        Parameters
        ----------
        samples : array_like of shape (slots,)
            NaN marks a sample that was lost. If all are, the estimate is the forecast.
        projections : Projection, array_like or LinearOperator, of shape (slots, nodes), optional
            As for `reconstruct`. If it is left out, there is one sample for each node.
        time : float or datetime, optional
            When the readings were taken. By default it is one step after the round before.
        sensor_noise_variance, channel_noise_variance : float or array_like, optional
            As for `reconstruct`. Noise that is not stated is taken for part of the field.

        Returns
        -------
        Estimate
            Its `std` may be None while the rounds prove independent, and are decoded alone.

        Raises
        ------
        InputError
            If the shapes do not agree, the time runs backward, or the first round has no sample.

        Examples
        --------
        >>> tracker = Tracker(shape=3)
        >>> _ = tracker.update([1.0, 2.0, 3.0], time=0)
        >>> tracker.update([1.0, np.nan, 3.0], time=60).field.round().tolist()
        [1.0, 2.0, 3.0]
        """
        values = np.ma.atleast_1d(samples)
        values = np.ma.masked_where(values != values, values)
        if not values.size:
            raise InputError("samples is empty; give NaN for a sample that was lost")
        rows = Points(np.arange(values.size), values.size) if projections is None else projections
        # The rows are kept for smoothing, and the caller may fill the same array again.
        rows, first = as_projection(detached(rows)), self._first
        if first and rows.nodes != first.layout.nodes:
            raise InputError(
                f"this round has {rows.nodes:,} nodes, and the first had {first.layout.nodes:,}; "
                "keep all nodes, and give NaN for a sample that was lost"
            )
        seen = observation_of(
            values.filled(0),
            rows,
            sensor_noise_variance=sensor_noise_variance,
            channel_noise_variance=channel_noise_variance,
            **{"layout": first.layout, "training": first.training} if first else self._where,
        )
        arrived = ~np.ma.getmaskarray(values).ravel()
        seen = seen if arrived.all() else seen.subset(arrived)
        if first is None:
            first = self._begin(seen)
        steps, clock = self._steps_until(time, first.training)
        centered = seen.centered - seen.projections.forward(first.offset)
        seen = replace(seen, centered=centered, offset=first.offset, time=clock, is_series=True)
        heard = seen if arrived.any() else None
        estimate = decode_round(self._decoder, heard, clock, first.offset, self._last, not heard)
        self._first, self._last, self._steps = first, estimate, steps
        self._smoother.add(estimate if self._lag else replace(estimate, memory=None), clock)
        if self._lag != "all" and len(self._smoother) > self._lag + 1:
            self._smoother.drop()
        return detached(replace(estimate, memory=None, forecast=None))

    def forecast(self, time: Any = None) -> Estimate:
        """The field at a later time. The tracker stays as it is.

        Parameters
        ----------
        time : float or datetime, optional
            By default it is one step after the last round.

        Returns
        -------
        Estimate
            A decoder that makes no forecast gives its last estimate.

        Examples
        --------
        >>> tracker = Tracker(shape=2)
        >>> for _ in range(5):
        ...     _ = tracker.update([4.0, 6.0])
        >>> tracker.forecast().field.round(1).tolist()
        [4.0, 6.0]
        """
        if self._first is None or self._last is None:
            raise InputError("there is nothing to forecast from; call update first")
        last, (_, clock) = self._last, copy.copy(self)._steps_until(time, self._first.training)
        return last.forecast(clock) if last.forecast else detached(replace(last, memory=None))

    def smoothed(self) -> list[Estimate]:
        """The estimates of the last `smoothing_lag` + 1 rounds, revised by all that has arrived.

        Returns
        -------
        list of Estimate
            The oldest comes first.

        Examples
        --------
        The middle sensor is first heard in the last round.

        >>> tracker = Tracker(shape=3, smoothing_lag="all")
        >>> for middle in [np.nan] * 5 + [3.0]:
        ...     _ = tracker.update([1.0, middle, 2.0])
        >>> len(tracker.smoothed())
        6
        """
        return detached(self._smoother.estimates())

    def _begin(self, seen: Observation) -> Observation:
        """Settle the decoder, and take the level of the first samples as the field's offset."""
        if not seen.projections.slots:
            raise InputError("every sample of the first round is NaN; start with one that has some")
        tracks, training = isinstance(self._decoder, Auto) and self._decoder.smooths, seen.training
        if tracks and training and training.sequential:
            learns = is_affordable(training, seen.projections.slots) and has_dynamics(training)
            self._decoder = Kalman() if learns else Settled()
        ones = seen.projections.forward(np.ones(seen.layout.nodes))
        # Rows that barely hear a level, such as differences, tell nothing of it.
        is_heard = np.mean(ones**2) > 1e-6 * np.mean(squared_lengths(seen.projections))
        level = ones @ seen.centered / (ones @ ones) if is_heard else 0.0
        return replace(seen, offset=np.full(seen.layout.nodes, level))

    def _steps_until(self, time: Any, training: Training | None) -> tuple[float, float]:
        """The usual steps from the first round to `time`, and the same as an `Observation.time`."""
        unit = training.step if training else 1.0
        if self._last is None:
            self._origin = time
        elif self._origin is None and time is not None:
            raise InputError("the first round had no time; give one for every round, or for none")
        if time is None:
            return self._steps + 1, (self._steps + 1) * unit
        if self._step is None and training and isinstance(time, numbers.Real):
            self._step = unit
        try:
            elapsed = time - self._origin
            step = (elapsed or None) if self._step is None else self._step
            steps = 0.0 if step is None else float(elapsed / step)
        except TypeError:
            raise InputError(
                f"time {time!r} does not suit the first round's or the step; give numbers for all, "
                "or datetimes and a timedelta"
            ) from None
        if not (time >= self._origin and max(self._steps, 0.0) <= steps < np.inf):
            raise InputError(f"time {time} is not at or after the last round's; go in time order")
        self._step = step
        return steps, steps * unit
