"""Digests of what results depend on besides plain settings: files, arrays and users' code."""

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

from ensemble_sim.core.errors import InputError

_INSTALLED = (
    sysconfig.get_path("stdlib"),
    *site.getsitepackages(),
    site.getusersitepackages(),
    os.path.dirname(os.path.dirname(__file__)) + os.sep,
)
_DIGITS = 16


def file_digest(key: str, path: str) -> str:
    try:
        status = os.stat(path)
        return _content_digest(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    except OSError as error:
        raise InputError(f"{key}: cannot read {path}: {error.strerror}") from None


@functools.lru_cache(maxsize=256)
def _content_digest(path: str, *_version: int) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:_DIGITS]


def digest(value: Any) -> str:
    """Equal for equal values in any process. A user's function counts by its code and by all it
    refers to, but not by its line numbers; an installed library's counts by its name."""
    total = hashlib.sha256()
    for piece in _pieces(value, {}):
        total.update(piece.encode() + b"\0" if isinstance(piece, str) else piece)
    return total.hexdigest()[:_DIGITS]


def _pieces(value: Any, path: dict[int, Any]) -> Iterator[Any]:
    yield type(value).__name__
    if isinstance(value, str | bytes | int | float | complex | np.generic | None):
        yield repr(value)
    elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
        yield f"{value.dtype}{value.shape}"
        yield np.ascontiguousarray(value).reshape(-1).view(np.uint8)
    elif id(value) not in path:
        path[id(value)] = value
        for part in _parts(value):
            yield from _pieces(part, path)
        del path[id(value)]
        yield "end"


def _parts(value: Any) -> list[Any]:
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, set | frozenset):
        return sorted(map(digest, value))
    if isinstance(value, types.CodeType):
        return [value.co_code, value.co_consts, value.co_names]
    if isinstance(value, types.ModuleType):
        return [value.__name__]
    if isinstance(value, types.MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, property):
        return [value.fget]
    if isinstance(value, functools.cached_property):
        return [value.func]
    if isinstance(value, types.FunctionType):
        return _function_parts(value)
    if isinstance(value, type):
        return _class_parts(value)
    if callable(value) and hasattr(value, "__wrapped__"):  # compiled, cached or static
        return [value.__wrapped__]
    try:
        reduced = value.__reduce_ex__(4)
    except TypeError:  # a lock or an open file, which holds no setting
        return [type(value)]
    if isinstance(reduced, str):
        return [reduced]
    return [list(part) if isinstance(part, Iterator) else part for part in reduced]


def _is_installed(module_name: str | None) -> bool:
    if module_name == "__main__":
        return False
    source = getattr(sys.modules.get(module_name or ""), "__file__", None)
    return module_name in sys.builtin_module_names or (source or "").startswith(_INSTALLED)


def _package_of(definition: Any) -> str:
    """Not the module, since a new release of a library may move a class from one to another."""
    return definition.__module__.partition(".")[0]


def _function_parts(function: types.FunctionType) -> list[Any]:
    captured = [cell.cell_contents for cell in function.__closure__ or ()]
    if _is_installed(function.__module__):
        return [_package_of(function), function.__qualname__, captured]
    names = sorted(set(_names(function.__code__)))
    used = [function.__globals__[name] for name in names if name in function.__globals__]
    for item in (reached := used + captured):  # grows, to follow package.module.name
        if inspect.ismodule(item) and not _is_installed(item.__name__):
            members = [vars(item)[name] for name in names if name in vars(item)]
            reached += [m for m in members if not any(m is seen for seen in reached)]
    return [function.__code__, function.__defaults__, function.__kwdefaults__, reached]


def _names(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names(constant)


def _class_parts(cls: type) -> list[Any]:
    if _is_installed(cls.__module__):
        return [_package_of(cls), cls.__qualname__]
    members = {
        name: member
        for name, member in vars(cls).items()
        if inspect.isfunction(member) or not name.startswith(("__", "_abc_", "_is_"))
    }
    return [cls.__name__, cls.__bases__, members]
