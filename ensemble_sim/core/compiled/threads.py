"""Threads for one large problem whose parts do not depend on each other."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numba

# Each thread must get at least this much work. With less, starting it would cost more than it
# saves.
_NANOSECONDS_WORTH_A_THREAD = 1e6


def thread_limit() -> int:
    """NUMBA_NUM_THREADS as it is now, or else the cores that this process may use."""
    stated = os.environ.get("NUMBA_NUM_THREADS")
    return max(1, int(stated or numba.config.NUMBA_DEFAULT_NUM_THREADS))  # type: ignore[attr-defined]


def share_out(job: Callable[[int, int], object], count: int, nanoseconds: float) -> None:
    """Call `job(first, last)` on ranges that cover 0:count, on threads if the work repays them.

    `nanoseconds` is a guess at the whole job's time. An item's result must not depend on which
    others share its range; then no result depends on the number of threads.
    """
    worth = nanoseconds / _NANOSECONDS_WORTH_A_THREAD
    if worth < 2 or (threads := min(int(worth), count, thread_limit())) < 2:
        job(0, count)
        return
    edges = [count * part // threads for part in range(threads + 1)]
    # Each call makes its own pool, because the threads of a lasting one would be lost in a fork.
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(job, edges[:-1], edges[1:]))
