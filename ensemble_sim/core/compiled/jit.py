"""The decorator that every compiled kernel uses."""

import contextlib
import functools
import inspect
import sys
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core.extending import _Intrinsic
from numba.extending import is_jitted

# Lets sums vectorize, but keeps NaN and infinity meaningful, which fastmath=True does not.
REORDER = {"reassoc", "contract", "arcp", "nsz"}


def kernel(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Compile on first call, release the GIL, and cache on disk where a folder can be written."""
    if function is None:
        return functools.partial(kernel, **options)
    # Numba names the cache file after this, and would not notice an edit to an imported callee.
    function.__qualname__ += _imported_kernels_digest(function.__module__)
    compiled = numba.njit(nogil=True, error_model="numpy", **options)(function)
    with contextlib.suppress(RuntimeError):
        compiled.enable_caching()
    return compiled


@functools.cache
def _imported_kernels_digest(module: str) -> str:
    sources = {
        item.__module__
        for item in vars(sys.modules[module]).values()
        if is_jitted(item) or isinstance(item, _Intrinsic)
    } - {module}
    digest = 0
    for name in sorted(sources):
        source = Path(inspect.getfile(sys.modules[name])).read_bytes()
        digest = zlib.crc32(source + _imported_kernels_digest(name).encode(), digest)
    return f"_{digest:08x}" if sources else ""
