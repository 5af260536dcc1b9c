"""Running the searches of all cases in step, so that the workers stay busy."""

from collections.abc import Callable
from typing import Any

from ensemble_sim.study.cases import Case
from ensemble_sim.study.search.candidates import FIRST_TRIALS
from ensemble_sim.study.search.designer import Designer
from ensemble_sim.study.search.designs import design_tables
from ensemble_sim.study.search.ladder import sizes_of
from ensemble_sim.study.search.probing import Prober, Steps, Wanted
from ensemble_sim.study.search.requirements import Rows, search_tables
from ensemble_sim.study.search.seeker import Seeker
from ensemble_sim.study.storage.manifest import Manifest
from ensemble_sim.study.storage.store import Store


def _finds_design(case: Case) -> bool:
    return bool(case.scenario.search and case.scenario.search.finds_design)


def expected_probes(cases: list[Case]) -> int:
    """About how many trials a study with a search runs in all, as counted on typical ones."""
    return sum(
        5 * case.scenario.trials + FIRST_TRIALS * len(sizes_of(case))
        if _finds_design(case)
        else 4 * case.scenario.trials + 18
        for case in cases
    )


def largest_designs(cases: list[Case]) -> list[Case]:
    """The cases at the most nodes that their searches may try."""
    most = ((case, case.scenario.search and case.scenario.search.max_nodes) for case in cases)
    return [case.varied({"network.nodes": nodes}) for case, nodes in most if nodes]


def search_all(
    cases: list[Case], manifest: Manifest, store: Store, complete: Callable[[list[Wanted]], None]
) -> dict[str, Rows]:
    """The rows of each table that the searches give."""
    if _finds_design(cases[0]):
        designs = _in_step([Designer(case, store).run() for case in cases], complete)
        return design_tables(manifest, designs)
    seekers = [Seeker(Prober(case, store), case.scenario.trials).run() for case in cases]
    return search_tables(manifest, _in_step(seekers, complete))


def _in_step(searches: list[Steps[Any]], complete: Callable[[list[Wanted]], None]) -> list[Any]:
    found: dict[int, Any] = {}
    while len(found) < len(searches):
        wanted = []
        for index, search in enumerate(searches):
            try:
                if index not in found:
                    wanted.append(next(search))
            except StopIteration as finished:
                found[index] = finished.value
        complete(wanted)
    return [found[index] for index in range(len(searches))]
