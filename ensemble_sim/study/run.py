"""Running a whole study."""

import contextlib
import os
import warnings
from numbers import Integral
from pathlib import Path
from typing import Any

from ensemble_sim.core.errors import InputError
from ensemble_sim.scenario.files import Source, load
from ensemble_sim.study.cases import Case, cases_of
from ensemble_sim.study.checks import check_study
from ensemble_sim.study.execution.dispatch import Dispatcher
from ensemble_sim.study.execution.pools import LocalPool, Pool, borrowed_pool, connect
from ensemble_sim.study.execution.progress import announce_compiling, progress_report
from ensemble_sim.study.execution.runner import Runner
from ensemble_sim.study.execution.worker import Study
from ensemble_sim.study.inputs import copied_inputs
from ensemble_sim.study.results.results import Results
from ensemble_sim.study.rounding import SAME_PROCESSOR
from ensemble_sim.study.search.together import expected_probes, largest_designs, search_all
from ensemble_sim.study.sizes import workers_that_fit
from ensemble_sim.study.storage.folder import FolderTakenError, begin, claim
from ensemble_sim.study.storage.manifest import Manifest, manifest_of, stored_versions
from ensemble_sim.study.storage.replay import difference, replays, tolerance
from ensemble_sim.study.storage.store import Store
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
        Whether to show a progress bar. Notes on the input are Python warnings either way.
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

    Notes
    -----
    One run at a time may use a folder. A resumed run retries failed and damaged trials. It first
    replays a stored trial of each scheme at both ends of each swept key. If the error, the energy,
    the coverage or one of your metrics has moved by over 1 part in 10⁴, or by over 2% on another
    kind of processor, the folder counts as another study's.

    If a worker dies, its trials run again, and one that keeps killing its worker is recorded as
    failed. Each worker uses one thread, and must have the same version of this package.

    The memory that a run may use is the machine's or, on Linux, any lower limit of a container, a
    batch job or `ulimit`. Each process keeps fields and what it has learned from them in up to 1 GB
    or an eighth of that. Beyond it, it learns again, which changes no number.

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
        for note in dict.fromkeys(note for case in cases for note in case.outline.notes):
            warnings.warn(note, stacklevel=2)

        with contextlib.ExitStack() as working:
            if scheduler is not None:
                executor = working.enter_context(connect(scheduler))
            dispatcher = _dispatcher(Study(scenario, files), cases, workers, executor, progress)
            working.callback(dispatcher.close)
            runner = Runner(store, dispatcher, working.enter_context(progress_report(progress)))
            _check_replays(runner, store, cases, manifest, folder)
            begin(store, manifest)
            runner.foreseen = expected_probes(cases) if scenario.search else 0
            runner.complete((case, case.scenario.trials) for case in cases)
            if scenario.search:
                with one_blas_thread():
                    store.set_notes(search=search_all(cases, manifest, store, runner.complete))
                runner.foreseen = 0
                runner.report()

        results = Results(store, computed=runner.done, scenario=scenario)
        if folder:
            results._write(folder, figures)
    return results


def _check_replays(
    runner: Runner, store: Store, cases: list[Case], manifest: Manifest, folder: Path | None
) -> None:
    """Run some of the stored trials again, and refuse the folder if one has changed."""
    stored, moved = replays(store, cases, manifest), ""
    for case, batch in runner.again({case: trial for case, (trial, _) in stored.items()}):
        row, (again,) = stored[case][1], batch.results
        if found := difference(case, row, again, tolerance(stored_versions(store), batch.versions)):
            raise FolderTakenError(
                f"{folder} holds results that do not repeat: {found}. Code or data that it uses "
                "has changed, or it draws random numbers without a seed"
            )
        moved = moved or difference(case, row, again, SAME_PROCESSOR)
    if moved:
        warnings.warn(
            f"{folder} has trials from another kind of processor, and {moved}. That is taken for "
            "rounding; if you have edited any code since, use a new folder",
            stacklevel=3,
        )


def _dispatcher(
    study: Study, cases: list[Case], workers: int | None, executor: Any, verbose: bool
) -> Dispatcher:
    """Choose where trials run."""
    if executor is not None:
        return Dispatcher(borrowed_pool(executor, workers, study))
    fitting = workers_that_fit(cases + largest_designs(cases))

    def local_pool() -> Pool:
        import loky

        count = workers or min(loky.cpu_count(), fitting)
        return LocalPool(count, study, verbose) if count > 1 else Pool()

    if workers is None:
        return Dispatcher(Pool(), larger_pool=local_pool)
    if workers > fitting:
        raise InputError(f"workers: the memory holds {fitting} for this study, not {workers}")
    return Dispatcher(local_pool())
