"""How much memory this process may use: the machine's, or less in a container or under `ulimit`."""

import contextlib
import math
from pathlib import Path
from typing import NamedTuple

import psutil

_OWN_GROUPS = Path("/proc/self/cgroup")
_ALL_GROUPS = Path("/sys/fs/cgroup")
# Address space that a run reserves later without filling it: the libraries that it has yet to load,
# and the stacks and buffers of its threads. More refuses runs that would just have fitted.
_LATER_RESERVATIONS = 5e8


class Limit(NamedTuple):
    """A number of bytes, and what sets it, in words for a message."""

    size: float
    source: str


def shared_limit() -> Limit:
    """The memory of this process and its local workers together."""
    return min(
        Limit(psutil.virtual_memory().total, "this machine has"),
        Limit(_control_group_limit(), "this container or job allows"),
    )


def process_limit() -> Limit:
    """The memory of this process alone."""
    return min(shared_limit(), Limit(_resource_limit(), "ulimit leaves"))


def _control_group_limit() -> float:
    """Linux's limit on a container or a batch job. Those of enclosing groups hold as well."""
    try:
        groups = [line.split(":", 2) for line in _OWN_GROUPS.read_text().splitlines()]
    except OSError:
        return math.inf
    limit = math.inf
    for _, controllers, group in groups:
        if controllers == "":  # version 2 of control groups
            root, name = _ALL_GROUPS, "memory.max"
        elif "memory" in controllers.split(","):
            root, name = _ALL_GROUPS / "memory", "memory.limit_in_bytes"
        else:
            continue
        own = Path(group.lstrip("/"))
        for folder in (own, *own.parents):
            with contextlib.suppress(OSError, ValueError):  # no such file, or the word "max"
                limit = min(limit, int((root / folder / name).read_text()))
    return limit


def _resource_limit() -> float:
    """What `ulimit -v` and `ulimit -d` leave, since they also count what is only reserved."""
    if not psutil.LINUX:
        return math.inf
    process = psutil.Process()
    used = process.memory_info()
    limit = math.inf
    for resource, counted in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
        if (allowed := process.rlimit(resource)[0]) != psutil.RLIM_INFINITY:
            limit = min(limit, allowed - max(counted - used.rss, 0) - _LATER_RESERVATIONS)
    return max(limit, 0.0)
