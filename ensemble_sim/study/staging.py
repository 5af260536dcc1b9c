"""Fields that have been laid out for a run, with all that was fitted to their training data."""

import threading
from collections.abc import Callable

from cachetools import LRUCache

from ensemble_sim.core.memory import process_limit
from ensemble_sim.model.scene import Scene

Scenes = Callable[[int], Scene]  # gives the scene of a trial

# The most bytes that kept fields take, and their largest share of the memory. More keeps the fits
# of a larger sweep, and leaves less to each worker's trials.
_KEPT_BYTES, _KEPT_SHARE = 1e9, 1 / 8


class StagedFields:
    """Keeps each field of a run, so that its fits are made once and end with the run.

    When the fields would take over `capacity` bytes, the one unused for longest is dropped.
    That costs time and changes no number.
    """

    def __init__(self) -> None:
        self.capacity = max(1.0, min(_KEPT_BYTES, _KEPT_SHARE * process_limit().size))
        self._kept: LRUCache[str, tuple[Scenes, float]] = LRUCache(
            self.capacity, getsizeof=lambda entry: entry[1]
        )
        self._lock = threading.Lock()

    def get(self, key: str, stage: Callable[[], Scenes], size: float) -> Scenes:
        """The field kept under `key`, or else `stage()`, which takes about `size` bytes."""
        with self._lock:
            if key not in self._kept:
                # The field in use is always kept, however large it is.
                self._kept[key] = stage(), min(size, self.capacity)
            return self._kept[key][0]
