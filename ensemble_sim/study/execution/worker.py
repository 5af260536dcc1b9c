"""What runs on a worker: one job, for a few trials of one case."""

import functools
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle
from cachetools import LRUCache

from ensemble_sim.core.errors import InputError
from ensemble_sim.scenario.scenario import Scenario
from ensemble_sim.study.cases import Case, Shared
from ensemble_sim.study.inputs import InputFiles
from ensemble_sim.study.storage.manifest import versions_in_use
from ensemble_sim.study.trial import one_blas_thread

# A function of a case and a trial's number, such as `run_trial`. It travels to workers, and its
# result travels back, so both must be small and picklable.
Job = Callable[[Case, int], Any]

# Longer batches cost less to send, and lose more finished work when a run is interrupted.
BATCH_SECONDS = 0.25
_KEPT_STUDIES = 2  # a cluster's worker may serve several runs, and cannot tell when one ends
_KEPT_CASES = 256


class Failure(NamedTuple):
    """Takes the place of a job's result, when the job raised or its worker died."""

    cause: str


@dataclass(frozen=True)
class Batch:
    """The results of a job, for as many of the trials as there was time for."""

    results: list[Any]
    seconds: float
    versions: Mapping[str, str]  # of this package and its libraries, where the job ran


def run_batch(case: Case, job: Job, trials: Sequence[int]) -> Batch:
    """Run the job on trials in order, until they or `BATCH_SECONDS` run out."""
    start = time.perf_counter()
    results = []
    with one_blas_thread():
        for trial in trials:
            try:
                results.append(job(case, trial))
            except (Exception, SystemExit) as error:  # a user's decoder may call sys.exit
                kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
                cause = f"{kind}{error}" or repr(error)
                results.append(Failure(case.shared.files.with_original_names(cause)))
            if time.perf_counter() - start > BATCH_SECONDS:
                break
    return Batch(results, time.perf_counter() - start, versions_in_use())


@dataclass
class Study:
    """All that another process needs to rebuild the cases of a run.

    `contents` holds the input files, for workers that share no disk with the run.
    """

    scenario: Scenario
    files: InputFiles
    contents: Mapping[str, bytes] = field(default_factory=dict)

    @functools.cached_property
    def _shared(self) -> Shared:
        if not self.contents:
            return Shared(self.files)
        self._folder = tempfile.TemporaryDirectory(prefix="ensemble-sim-")
        contents, self.contents = self.contents, {}
        return Shared(self.files.unpacked(contents, Path(self._folder.name)))

    @functools.cached_property
    def _points(self) -> list[dict[str, Any]]:
        return self.scenario.sweep_points()

    @functools.cached_property
    def _cases(self) -> LRUCache[str, Case]:
        return LRUCache(_KEPT_CASES)

    def case(self, point: int, scheme: str, changes: Mapping[str, Any]) -> Case:
        key = repr((point, scheme, changes))
        if key not in self._cases:
            scenario = self.scenario.at(self._points[point])
            self._cases[key] = Case.of(scenario, scheme, point, changes, self._shared)
        return self._cases[key]


@dataclass(frozen=True)
class Task:
    """A batch, as it is sent to another process."""

    study: str  # the name under which a worker keeps the run's Study
    point: int
    scheme: str
    changes: Mapping[str, Any]
    job: Job
    trials: Sequence[int]
    pickled_study: bytes | None  # it may be large, so it is sent only until workers have it


_studies: LRUCache[str, Study] = LRUCache(_KEPT_STUDIES)
_studies_lock = threading.Lock()


def run_task(task: Task) -> Batch | None:
    """Run a batch in another process. None asks for the task again, with its study."""
    with _studies_lock:
        if task.study not in _studies:
            if task.pickled_study is None:
                return None
            _studies[task.study] = cloudpickle.loads(task.pickled_study)
        case = _studies[task.study].case(task.point, task.scheme, task.changes)
    return run_batch(case, task.job, task.trials)
