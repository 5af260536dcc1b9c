"""A recording's times: those that its rounds follow, and the steps by which a tracker advances."""

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.model.field import Field
from ensemble_sim.model.training import usual_step
from ensemble_sim.readers.headings import seconds_in


def real_times(field: Field) -> Array | None:
    """The snapshots' dates or, for numbers in a known unit, the time since the first."""
    times = np.asarray(field.times)
    if times.dtype.kind not in "iuf" or not (seconds := seconds_in(field.time_unit)):
        return field.dates
    return np.round((times - times[0]) * (seconds * 1e6)).astype("timedelta64[us]")


def snapshot_times(field: Field, training_count: int) -> Array:
    """The time from the first snapshot to each, in usual steps of the training snapshots.

    Snapshots count as evenly spaced where the recording has no times, or gives them as text, which
    is how the regular output of a model with its own calendar is labeled.
    """
    times = np.asarray(np.arange(field.snapshots) if field.times is None else field.times)
    if times.dtype.kind == "O":
        import pandas as pd

        times = pd.Index(times.tolist()).values
    if times.dtype.kind not in "Mmiuf":
        return np.arange(float(field.snapshots))
    if times.shape != (field.snapshots,) or not np.isfinite(times).all():
        raise InputError(
            f"the field's times must be {field.snapshots:,} dates or numbers, one a snapshot, "
            "with none missing"
        )
    # Only the size of a step matters, so times that count down, such as ages, serve too.
    elapsed = np.abs(np.diff(times, prepend=times[:1])).astype(float).cumsum()
    return elapsed / usual_step(elapsed[: training_count or None])
