"""A field given from Python: a function of position, and perhaps of the round and of chance."""

import copy
import inspect
import itertools
import math
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

import numpy as np
from pydantic import model_validator

from ensemble_sim.core.arrays import Array, with_gaps
from ensemble_sim.core.errors import InputError
from ensemble_sim.fields.base import Outline
from ensemble_sim.fields.network import Network
from ensemble_sim.fields.placement import Site
from ensemble_sim.fields.synthetic.family import RandomField, Sampler
from ensemble_sim.fields.synthetic.fixed import FixedField
from ensemble_sim.model.scene import Deployment, Scene, Truth
from ensemble_sim.model.settings import REQUIRED, setting
from ensemble_sim.model.streams import Streams

# About so many nodes are worked out again beside the reference points. A function that depends on
# its other points, as x/x.max() does, shows that at nearly any node.
_CHECKED_NODES = 256
_ROUNDING = 1e-6  # as a share of the largest value; single precision is right to 1e-7


class FunctionField(RandomField, FixedField):
    """f(x, y), or f(positions) with positions as nodes × 2, in meters. On a line, f(x). It may
    also take `t`, the round's index, and `rng`, a NumPy generator, which makes it a random family.

    `t` and `rng` must have no default. A sole parameter named `t` is the position, as in a signal
    f(t). With both, `rng` starts in the same state in every round of a trial, and
    `rng.spawn(t + 1)[t]` gives new draws in each. A function of `rng` must work on arrays.

    A family's mean square, which sets the transmit gain, is estimated to 1% from at most 20,000
    separate draws. Rare events are known less well: one in 50 snapshots, to about 5%.
    """

    kind: str = "function"
    function: Callable[..., Any] = setting(REQUIRED, "From Python: a function of position.")
    line: bool = setting(False, "Lay the nodes on a line, not over an area.")

    @model_validator(mode="after")
    def _check_family_keys(self) -> Self:
        if not _Call(self.function, self.line).is_random and (self.train or self.hold > 1):
            raise ValueError(
                f"{'train' if self.train else 'hold'} applies to a random field; remove it, or "
                "give the function a parameter rng with no default"
            )
        return self

    @property
    def evolves(self) -> bool:
        return "t" in _Call(self.function, self.line).extras

    def site(self, network: Network) -> Site:
        return Site.line(network, self.kind) if self.line else Site.area(network)

    def outline(self, network: Network) -> Outline:
        return self._behaves_as().outline(self, network)

    def stage(self, network: Network, seed: int, rounds: int) -> Callable[[int], Scene]:
        return self._behaves_as().stage(self, network, seed, rounds)

    def _behaves_as(self) -> Any:
        return RandomField if _Call(self.function, self.line).is_random else FixedField

    def sample(self, deployment: Deployment, site: Site, round_index: int) -> Array:
        return _Call(self.function, self.line)(deployment.positions, t=round_index)

    def sampler(self, deployment: Deployment, site: Site) -> Sampler:
        call = _Call(self.function, self.line)
        return lambda random, rounds: (
            call(deployment.positions, t=t, rng=rng) for t, rng in self._chances(random, rounds)
        )

    def _chances(
        self, random: np.random.Generator, rounds: Iterable[int]
    ) -> Iterator[tuple[int, np.random.Generator]]:
        """Each round with its `rng`. A function of t gets one in the same state in every round, so
        that what it draws, such as where a leak starts, holds for the whole trial."""
        trial_seed, evolves = random.integers(2**63), self.evolves
        return ((t, np.random.default_rng(trial_seed) if evolves else random) for t in rounds)

    def truth_at(
        self, points: Deployment, deployment: Deployment, site: Site, streams: Streams
    ) -> Truth:
        """The function is called on nodes and points together. If the nodes then get other values
        than they read, it is no function of position, and so is defined only at the nodes."""
        call, evolves = _Call(self.function, self.line), self.evolves
        # With `rng`, the nodes must all be there and come first, to get the draws that they had.
        step = 1 if call.is_random else math.ceil(deployment.nodes / _CHECKED_NODES)
        both = np.concatenate([deployment.positions[::step], points.positions])

        def sampler(random: np.random.Generator, rounds: Iterable[int]) -> Iterator[Array]:
            for t, rng in self._chances(random, rounds):
                values = call(both, t=t, rng=copy.deepcopy(rng))
                if call.is_random and not evolves:
                    call(deployment.positions, rng=rng)  # moves the stream on as the trial does
                yield from [values] if call.is_random or evolves else itertools.repeat(values)

        snapshots = self.held(sampler, streams)

        def truth(at_nodes: Array) -> Array | None:
            try:
                again, at_points = np.split(next(snapshots), [-points.nodes])
            except Exception as error:
                return _only_at_nodes(f"fails between the nodes ({type(error).__name__})")
            rounding = _ROUNDING * np.nan_to_num(np.abs(at_nodes)).max()
            if not np.allclose(again, at_nodes[::step], 0, rounding, equal_nan=True):
                return _only_at_nodes("depends on which other points it is given")
            return at_points

        return truth


def _only_at_nodes(reason: str) -> Array | None:
    warnings.warn(
        f"field.function {reason}, so its map_mse is the error at the nodes", stacklevel=1
    )
    return None


class _Call:
    """Calls a user's function in the way that its parameters ask for, and checks the result."""

    def __init__(self, function: Callable[..., Any], line: bool) -> None:
        self.function = function
        self.positional, self.by_name = _required_parameters(function)
        # A signal is often written f(t), so a sole parameter of that name is the position.
        names = () if self.positional + self.by_name == ["t"] and self.positional else ("t", "rng")
        self.extras = [name for name in self.positional + self.by_name if name in names]
        places = [name for name in self.positional if name not in names]
        self.takes_coordinates = line or len(places) > 1
        self.is_random = "rng" in self.extras
        if self.extras and (len(places) > 2 - line or set(self.by_name) - set(names)):
            raise ValueError(
                f"the function's parameters with no default are "
                f"{', '.join(self.positional + self.by_name)}; they may be "
                f"{'x' if line else 'x and y'}, t and rng"
            )

    def __call__(self, positions: Array, **extras: Any) -> Array:
        positions = positions.copy()
        if not self.takes_coordinates:
            return _checked(self._at([positions], extras), len(positions))
        try:
            found = self._at(positions.T, extras)
        except (TypeError, ValueError) as error:
            if self.is_random:
                raise InputError(
                    f"field.function failed: {error}. A function that takes rng is called with "
                    "arrays of all the nodes' coordinates, so it needs np.exp, not math.exp"
                ) from error
            # The function may take one point at a time, as math.sin does.
            at_a_point = np.vectorize(lambda *point: self._at(point, extras), otypes=[float])
            found = at_a_point(*positions.T)
        return _checked(found, len(positions))

    def _at(self, place: Iterable[Any], extras: dict[str, Any]) -> Any:
        if not self.extras:
            return self.function(*place)
        coordinates = iter(place)
        in_order = [extras[n] if n in self.extras else next(coordinates) for n in self.positional]
        return self.function(*in_order, **{name: extras[name] for name in self.by_name})


def _required_parameters(function: Callable[..., Any]) -> tuple[list[str], list[str]]:
    """The names of the parameters with no default: those given in order, and those by name only."""
    if isinstance(function, np.ufunc):
        return ["x"] * function.nin, []
    try:
        parameters = inspect.signature(getattr(function, "pyfunc", function)).parameters.values()
    except ValueError:
        return ["x", "y"], []
    required = [each for each in parameters if each.default is each.empty]
    in_order = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
    return (
        [each.name for each in required if each.kind in in_order],
        [each.name for each in required if each.kind == each.KEYWORD_ONLY],
    )


def _checked(found: Any, nodes: int) -> Array:
    values = with_gaps(found) if np.ma.is_masked(found) else np.asarray(found)
    if values.dtype.kind not in "biuf" or values.shape not in ((), (nodes,), (nodes, 1)):
        raise InputError(
            f"field.function must return a real number for each of {nodes:,} nodes, not "
            f"{values.dtype} of the shape {values.shape}; it is called as f(x, y), or as "
            "f(positions) with positions as nodes × 2, and with t and rng if it takes them"
        )
    values = np.broadcast_to(values.ravel(), nodes).astype(float)
    if np.isinf(values).any() or np.isnan(values).all():
        raise InputError("field.function must return finite values, or NaN at some of the nodes")
    return values
