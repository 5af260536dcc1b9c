"""Fields that have been laid out for a run, with all that was fitted to their training data."""

import functools
import threading
from collections.abc import Callable

from cachetools import LRUCache

from ensemble_sim.core.memory import process_limit
from ensemble_sim.fields.base import Outline
from ensemble_sim.model.scene import Scene

Scenes = Callable[[int], Scene]  # gives the scene of a trial

# The most bytes that kept fields take, and their largest share of the memory. More keeps the fits
# of a larger sweep, and leaves less to each worker's trials.
_KEPT_BYTES, _KEPT_SHARE = 1e9, 1 / 8


def kept_bytes() -> float:
    return max(1.0, min(_KEPT_BYTES, _KEPT_SHARE * process_limit().size))


def field_bytes(outline: Outline) -> float:
    """The most memory that a field takes, with all that is learned from its training snapshots.

    It counts float64 copies: 40 of a snapshot for laying out the nodes and drawing it, and 10 of
    the training snapshots, or 3 of a recording that has none.
    """
    snapshots = outline.training_snapshots
    copies = 40 + (10 * snapshots or 3 * (outline.recorded_rounds or 0))
    return 8.0 * (outline.nodes * copies + outline.recorded_values)


class StagedFields:
    """Keeps each field of a run, so that its fits are made once and end with the run.

    When the fields would take over `kept_bytes()`, the one unused for longest is dropped.
    That costs time and changes no number.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()

    @functools.cached_property
    def _kept(self) -> LRUCache[str, tuple[Scenes, float]]:
        return LRUCache(kept_bytes(), getsizeof=lambda entry: entry[1])

    def get(self, key: str, stage: Callable[[], Scenes], size: float) -> Scenes:
        """The field kept under `key`, or else `stage()`, which takes about `size` bytes."""
        with self._lock:
            if key not in self._kept:
                # The field in use is always kept, however large it is.
                self._kept[key] = stage(), min(size, self._kept.maxsize)
            return self._kept[key][0]
