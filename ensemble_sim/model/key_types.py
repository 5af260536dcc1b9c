"""Types of keys that several tables have, each with its check."""

import codecs
import copy
from typing import Annotated, Any, TypeVar

import numpy as np
from pydantic import AfterValidator, BeforeValidator

from ensemble_sim.core.arrays import with_gaps
from ensemble_sim.core.layout import MAX_NODES

_Item = TypeVar("_Item")


def _as_many(value: Any) -> Any:
    return value if isinstance(value, tuple) else () if value is None else (value,)


def _ascending(ends: tuple[float, float]) -> tuple[float, float]:
    if not ends[0] < ends[1]:
        raise ValueError("write [low, high], with low below high")
    return ends


def _known_encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError(f'"{name}" is not an encoding; try "utf-16" or "cp1252"') from None
    return codecs.lookup(name).name


def _own_copy(positions: Any) -> Any:
    """Settings are frozen, so a later change to the caller's array or frame must not reach them."""
    if isinstance(positions, str | tuple):
        return positions
    if isinstance(positions, np.ndarray) and positions.size > 2 * MAX_NODES:
        raise ValueError(f"has more nodes than the limit of {MAX_NODES:,}")
    return with_gaps(positions) if np.ma.isMaskedArray(positions) else copy.deepcopy(positions)


OneOrMany = Annotated[tuple[_Item, ...], BeforeValidator(_as_many)]
Range = Annotated[tuple[float, float], AfterValidator(_ascending)]
Encoding = Annotated[str, AfterValidator(_known_encoding)]
Positions = Annotated[Any, AfterValidator(_own_copy)]
