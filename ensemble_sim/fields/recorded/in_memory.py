"""Fields given from Python: recorded values, or a function of position."""

from collections.abc import Callable, Mapping
from typing import Any

import pydantic

from ensemble_sim.fields.recorded.base import RecordedField
from ensemble_sim.model.field import Field
from ensemble_sim.model.settings import REQUIRED, setting
from ensemble_sim.readers.keys import ReadKeys


class ArrayField(RecordedField):
    """Values in memory. The keys of a file may stand beside them, and are applied at once."""

    kind: str = "array"
    values: pydantic.InstanceOf[Field] = setting(
        REQUIRED, "From Python: a Field, a NumPy array, a pandas frame or an xarray array."
    )

    @pydantic.model_validator(mode="wrap")
    @classmethod
    def _read(cls, table: Any, validate: Callable[[Any], Any]) -> Any:
        from ensemble_sim.readers.read import read_field

        if not isinstance(table, Mapping) or "values" not in table:
            return validate(table)
        keys = {key: value for key, value in table.items() if key in ReadKeys.model_fields}
        rest = {key: value for key, value in table.items() if key not in keys}
        if isinstance(rest["values"], str):
            raise ValueError('values are numbers; for a file, set kind = "file" and path')
        if keys or not isinstance(rest["values"], Field):
            rest["values"] = read_field(rest["values"], **keys)
        return validate(rest)

    def recording(self) -> Field:
        return self.values
