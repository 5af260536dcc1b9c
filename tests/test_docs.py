"""Every example in the README and the docs runs."""

import re
import shlex
import tomllib
from pathlib import Path

import pytest

from ensemble_sim.cli import app
from tests.small import small

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_lead_somewhere(page, tmp_path, monkeypatch):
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
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", BLOCK.sub("", text)):
        assert (page.parent / target).exists(), target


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
