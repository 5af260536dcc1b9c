"""The field of recorded values that are given from Python."""

import copy
from typing import Annotated, Any, ClassVar, Self

import numpy as np
import pydantic
from cachetools import LRUCache

from ensemble_sim.core.arrays import with_gaps
from ensemble_sim.fields.node_table import stations_of
from ensemble_sim.fields.recorded.base import RecordedField, reading_key
from ensemble_sim.model.field import Field
from ensemble_sim.model.settings import REQUIRED, setting
from ensemble_sim.readers.keys import ReadKeys


class GivenValues:
    """A copy of the caller's values, kept as they came so that changed keys can read them anew."""

    def __init__(self, source: Any) -> None:
        self.source = source
        self.last_read: LRUCache[Any, Field] = LRUCache(1)

    def __reduce__(self) -> tuple[Any, ...]:
        """What has been read is no setting, so it is neither digested nor sent to a worker."""
        return GivenValues, (self.source,)


def _kept(values: Any) -> GivenValues:
    from ensemble_sim.readers.recording import check_size

    if isinstance(values, GivenValues):
        return values
    first = values[0] if isinstance(values, tuple) and values else values
    if isinstance(first, str):
        raise ValueError('values are numbers; for a file, set kind = "file" and path')
    if isinstance(values, tuple) or np.ma.isMaskedArray(values):
        try:
            values = with_gaps(values)
        except (TypeError, ValueError):
            raise ValueError("must be numbers in rows of one length; mark gaps with NaN") from None
    if hasattr(values, "coords"):  # an xarray object, which may still be on disk
        arrays = values.data_vars.values() if hasattr(values, "data_vars") else [values]
        check_size((sum(array.size for array in arrays),))
        values = values.compute()
    return GivenValues(values if isinstance(values, Field) else copy.deepcopy(values))


class ArrayField(RecordedField):
    """Values in memory, which are read with the same keys as a file."""

    path_keys: ClassVar[tuple[str, ...]] = ("positions",)

    kind: str = "array"
    values: Annotated[GivenValues, pydantic.PlainValidator(_kept)] = setting(
        REQUIRED, "From Python: a Field, a NumPy array, a pandas frame or an xarray array."
    )

    @pydantic.model_validator(mode="after")
    def _report_bad_values_at_once(self) -> Self:
        self.recording()
        return self

    def recording(self) -> Field:
        from ensemble_sim.readers.read import read_source

        source, last_read = self.values.source, self.values.last_read
        if isinstance(source, Field) and not self.model_fields_set & ReadKeys.model_fields.keys():
            return source
        if (key := reading_key(self)) not in last_read:
            last_read[key] = read_source(source, stations_of(self), self)
        return last_read[key]
