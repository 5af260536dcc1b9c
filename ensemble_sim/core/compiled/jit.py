"""`kernel`, the decorator that compiles every inner loop of the package with Numba."""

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

# A value for `fastmath` that lets sums be reordered, and so vectorized. Unlike fastmath=True, it
# keeps NaN and infinity meaningful.
REORDER = {"reassoc", "contract", "arcp", "nsz"}


def kernel(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Compile a function on its first call, with the GIL released. `options` go to `numba.njit`.

    The machine code is cached on disk, if there is a folder that can be written.
    """
    if function is None:
        return functools.partial(kernel, **options)
    # Numba does not notice when a kernel imported from another file is edited, and would load stale
    # code. It names the cache file after __qualname__, so a digest of those files goes there.
    function.__qualname__ += _imported_kernels_digest(function.__module__)
    compiled = numba.njit(nogil=True, error_model="numpy", **options)(function)
    with contextlib.suppress(RuntimeError):
        compiled.enable_caching()
    return compiled


@functools.cache
def _imported_kernels_digest(module: str) -> str:
    """A checksum of the files from which `module` imports kernels, directly or through others."""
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
