"""Digests of the Python objects in a scenario: arrays, and a user's functions and classes.

No digest of Python code can be complete, since code may import, look up or open anything. This one
tells apart what plainly differs, in one pass over the objects. The replay of a stored trial, in
`storage/replay.py`, catches what it misses.
"""

import functools
import hashlib
import inspect
import os
import site
import sys
import sysconfig
import types
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

DIGITS = 16  # hexadecimal, so two different values collide once in 10¹⁹
_INSTALLED = (
    sysconfig.get_path("stdlib"),
    *site.getsitepackages(),
    site.getusersitepackages(),
    os.path.dirname(os.path.dirname(__file__)) + os.sep,
)
_SCALAR = str | bytes | int | float | complex | np.generic | None


def digest(value: Any) -> str:
    """A digest that is equal for equal values, in any process.

    A user's function counts by its code and by the values that it names, but not by its line
    numbers. An installed library's function or class counts by its name.
    """
    total = hashlib.sha256()
    # Each object is visited once, and later counts by its place in the order of visits. The
    # objects are held here because Python may give a discarded object's id to another.
    visited: dict[int, tuple[int, Any]] = {}
    waiting = [value]
    while waiting:
        item = waiting.pop()
        if isinstance(item, _SCALAR):
            total.update(f"{type(item).__name__} {item!r}\0".encode())
        elif id(item) in visited:
            total.update(f"visit {visited[id(item)][0]}\0".encode())
        else:
            visited[id(item)] = len(visited), item
            if isinstance(item, np.ndarray) and not item.dtype.hasobject:
                total.update(f"{item.dtype}{item.shape}\0".encode())
                total.update(np.ascontiguousarray(item).reshape(-1).view(np.uint8).data)
            else:
                parts = _parts(item)
                total.update(f"{type(item).__name__} of {len(parts)}\0".encode())
                waiting += parts
    return total.hexdigest()[:DIGITS]


def _parts(value: Any) -> list[Any]:
    """The values that an object is made of."""
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, set | frozenset):
        # A set's order differs between processes, and only plain members can be put in order.
        return [len(value), *sorted(repr(item) for item in value if isinstance(item, _SCALAR))]
    if isinstance(value, types.CodeType):
        return [value.co_code, *value.co_consts, *value.co_names]
    if isinstance(value, types.ModuleType):
        return [value.__name__]
    if isinstance(value, types.MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, types.FunctionType):
        return _function_parts(value)
    if isinstance(value, type):
        return _class_parts(value)
    if isinstance(value, property):
        return [value.fget]
    if isinstance(value, functools.cached_property):
        return [value.func]
    try:
        if callable(value) and hasattr(value, "__wrapped__"):  # compiled, cached or static
            return [value.__wrapped__]
        reduced = value.__reduce_ex__(4)  # the parts that pickle would save
    except Exception:  # a lock, an open file or a pointer, which holds no setting
        return [type(value)]
    if isinstance(reduced, str):
        return [reduced]
    return [list(part) if isinstance(part, Iterator) else part for part in reduced]


def _function_parts(function: types.FunctionType) -> list[Any]:
    captured = list(map(_contents, function.__closure__ or ()))
    # `functools.wraps` copies `__module__` from the wrapped function, but not the globals.
    module = function.__globals__.get("__name__", "")
    if _is_installed(module):
        return [module.partition(".")[0], function.__qualname__, captured]
    names = sorted(set(_names(function.__code__)))
    used = [function.__globals__[name] for name in names if name in function.__globals__]
    return [function.__code__, function.__defaults__, function.__kwdefaults__, used, captured]


def _contents(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # the enclosing function has not set this variable
        return None


def _names(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names(constant)


def _class_parts(cls: type) -> list[Any]:
    if _is_installed(cls.__module__):
        # The package stands in for the module, as a new release may move a class within it.
        return [cls.__module__.partition(".")[0], cls.__qualname__]
    members = {
        name: member
        for name, member in vars(cls).items()
        if inspect.isfunction(member) or not name.startswith(("__", "_abc_", "_is_"))
    }
    return [cls.__name__, *cls.__bases__, members]


def _is_installed(module_name: str) -> bool:
    if module_name == "__main__":
        return False
    source = getattr(sys.modules.get(module_name), "__file__", None)
    return module_name in sys.builtin_module_names or (source or "").startswith(_INSTALLED)
