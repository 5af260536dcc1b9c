"""The scripts under analysis/ use the package as its users do: through the public names."""

import ast
from pathlib import Path

import pytest

import ensemble_sim as es

ANALYSIS = Path(__file__).parents[1] / "analysis"
# Benchmarks of single kernels, each with the internal modules that it may import from.
KERNEL_BENCHMARKS = {
    "benchmarks/bench_antennas.py": {"ensemble_sim.radio.beam"},
    "benchmarks/bench_area.py": {"ensemble_sim.study.cases", "ensemble_sim.study.trial"},
    "benchmarks/bench_coverage.py": {
        "ensemble_sim.model.metric",
        "ensemble_sim.study.results.intervals",
        "ensemble_sim.study.results.summary",
        "ensemble_sim.study.search.crossing",
    },
    "benchmarks/bench_memory.py": {"ensemble_sim.study.cases", "ensemble_sim.study.sizes"},
    "benchmarks/bench_products.py": {"ensemble_sim.core.compiled.register_lookup"},
    "benchmarks/bench_tracking.py": {"ensemble_sim.study.cases", "ensemble_sim.study.sizes"},
    "benchmarks/bench_uca.py": {"ensemble_sim.learning.weights.uca_objective"},
}


def internal_names(source):
    """What the source uses beyond the public names. The test helpers are internal too."""
    nodes, used, aliases = list(ast.walk(ast.parse(source))), set(), set()
    for node in nodes:
        if isinstance(node, ast.ImportFrom):
            used |= {f"{node.module}.{item.name}" for item in node.names}
        elif isinstance(node, ast.Import):
            used |= {item.name for item in node.names}
            aliases |= {i.asname or i.name for i in node.names if i.name == "ensemble_sim"}
    for node in nodes:
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) in aliases:
            used.add(f"ensemble_sim.{node.attr}")
    public = {"ensemble_sim", *(f"ensemble_sim.{name}" for name in [*es.__all__, "__version__"])}
    return {name for name in used - public if name.split(".")[0] in ("ensemble_sim", "tests")}


def test_only_the_kernel_benchmarks_use_internal_names():
    found = {
        path.relative_to(ANALYSIS).as_posix(): {name.rpartition(".")[0] for name in names}
        for path in ANALYSIS.rglob("*.py")
        if (names := internal_names(path.read_text(encoding="utf-8")))
    }
    assert found == KERNEL_BENCHMARKS


@pytest.mark.parametrize(
    "source",
    [
        "from ensemble_sim.core.arrays import Array",
        "from ensemble_sim import core",
        "import ensemble_sim.core.layout",
        "import ensemble_sim as es\nes.core.layout",
        "def late():\n    from tests.ensemble import oracle",
    ],
)
def test_every_way_to_an_internal_name_is_seen(source):
    assert internal_names(source)
