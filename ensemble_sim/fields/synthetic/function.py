"""A field given from Python as a function of position."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.fields.network import Network
from ensemble_sim.fields.placement import Site
from ensemble_sim.fields.synthetic.static import StaticField
from ensemble_sim.model.scene import Deployment
from ensemble_sim.model.settings import REQUIRED, setting


class FunctionField(StaticField):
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
