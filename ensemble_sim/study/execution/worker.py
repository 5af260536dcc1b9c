"""What runs on a worker: a task, which is a few trials of one case or of several small ones."""

import functools
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np
from cachetools import LRUCache
from numba.core import event

from ensemble_sim.core.errors import InputError
from ensemble_sim.scenario.scenario import Scenario
from ensemble_sim.study.cases import Case, Shared
from ensemble_sim.study.inputs import InputFiles
from ensemble_sim.study.storage.manifest import versions_in_use
from ensemble_sim.study.storage.store import StoredTrial
from ensemble_sim.study.trial import one_blas_thread

# A function of a case and a trial's number, such as `run_trial`. It travels to workers, and its
# result travels back, so both must be small and picklable.
Job = Callable[[Case, int], Any]
Part = tuple[Case, Job, Sequence[int]]  # of a task: a job to run on these trials of a case

# Longer tasks cost less to send, and lose more finished work when a run is interrupted.
TASK_SECONDS = 0.25
_KEPT_STUDIES = 2  # a cluster's worker may serve several runs, and cannot tell when one ends
_KEPT_CASES = 256


@dataclass(frozen=True)
class Batch:
    """The results of a job, for as many of the trials as there was time for."""

    results: list[Any]  # where the job raised or its worker died, a StoredTrial with the error
    seconds: float  # without those spent compiling, which later batches do not spend again
    versions: Mapping[str, str]  # of this package and its libraries, where the job ran


def run_task(parts: Iterable[Part]) -> list[Batch]:
    """A batch for each part in order, until the parts or `TASK_SECONDS` run out."""
    _keep_freed_memory()
    deadline, batches = time.perf_counter() + TASK_SECONDS, []
    with one_blas_thread():
        for part in parts:
            batches.append(_run_batch(*part, deadline))
            if time.perf_counter() > deadline:
                break
    return batches


@functools.cache
def _keep_freed_memory() -> None:
    """Stop glibc from returning a trial's arrays to the system, only to ask for them again.

    It keeps twice the largest block that it has seen freed, if that was under 32 MB. This saves
    15% of a trial of a millisecond, and up to 5% of the bundled scenarios' time.
    """
    np.empty(2**24, np.uint8)


def _run_batch(case: Case, job: Job, trials: Sequence[int], deadline: float) -> Batch:
    start = time.perf_counter()
    results, compiling = [], [0.0]
    with event.install_timer("numba:compiler_lock", compiling.append):
        for trial in trials:
            try:
                results.append(job(case, trial))
            except (Exception, SystemExit) as error:  # a user's decoder may call sys.exit
                kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
                cause = f"{kind}{error}" or repr(error)
                results.append(StoredTrial(trial, case.shared.files.with_original_names(cause)))
            if time.perf_counter() > deadline:
                break
    return Batch(results, time.perf_counter() - start - sum(compiling), versions_in_use())


@dataclass
class Study:
    """All that another process needs to rebuild the cases of a run.

    `contents` holds the input files, for workers that share no disk with the run.
    """

    scenario: Scenario
    files: InputFiles
    contents: Mapping[str, bytes] = field(default_factory=dict)

    def unpack(self) -> "Study":
        """Get ready to give cases, on the worker."""
        if self.contents:
            self._folder = tempfile.TemporaryDirectory(prefix="ensemble-sim-")
            self.files = self.files.unpacked(self.contents, Path(self._folder.name))
            self.contents = {}
        self._shared, self._points = Shared(self.files), self.scenario.sweep_points()
        self._cases: LRUCache[str, Case] = LRUCache(_KEPT_CASES)
        return self

    def case(self, point: int, scheme: str, changes: Mapping[str, Any]) -> Case:
        key = repr((point, scheme, changes))
        if key not in self._cases:
            scenario = self.scenario.at(self._points[point])
            self._cases[key] = Case.of(scenario, scheme, point, changes, self._shared)
        return self._cases[key]


_studies: LRUCache[str, Study] = LRUCache(_KEPT_STUDIES)
_studies_lock = threading.Lock()


def run_remotely(
    name: str, study: bytes | None, parts: list[tuple[tuple[int, str, Any], Job, Sequence[int]]]
) -> list[Batch] | None:
    """Run a task in another process. Its parts name their cases by point, scheme and changes.

    A worker keeps the run's Study under `name`. That may be large, so it is sent, pickled, only
    once a worker asks for it by returning None.
    """
    with _studies_lock:
        if name not in _studies:
            if study is None:
                return None
            _studies[name] = cloudpickle.loads(study).unpack()
        kept = _studies[name]

    def case(which: tuple[int, str, Any]) -> Case:
        with _studies_lock:
            return kept.case(*which)

    # Building a case may read a file, so each is built only if its turn comes.
    return run_task((case(which), job, trials) for which, job, trials in parts)
