"""Fields given from Python: recorded values, or a function of position."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pydantic

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.fields.network import Network
from ensemble_sim.fields.placement import Site
from ensemble_sim.fields.readers.keys import ReadKeys
from ensemble_sim.fields.recorded import RecordedField
from ensemble_sim.fields.still import StillField
from ensemble_sim.model.field import Field
from ensemble_sim.model.scene import Deployment
from ensemble_sim.model.settings import REQUIRED, setting


class ArrayField(RecordedField):
    """Values in memory. The keys of a file may stand beside them, and are applied at once."""

    kind: str = "array"
    values: pydantic.InstanceOf[Field] = setting(
        REQUIRED, "From Python: a Field, a NumPy array, a pandas frame or an xarray array."
    )

    @pydantic.model_validator(mode="wrap")
    @classmethod
    def _read(cls, table: Any, validate: Callable[[Any], Any]) -> Any:
        from ensemble_sim.fields.read import read_field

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


class FunctionField(StillField):
    """f(x, y), or f(positions) with positions as nodes × 2, in meters. On a line, f(x)."""

    kind: str = "function"
    function: Callable[..., Any] = setting(REQUIRED, "From Python: a function of position.")
    line: bool = setting(False, "Lay the nodes on a line, not over an area.")

    def site(self, network: Network) -> Site:
        return Site.line(network, self.kind) if self.line else Site.area(network)

    def sample(self, deployment: Deployment, site: Site) -> Array:
        positions = deployment.positions.copy()
        if self.line or _required_arguments(self.function) > 1:
            try:
                found = self.function(*positions.T)
            except (TypeError, ValueError):  # it may take one point at a time, as math.sin does
                found = np.vectorize(self.function, otypes=[float])(*positions.T)
        else:
            found = self.function(positions)
        values = np.asarray(found)
        if values.dtype.kind not in "biuf" or values.shape not in (
            (),
            (site.nodes,),
            (site.nodes, 1),
        ):
            raise InputError(
                f"field.function must return a real number for each of {site.nodes:,} nodes, not "
                f"{values.dtype} of the shape {values.shape}; it is called as f(x, y), or as "
                "f(positions) with positions as nodes × 2"
            )
        values = np.broadcast_to(values.ravel(), site.nodes).astype(float)
        if np.isinf(values).any() or np.isnan(values).all():
            raise InputError(
                "field.function must return finite values, or NaN at some of the nodes"
            )
        return values


def _required_arguments(function: Callable[..., Any]) -> int:
    if isinstance(function, np.ufunc):
        return function.nin
    try:
        parameters = inspect.signature(getattr(function, "pyfunc", function)).parameters.values()
    except ValueError:
        return 2
    positional = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
    return sum(each.kind in positional and each.default is each.empty for each in parameters)
