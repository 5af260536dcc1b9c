"""What runs on a worker: a few trials of one case."""

import functools
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cloudpickle

from ensemble_sim.core.errors import InputError
from ensemble_sim.scenario.keys import input_files
from ensemble_sim.scenario.scenario import Scenario
from ensemble_sim.study.cases import Case
from ensemble_sim.study.staging import StagedFields
from ensemble_sim.study.storage.store import StoredTrial
from ensemble_sim.study.trial import one_blas_thread, run_trial

_KEPT_STUDIES = 2
_KEPT_CASES = 256


@dataclass(frozen=True)
class Task:
    """`parcel` is the pickled Study. It may be large, so it travels only when a worker asks."""

    study: str
    point: int
    scheme: str
    changes: Mapping[str, Any]
    trials: Sequence[int]
    keep_example: bool
    seconds: float
    parcel: bytes | None = None


@dataclass(frozen=True)
class Batch:
    outcomes: list[StoredTrial]
    seconds: float


@dataclass
class Study:
    """A scenario, with the contents of its input files for workers that have no shared disk."""

    scenario: Scenario
    files: Mapping[str, bytes]
    _cases: dict[str, Case] = field(default_factory=dict)

    @functools.cached_property
    def _fields(self) -> StagedFields:
        return StagedFields()

    @functools.cached_property
    def _folder(self) -> tempfile.TemporaryDirectory[str]:
        folder = tempfile.TemporaryDirectory(prefix="ensemble-sim-")
        for path, content in self.files.items():
            Path(folder.name, self._local_name(path)).write_bytes(content)
        return folder

    def _local_name(self, path: str) -> str:
        return f"{list(self.files).index(path)}-{Path(path).name}"

    def case(self, task: Task) -> Case:
        key = repr((task.point, task.scheme, task.changes))
        if key not in self._cases:
            if len(self._cases) > _KEPT_CASES:
                self._cases.clear()
            scenario = self.scenario.at(self.scenario.sweep_points()[task.point])
            copies = {
                name: str(Path(self._folder.name, self._local_name(path)))
                for name, path in input_files(scenario).items()
                if path in self.files
            }
            self._cases[key] = Case.of(
                scenario, task.scheme, task.point, {**task.changes, **copies}, self._fields
            )
        return self._cases[key]


_studies: dict[str, Study] = {}
_studies_lock = threading.Lock()


def run_task(task: Task) -> Batch | None:
    """None asks for the task again, with its parcel."""
    with _studies_lock:
        if task.study not in _studies:
            if task.parcel is None:
                return None
            if len(_studies) >= _KEPT_STUDIES:
                del _studies[next(iter(_studies))]
            _studies[task.study] = cloudpickle.loads(task.parcel)
        case = _studies[task.study].case(task)
    return run_batch(case, task.trials, task.keep_example, task.seconds)


def run_batch(case: Case, trials: Sequence[int], keep_example: bool, seconds: float) -> Batch:
    """Run trials in order, and hand back those that are done once `seconds` have passed."""
    start = time.perf_counter()
    outcomes = []
    with one_blas_thread():
        for trial in trials:
            try:
                outcomes.append(run_trial(case, trial, keep_example and trial == 0))
            except Exception as error:
                kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
                outcomes.append(StoredTrial(trial, f"{kind}{error}" or repr(error)))
            if time.perf_counter() - start > seconds:
                break
    return Batch(outcomes, time.perf_counter() - start)
