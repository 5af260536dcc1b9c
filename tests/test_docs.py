"""Every example in the README and the docs runs, and every link leads somewhere."""

import re
import shlex
import tomllib
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from docs import reference
from ensemble_sim.cli import app
from ensemble_sim.model.metric import METRICS, RADIO_STATES
from tests.small import small

ROOT = Path(__file__).parents[1]
NOTEBOOK = ROOT / "docs" / "tutorial.ipynb"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = page.read_text(encoding="utf-8")
    namespace = {"__name__": "__main__"}
    for language, code in BLOCK.findall(text):
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
        elif language == "toml":
            check_toml(code)
        elif language == "sh":
            run_commands(code)


@pytest.mark.parametrize("page", [*PAGES, NOTEBOOK], ids=lambda page: page.name)
def test_links_and_source_paths_lead_somewhere(page):
    text = BLOCK.sub("", page.read_text(encoding="utf-8"))
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"
    for name in re.findall(r"`((?:\w+/)+\w+\.pyi?)`", text):
        assert (ROOT / name).exists() or (ROOT / "ensemble_sim" / name).exists(), name


def test_the_reference_page_is_current():
    assert reference.PAGE.read_text(encoding="utf-8") == reference.reference()


def test_every_column_is_explained():
    page = (ROOT / "docs" / "results.md").read_text(encoding="utf-8")
    accounts = {f"{state}_energy" for state in RADIO_STATES}
    assert not [name for name in set(METRICS) - accounts if f"`{name}`" not in page]


def test_the_notebook_is_stored_without_outputs_and_runs(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.delenv("MPLBACKEND", raising=False)  # the kernel must use its own, as for a user
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)
    NotebookClient(notebook, timeout=200, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert sum("image/png" in output.get("data", {}) for output in outputs) == 3
    assert not [output for output in outputs if "Warning" in output.get("text", "")]


def anchors(page):
    """The names that links use for a page's headings."""
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text(encoding="utf-8")), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def check_toml(code):
    """A block that opens with a file's name is saved under it. All are laid over a scenario."""
    table = tomllib.loads(code)
    if name := re.match(r"# (\S+\.toml)\n", code):
        Path(name[1]).write_text(code, encoding="utf-8")
    assert small(table).slots > 0


def run_commands(code):
    """The product's own commands; a cluster's address is only an illustration."""
    for line in code.replace("\\\n", " ").splitlines():
        found = re.search(r"(?:^|&& |/)ensemble-sim (.*)", line)
        if found and "--scheduler" not in line:
            assert not app(shlex.split(found[1], comments=True), standalone_mode=False)
