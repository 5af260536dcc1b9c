"""Running a whole study."""

import contextlib
import os
from numbers import Integral
from pathlib import Path
from typing import Any

from ensemble_sim.core.errors import InputError
from ensemble_sim.scenario.files import Source, load
from ensemble_sim.study.cases import Case, cases_of
from ensemble_sim.study.checks import check_study
from ensemble_sim.study.execution.dispatch import Dispatcher
from ensemble_sim.study.execution.pools import LocalPool, Pool, borrowed_pool, connect
from ensemble_sim.study.execution.progress import announce_compiling, progress_report, say
from ensemble_sim.study.execution.runner import Runner
from ensemble_sim.study.execution.this_process import ThisProcess
from ensemble_sim.study.execution.worker import Failure, Study
from ensemble_sim.study.inputs import copied_inputs
from ensemble_sim.study.results.results import Results
from ensemble_sim.study.search.requirements import search_tables
from ensemble_sim.study.search.seeker import expected_probes, search_all
from ensemble_sim.study.sizes import workers_that_fit
from ensemble_sim.study.storage.folder import FolderTakenError, begin, claim
from ensemble_sim.study.storage.manifest import manifest_of
from ensemble_sim.study.storage.replay import replays
from ensemble_sim.study.storage.store import Store, StoredTrial
from ensemble_sim.study.trial import one_blas_thread

MAX_WORKERS = 1024


def run(
    scenario: Source,
    *,
    out: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    executor: Any = None,
    scheduler: str | None = None,
    progress: bool = False,
    figures: bool = True,
) -> Results:
    """Run every trial of every scheme at every sweep point, and the search if there is one.

    The numbers are the same wherever the trials run, and after any interruption.

    Parameters
    ----------
    scenario : str, path, dict or Scenario
        Anything that `load` takes.
    out : str or path, optional
        A folder in which to store trials as they finish, and to write the tables and figures. A
        second run on it computes only what is missing. With no folder, nothing is written.
    workers : int, optional
        How many local processes run trials; 1 is this process. By default a short run stays in
        this process, and a long one moves to every core. With `executor`, how many workers it has.
    executor : concurrent.futures.Executor or distributed.Client, optional
        Runs the trials in place of local processes. It stays open afterwards.
    scheduler : str, optional
        The address of a Dask scheduler whose workers run the trials.
    progress : bool, default False
        Whether to show notes on the field, and a progress bar.
    figures : bool, default True
        Whether to draw the figures into `out`.

    Returns
    -------
    Results
        A trial that raises does not stop the run: it is listed in `Results.failures`.

    Raises
    ------
    InputError
        Before any work, if the scenario cannot run or `out` holds another study's results.

    Examples
    --------
    >>> import ensemble_sim as es
    >>> results = es.run(es.load("blocks").replace({"trials": 2}))
    >>> results.trials[["scheme", "trial"]].values.tolist()
    [['paper', 0], ['paper', 1], ['points', 0], ['points', 1]]
    """
    scenario = load(scenario)
    if workers is not None and not (isinstance(workers, Integral) and 1 <= workers <= MAX_WORKERS):
        raise InputError(f"workers must be a whole number from 1 to {MAX_WORKERS}, not {workers}")
    if executor is not None and scheduler is not None:
        raise InputError("give an executor or a scheduler, not both")
    if executor is not None and not hasattr(executor, "submit"):
        raise InputError("executor must be an executor or a Dask client; an address is scheduler=")
    if progress:
        announce_compiling()
    folder = None if out is None else Path(out).expanduser()

    with contextlib.ExitStack() as stack:
        files = stack.enter_context(copied_inputs())
        cases = cases_of(scenario, files)
        with one_blas_thread():  # the checks draw fields that the trials then use
            check_study(scenario, cases)
        manifest = manifest_of(scenario, cases)
        store = stack.enter_context(claim(folder, manifest))
        if progress:
            for note in dict.fromkeys(note for case in cases for note in case.outline.notes):
                say(note)

        with contextlib.ExitStack() as working:
            if scheduler is not None:
                executor = working.enter_context(connect(scheduler))
            dispatcher = _dispatcher(Study(scenario, files), cases, workers, executor, progress)
            working.callback(dispatcher.close)
            runner = Runner(store, dispatcher, working.enter_context(progress_report(progress)))
            if difference := _replay(runner, store, cases):
                raise FolderTakenError(f"{folder} holds results that do not repeat: {difference}")
            begin(store, manifest)
            runner.foreseen = expected_probes(cases) if scenario.search else 0
            runner.complete((case, case.scenario.trials) for case in cases)
            if scenario.search:
                store.set_notes(
                    search=search_tables(manifest, search_all(cases, store, runner.complete))
                )
                runner.foreseen = 0
                runner.report()

        results = Results(store, computed=runner.done, scenario=scenario)
        if folder:
            results.save(folder, figures)
    return results


def _replay(runner: Runner, store: Store, cases: list[Case]) -> str:
    """Run a stored trial of each scheme again, and say how the first that has changed differs."""
    stored = list(replays(store, cases))
    runner.tune(replay.case for replay in stored)
    again = runner.call([(case, runner.trial_job(case), trial) for case, trial, _ in stored])
    differences = (
        replay.difference(StoredTrial(replay.trial, new.cause) if isinstance(new, Failure) else new)
        for replay, new in zip(stored, again, strict=True)
    )
    return next(filter(None, differences), "")


def _dispatcher(
    study: Study, cases: list[Case], workers: int | None, executor: Any, verbose: bool
) -> Dispatcher:
    """Choose where trials run."""
    if executor is not None:
        return Dispatcher(borrowed_pool(executor, workers, study))
    fitting = workers_that_fit(cases)

    def local_pool() -> Pool:
        import loky

        count = workers or min(loky.cpu_count(), fitting)
        return LocalPool(count, study, verbose) if count > 1 else ThisProcess()

    if workers is None:
        return Dispatcher(ThisProcess(), larger_pool=local_pool)
    if workers > fitting:
        raise InputError(f"workers: the memory holds {fitting} for this study, not {workers}")
    return Dispatcher(local_pool())
